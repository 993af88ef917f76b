"""Run these with `scripts/benchmark`."""
