"""Polynomial features and the bias input."""

import math
from typing import NamedTuple

from pipeline.config import Features
from pipeline.datasets.data import Dataset, Examples, Part, check_size
from pipeline.model.features import expand


class Augmented(NamedTuple):
    train: Examples
    val: Examples | None
    test: Examples


def count(data: Dataset, degree: int) -> int:
    """How many features `augment` makes, the bias aside. Refuses more than fit in memory."""
    features = math.comb(data.train.x.shape[1] + degree, degree) - 1
    rows = len(data.train) + len(data.test) + len(data.val or ())
    check_size(f"features.degree={degree}", rows, features, "Choose a lower degree.")
    return features


def augment(data: Dataset, features: Features) -> Augmented:
    def examples(part: Part) -> Examples:
        x, bias = expand(part.x, data.encoding.unit, features.degree)
        return Examples(x, part.y, bias)

    return Augmented(
        examples(data.train), examples(data.val) if data.val else None, examples(data.test)
    )
