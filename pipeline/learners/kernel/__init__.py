"""The kernel perceptron. `textbook.py` has the rule."""
