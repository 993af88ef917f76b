"""The augment stage: fit the transforms on the training part, apply them, and add the bias input.

The transforms themselves are in `model/`, because a stored model applies them too.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.config import Features
from pipeline.datasets import steps
from pipeline.datasets.data import Dataset, Examples, Part, check_dense, check_size
from pipeline.model.sparse import is_sparse
from pipeline.model.transform import Inputs, Transform, apply_all, feature_unit, unfitted
from pipeline.model.transform_steps import Steps
from pipeline.runtime.errors import BadInput


class Augmented(NamedTuple):
    """The parts of a dataset as a learner sees them, and the fitted transforms that made them."""

    train: Examples
    val: Examples | None
    test: Examples
    transforms: tuple[Transform, ...]


def augment(data: Dataset, features: Features, seed: int) -> Augmented:
    """`seed` is for the steps that draw random numbers."""
    fitted: list[Transform] = []
    x = data.train.x
    for transform in unfitted(features.in_use(), data.encoding):
        _checked_width(transform, data, x.shape[1], is_sparse(x))
        if isinstance(transform, Steps):
            transform, x = steps.fit(transform, x, data, features, seed)
        else:
            transform = replace(
                transform, learned=transform.learn(transform.given(x), data.train.y)
            )
            x = apply_all([transform], x)
        fitted.append(transform)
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


def checked_width(data: Dataset, features: Features) -> int | None:
    """Returns the number of features that `augment` would make, without making them.

    Refuses a transform that does not suit the data, or whose features would not fit in memory.
    Only fitting tells what `features.steps` make, so with those it returns None.
    """
    width: int = data.train.x.shape[1]
    stays_sparse = is_sparse(data.train.x)
    for transform in unfitted(features.in_use(), data.encoding):
        if isinstance(transform, Steps):
            return None
        width = _checked_width(transform, data, width, stays_sparse)
        stays_sparse &= transform.takes_sparse
    return width


def _checked_width(transform: Transform, data: Dataset, width: int, are_sparse: bool) -> int:
    """Checks one transform with `width` inputs, and returns the number of its outputs."""
    try:
        transform.check(data.name)
    except ValueError as error:
        raise BadInput(str(error)) from None
    rows = len(data.train) + len(data.test) + len(data.val or ())
    key = f"features.{transform.key}={transform.setting}"
    if are_sparse and not transform.takes_sparse:
        check_dense(key, rows, width, "Leave it out.")
    stays_sparse, width = are_sparse and transform.takes_sparse, transform.width(width)
    check_size(key, 1 if stays_sparse else rows, width, transform.if_too_wide)
    return width
