"""The multilayer perceptron. `textbook.py` has the rule."""
