"""Upright images, polynomial features and the bias input."""

import math
from typing import NamedTuple

from pipeline.config import Features
from pipeline.datasets.data import Dataset, Examples, Part, check_size
from pipeline.model.features import deskew, expand
from pipeline.runtime.errors import BadInput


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


def check_deskew(data: Dataset) -> None:
    if not data.encoding.image or data.encoding.mean is not None:
        raise BadInput(
            f"features.deskew is for images, and {data.name} is not read as pixels. Leave it out "
            "or, for a file whose rows are square images, add dataset.scale=pixels."
        )


def augment(data: Dataset, features: Features) -> Augmented:
    def examples(part: Part) -> Examples:
        x, encoding = part.x, data.encoding
        if features.deskew and encoding.image:
            x = deskew(x, encoding.image, encoding.unit)
        x, bias = expand(x, encoding.unit, features.degree)
        return Examples(x, part.y, bias)

    return Augmented(
        examples(data.train), examples(data.val) if data.val else None, examples(data.test)
    )
