"""The load and split stages: `sources.read` gives rows, and `splitting.split` a dataset."""
