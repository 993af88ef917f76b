"""The metrics of a trained predictor, and the proof of whether the data is linearly separable."""
