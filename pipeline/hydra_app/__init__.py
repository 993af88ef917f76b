"""Composing configs and launching jobs. Only this package imports Hydra."""
