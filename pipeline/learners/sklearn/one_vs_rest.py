"""One against the rest: a rule for two classes learns more, with a classifier for each class."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pipeline.external.running import estimator_code
from pipeline.external.storing import checked_rows
from pipeline.model import Array
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, describe

# From labels and the number of classes to a new classifier, which is yielded after each pass.
Train = Callable[[Array, int], Iterator[Any]]


def for_each_class(train: Train, y: Array, n_classes: int) -> Iterator[list[Any]]:
    """Yields a list of classifiers after each pass. For classifier k, class k has the label 1."""
    trainings = [train((y == k).astype(y.dtype), 2) for k in range(n_classes)]
    return map(list, zip(*trainings, strict=True))


def if_needed(train: Train, y: Array, n_classes: int, x: Array) -> Iterator[Any]:
    """Trains on all the classes, unless the first pass or the `fit` shows a rule for two.

    A rule for two classes fails on more, or gives one score for each row, or only says 0 and 1.
    """
    training, rows, failure = train(y, n_classes), checked_rows(x), ""
    try:
        first = next(training)
        if _knows_many_classes(first, rows, train, y, n_classes):
            return itertools.chain([first], training)
    except BadInput:
        raise
    except Exception as error:  # a fault that two classes don't cure is raised again below
        failure = describe(error)
    training = for_each_class(train, y, n_classes)
    first = next(training)
    if failure:
        _output(first[0], _score_method(first[0]) or "predict", rows)
        progress.tell(
            f"{type(first[0]).__name__} fails on {n_classes} classes, so it is trained once for "
            f"each class against the rest. The error was {failure}"
        )
    return itertools.chain([first], training)


def _knows_many_classes(first: Any, rows: Array, train: Train, y: Array, n_classes: int) -> bool:
    if method := _score_method(first):
        scores = _output(first, method, rows)
        return scores.shape not in [(rows.shape[0], *columns) for columns in ((), (1,), (2,))]
    if _output(first, "predict", rows).max() > 1:
        return True
    # A weak rule, too, may say only 0 and 1. But it will say 2 if nearly all the labels are 2.
    labels, (present, firsts) = np.full_like(y, 2), np.unique(y, return_index=True)
    labels[firsts] = present
    return bool(_output(next(train(labels, n_classes)), "predict", rows).max() > 1)


def _score_method(classifier: Any) -> str | None:
    return next((m for m in ("decision_function", "predict_proba") if hasattr(classifier, m)), None)


def _output(classifier: Any, method: str, rows: Array) -> Array:
    with estimator_code(0, 0):
        return np.asarray(getattr(classifier, method)(rows.copy()))
