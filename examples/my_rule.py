"""A rule to change.

perceptron --plugin examples/my_rule.py train=MyRule
"""

import numpy as np


class MyRule:
    """A row of weights for each class. A mistake moves the right row and the wrong one."""

    def __init__(self, rate=1.0, epochs=10):
        self.rate, self.epochs = rate, epochs

    def partial_fit(self, X, y, classes):
        """One pass. The rows come scaled and shuffled, and the classes count from 0."""
        if not hasattr(self, "w"):
            self.w = np.zeros((len(classes), X.shape[1] + 1))
        for x, right in zip(with_bias(X), y, strict=True):
            said = (self.w @ x).argmax()
            if said != right:
                self.w[right] += self.rate * x
                self.w[said] -= self.rate * x

    def decision_function(self, X):
        return with_bias(X) @ self.w.T

    def predict(self, X):
        return self.decision_function(X).argmax(axis=1)


def with_bias(X):
    return np.column_stack([X, np.ones(len(X))])
