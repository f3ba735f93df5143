"""Minimising with the swept kernel."""
