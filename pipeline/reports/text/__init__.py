"""Runs and sweeps in words and tables."""
