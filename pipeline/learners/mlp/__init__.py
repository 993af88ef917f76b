"""The multilayer perceptron. `textbook.py` has the rule, and `fast.py` its compiled twin."""
