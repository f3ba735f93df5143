"""The fitted object, and what can be asked of it."""
