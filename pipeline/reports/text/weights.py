"""A linear model's weights in words: all of them by name if there are few, or else the largest."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from pipeline.model import Array, Model
from pipeline.model.encoding import Encoding
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.model.transform import Transform
from pipeline.runtime.decimals import without_rounding_error, written
from pipeline.runtime.text import shortened

MAX_IN_FULL = 16  # features
LARGEST = 8
MAX_CLASSES = 12
MAX_MEASURED = 2_000  # features. `from_scores` scores a square matrix of that width


def from_scores(predictor: SklearnPredictor, width: int) -> Array | None:
    """Returns the weights of a plugin's classifier, which may keep them in any form, or None.

    The score of the origin is the bias, and a step along an axis adds that feature's weight. The
    classifier counts as linear if those weights give its scores on random rows, near and far.
    """
    if width > MAX_MEASURED:
        return None
    trials = np.random.RandomState(0).normal(size=(200, width)) * np.logspace(-2, 4, 200)[:, None]
    try:
        z = predictor.scores(np.vstack([np.zeros(width), np.eye(width), trials]) * predictor.unit)
    except Exception:  # it may refuse such rows, as one for counts refuses negative numbers
        return None
    bias, slopes = z[0], z[1 : width + 1] - z[0]
    errors = np.abs(trials @ slopes + bias - z[width + 1 :])
    is_linear = (
        slopes.any() and (errors <= 1e-6 * (np.abs(trials) @ np.abs(slopes) + abs(bias))).all()
    )
    return np.column_stack([slopes.T, bias]) if is_linear else None


def lines(model: Model, weights: Array | None) -> list[str]:
    """Returns a line for each perceptron, and what its weights apply to."""
    if weights is None:
        return []
    width = weights.shape[1] - 1
    names = feature_names(model.encoding, model.transforms, width)
    if len(weights) == 1:
        positive, negative = map(shortened, model.classes)
        rule = f"A score of 0 or more predicts the class {positive}, and a lower one {negative}."
        found = [_by_name(weights[0], names), rule]
    else:
        rows = zip(model.classes[:MAX_CLASSES], weights, strict=False)
        found = [f"{shortened(name)}: {_by_name(row, names)}" for name, row in rows]
        if len(weights) > MAX_CLASSES:
            found.append(f"These are {MAX_CLASSES} of the {len(weights):,} classes.")
    if width > MAX_IN_FULL:
        found.insert(0, f"The {LARGEST} largest of {width:,}, and the bias:")
    return [*found, *scaling_notes(model.encoding, model.transforms)]


def _by_name(weights: Array, names: Sequence[str]) -> str:
    weights = without_rounding_error(weights, np.abs(weights).max())
    columns = list(range(len(names)))
    if len(names) > MAX_IN_FULL:
        columns = np.argsort(-np.abs(weights[:-1]), kind="stable")[:LARGEST].tolist()
    pairs = [*((shortened(names[j]), weights[j]) for j in columns), ("bias", weights[-1])]
    return ", ".join(f"{name} = {written(weight)}" for name, weight in pairs)


def scaling_notes(encoding: Encoding, transforms: Sequence[Transform]) -> Iterator[str]:
    """Says if the inputs of the weights are other numbers than those in the user's data."""
    if any(encoding.mean or ()) or any(scale != 1 for scale in encoding.scale or ()):
        yield "The inputs are standardised. dataset.scale=none keeps the data's own values."
    elif encoding.unit != 1:
        yield f"The inputs are pixels, divided by {encoding.unit:g}."
    if keys := [f"features.{transform.key}" for transform in transforms]:
        yield f"The features are made from the inputs by {' and '.join(keys)}."


def feature_names(encoding: Encoding, transforms: Sequence[Transform], width: int) -> list[str]:
    """Returns the names of the `width` features that a predictor gets.

    A transform that mixes the columns, such as PCA, gives features that have only numbers.
    """
    names = encoding.features
    for transform in transforms:
        if transform.key == "degree":
            names = _products(names, transform.setting)
        elif not transform.keeps_columns:
            names = []
    return names if len(names) == width else [f"feature {j + 1}" for j in range(width)]


def _products(names: Sequence[str], degree: int) -> list[str]:
    """Returns the names of the polynomial features, in their order.

    >>> _products(["a", "b"], 2)
    ['a', 'b', 'a^2', 'a*b', 'b^2']
    """
    return [
        "*".join(name + f"^{power}" * (power > 1) for name, power in Counter(factors).items())
        for size in range(1, degree + 1)
        for factors in combinations_with_replacement(names, size)
    ]
