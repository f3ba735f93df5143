"""Ways to sum over cells. They own the speed, and take every formula from the model."""
