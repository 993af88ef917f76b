"""A sweep is a parent run, and its jobs are the children."""
