"""The perceptron rule, as a textbook gives it. Read this first.

Runs use a compiled twin, `fast.py`. The tests compare that twin with this file, in exact fractions.

>>> w = np.zeros(3)
>>> corners = [([0, 0], -1), ([0, 1], -1), ([1, 0], -1), ([1, 1], +1)]
>>> while sum(learn(w, x, t) for x, t in corners):  # until a pass makes no update
...     pass
>>> [predict(w, x) for x, _ in corners]
[-1, -1, -1, 1]
"""

import numpy as np

from pipeline.model import Array


def augment(x: Array) -> Array:
    """Appends a constant 1. Its weight, the bias, moves the boundary away from the origin."""
    return np.append(x, 1)


def predict(w: Array, x: Array) -> int:
    return +1 if w @ augment(x) >= 0 else -1


def learn(w: Array, x: Array, t: int, learning_rate: float = 1, margin: float = 0) -> bool:
    """Trains `w` on one example `x` with the label `t`. Returns whether they changed."""
    is_wrong = predict(w, x) != t
    is_too_close = t * (w @ augment(x)) < margin
    if is_wrong or is_too_close:
        w += learning_rate * t * augment(x)
        return True
    return False
