"""The voted perceptron (Freund and Schapire).

perceptron --plugin examples/voted.py train=Voted

It trains as the perceptron does, but keeps every plane that it has had. Each plane gets a vote for
each example that it lasted. `train=averaged` takes the mean of those planes, which is much quicker.
"""

import numpy as np


class Voted:
    def __init__(self, epochs=10):
        self.epochs = epochs

    def partial_fit(self, X, y, classes):
        """One pass. The rows come scaled and shuffled, and the positive class is 1."""
        if not hasattr(self, "planes"):
            self.planes, self.votes = np.zeros((1, X.shape[1] + 1)), np.zeros(1)
        planes, votes = list(self.planes), list(self.votes)
        for x, t in zip(with_bias(X), np.where(y == 1, 1, -1), strict=True):
            if sign(planes[-1] @ x) != t:
                planes.append(planes[-1] + t * x)
                votes.append(0)
            votes[-1] += 1
        self.planes, self.votes = np.array(planes), np.array(votes)

    def decision_function(self, X):
        return sign(with_bias(X) @ self.planes.T) @ self.votes

    def predict(self, X):
        return (self.decision_function(X) >= 0).astype(int)


def sign(z):
    return np.where(z >= 0, 1, -1)


def with_bias(X):
    return np.column_stack([X, np.ones(len(X))])
