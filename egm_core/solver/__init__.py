"""The search for the optimum. It knows nothing of labels."""
