"""The code of `scripts/other_systems`."""
