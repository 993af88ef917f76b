"""Hydra finds these configs as the package `pipeline.conf`."""
