"""How good a predictor is, and whether the data allows a perfect one."""
