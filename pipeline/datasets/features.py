"""Polynomial features and the bias input."""

import math

from pipeline.datasets.data import Dataset, Examples, Part, check_size
from pipeline.model import expand


def count(data: Dataset, degree: int) -> int:
    """How many features `augment` makes, the bias aside. Refuses more than fit in memory."""
    features = math.comb(data.train.x.shape[1] + degree, degree) - 1
    rows = len(data.train) + len(data.test) + len(data.val or ())
    check_size(f"features.degree={degree}", rows, features, "Choose a lower degree.")
    return features


def augment(part: Part, unit: float, degree: int) -> Examples:
    x, bias = expand(part.x, unit, degree)
    return Examples(x, part.y, bias)
