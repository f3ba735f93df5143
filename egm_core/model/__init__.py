"""Terms and likelihoods, and the problem that they make of a table's cells."""
