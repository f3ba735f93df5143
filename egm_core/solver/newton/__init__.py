"""Minimising with the dense kernel."""
