"""The passive-aggressive rule PA-I (Crammer and others).

perceptron --plugin examples/passive_aggressive.py train=PassiveAggressive train.params.C=0.1

If t·z is 1 or more, it is passive. Otherwise it takes the smallest step that makes t·z equal to 1.
`C` limits the step, so that one wrong label can't undo all that was learned.
"""

import numpy as np


class PassiveAggressive:
    def __init__(self, C=1.0, epochs=10):
        self.C, self.epochs = C, epochs

    def partial_fit(self, X, y, classes):
        """One pass. The rows come scaled and shuffled, and the positive class is 1."""
        if not hasattr(self, "w"):
            self.w = np.zeros(X.shape[1] + 1)
        for x, t in zip(with_bias(X), np.where(y == 1, 1, -1), strict=True):
            loss = max(0, 1 - t * (self.w @ x))
            self.w += min(self.C, loss / (x @ x)) * t * x

    def decision_function(self, X):
        return with_bias(X) @ self.w

    def predict(self, X):
        return (self.decision_function(X) >= 0).astype(int)


def with_bias(X):
    return np.column_stack([X, np.ones(len(X))])
