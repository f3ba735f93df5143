"""Likelihoods of the columns' parameters alone, from which the rows' points have been removed."""
