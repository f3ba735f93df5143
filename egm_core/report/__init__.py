"""From the solver's estimate to what a user reads."""
