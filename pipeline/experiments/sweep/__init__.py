"""A sweep: its parent run, its jobs, searches, and resuming."""
