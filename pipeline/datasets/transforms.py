"""The augment stage: fit the transforms on the training part, apply them, and add the bias input.

The transforms themselves are in `model/`, because a stored model applies them too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.config import Features
from pipeline.datasets.data import Dataset, Examples, Part, check_dense, check_size
from pipeline.model.sparse import is_sparse
from pipeline.model.transform import Inputs, Transform, apply_all, feature_unit, unfitted
from pipeline.runtime.errors import BadInput


class Augmented(NamedTuple):
    """The parts of a dataset as a learner sees them, and the fitted transforms that made them."""

    train: Examples
    val: Examples | None
    test: Examples
    transforms: tuple[Transform, ...]


def augment(data: Dataset, features: Features) -> Augmented:
    checked_width(data, features)
    fitted, x = [], data.train.x
    for transform in unfitted(features.in_use(), data.encoding):
        fitted.append(replace(transform, learned=transform.learn(transform.given(x), data.train.y)))
        x = apply_all(fitted[-1:], x)
    bias = feature_unit(fitted, data.encoding)

    def held_out(part: Part) -> Examples:
        return Examples(apply_all(fitted, part.x), part.y, bias)

    val = held_out(data.val) if data.val else None
    train = Examples(x, data.train.y, bias, image_shape(data, features))
    return Augmented(train, val, held_out(data.test), tuple(fitted))


def image_shape(data: Dataset, features: Features) -> Sequence[int] | None:
    """Returns the height and the width of the images, if the features are still their pixels."""
    transforms = list(unfitted(features.in_use(), data.encoding))
    return (transforms[-1].outputs if transforms else Inputs.of(data.encoding)).image


def checked_width(data: Dataset, features: Features) -> int:
    """Returns the number of features that `augment` would make, without making them.

    Refuses a transform that does not suit the data, or whose features would not fit in memory.
    """
    rows = len(data.train) + len(data.test) + len(data.val or ())
    width: int = data.train.x.shape[1]
    stays_sparse = is_sparse(data.train.x)
    for transform in unfitted(features.in_use(), data.encoding):
        try:
            transform.check(data.name)
        except ValueError as error:
            raise BadInput(str(error)) from None
        key = f"features.{transform.key}={transform.setting}"
        if stays_sparse and not transform.takes_sparse:
            check_dense(key, rows, width, "Leave it out.")
            stays_sparse = False
        width = transform.width(width)
        check_size(key, 1 if stays_sparse else rows, width, transform.if_too_wide)
    return width
