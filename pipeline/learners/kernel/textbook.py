"""The kernel perceptron, as a textbook gives it. Read `linear/textbook.py` first.

The perceptron's weights are a sum of the examples that it got wrong: `w = Σ t · x`. So its score
is `Σ t · (x · new)`, and it can keep those examples in place of `w`. Put another measure of
similarity, a kernel, where the dot product stands, and the boundary can bend.

Runs use a compiled twin, `fast.py`. The tests compare that twin with this file.

>>> mistakes = []
>>> xor = [([0, 0], -1), ([0, 1], +1), ([1, 0], +1), ([1, 1], -1)]
>>> while sum(learn(mistakes, poly, x, t) for x, t in xor):  # until a pass makes no update
...     pass
>>> [predict(mistakes, poly, x) for x, _ in xor]
[-1, 1, 1, -1]
"""

from collections.abc import Callable

import numpy as np

from pipeline.model import Array

Kernel = Callable[[Array, Array], float]
Mistakes = list[tuple[Array, int]]


def dot(a: Array, b: Array, gamma: float = 1) -> float:
    """The dot product, with the constant input of the bias. It gives the plain perceptron."""
    return float(gamma * np.dot(a, b) + 1)


def poly(a: Array, b: Array, gamma: float = 1, degree: int = 7) -> float:
    """A power of the cosine between two rows. It is 1 for equal rows, and near 0 for others."""
    cosine = dot(a, b, gamma) / np.sqrt(dot(a, a, gamma) * dot(b, b, gamma))
    return float(cosine**degree)


def rbf(a: Array, b: Array, gamma: float = 1) -> float:
    return float(np.exp(-gamma * np.sum(np.subtract(a, b) ** 2)))


def score(mistakes: Mistakes, kernel: Kernel, x: Array) -> float:
    return sum(t * kernel(old, x) for old, t in mistakes)


def predict(mistakes: Mistakes, kernel: Kernel, x: Array) -> int:
    return +1 if score(mistakes, kernel, x) >= 0 else -1


def learn(mistakes: Mistakes, kernel: Kernel, x: Array, t: int, margin: float = 0) -> bool:
    """Trains on one example `x` with the label `t`. Returns whether the example was kept."""
    is_wrong = predict(mistakes, kernel, x) != t
    is_too_close = t * score(mistakes, kernel, x) < margin
    if is_wrong or is_too_close:
        mistakes.append((x, t))
        return True
    return False
