"""All that can be done with a store: a run, a sweep, resuming and rerunning."""
