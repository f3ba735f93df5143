"""Roles turn a frame of columns into a table."""
