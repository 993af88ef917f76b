"""Where jobs run, what Hydra does around each, and who proposes them."""
