"""The metrics of a trained predictor, and the proof of whether a plane can separate the data."""
