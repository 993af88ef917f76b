"""Runs side by side, and the statistical tests that decide whether a config is best."""
