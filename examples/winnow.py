"""Balanced Winnow (Littlestone).

perceptron --plugin examples/winnow.py train=Winnow train.params.alpha=1.5

After a mistake it multiplies the weights, where the perceptron adds to them. So the few features
that matter soon outweigh many that don't. Multiplying can't change a sign, and so each feature has
two weights: one that speaks for the positive class, and one that speaks against it.
"""

import numpy as np


class Winnow:
    def __init__(self, alpha=1.1, epochs=10):
        self.alpha, self.epochs = alpha, epochs

    def partial_fit(self, X, y, classes):
        """One pass. The rows come scaled and shuffled, and the positive class is 1."""
        if self.alpha <= 1:
            raise ValueError("train.params.alpha should be above 1.")
        if not hasattr(self, "w_for"):
            self.w_for, self.w_against = np.ones(X.shape[1] + 1), np.ones(X.shape[1] + 1)
        for x, t in zip(with_bias(X), np.where(y == 1, 1, -1), strict=True):
            predicted = 1 if (self.w_for - self.w_against) @ x >= 0 else -1
            if predicted != t:
                self.w_for *= self.alpha ** (t * x)
                self.w_against /= self.alpha ** (t * x)

    def decision_function(self, X):
        return with_bias(X) @ (self.w_for - self.w_against)

    def predict(self, X):
        return (self.decision_function(X) >= 0).astype(int)


def with_bias(X):
    return np.column_stack([X, np.ones(len(X))])
