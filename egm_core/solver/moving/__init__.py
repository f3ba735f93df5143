"""Fitting points that move. The problem is the usual one, and a random walk is its penalty."""
