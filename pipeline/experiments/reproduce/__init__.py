"""Computing a stored run again and comparing the results: `rerun` and `verify`."""
