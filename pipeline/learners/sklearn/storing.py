"""Storing a classifier of the user's, and proving that the stored one is the one that trained."""

import copy
import inspect
from typing import Any

import numpy as np

from pipeline.learners.sklearn import classifiers
from pipeline.model import Array
from pipeline.model.fitted import SklearnPredictor, opened
from pipeline.model.predictor import decide
from pipeline.runtime.errors import Failure, describe
from pipeline.runtime.text import listed

ROWS = 200  # on which the two are compared


def as_stored(trained: SklearnPredictor, arguments: dict[str, Any], x: Array) -> SklearnPredictor:
    """What `predict` will later load. The run is scored with that.

    An attribute that can't be stored safely, such as a lambda, is left for `__init__` to make anew.
    """
    from skops import io

    x = x[:: len(x) // ROWS + 1]
    expected, bare = trained.scores(x), copy.copy(trained.estimator)
    state = getattr(bare, "__dict__", {})
    left_out = [name for name, value in state.items() if not _can_store(value, trained.plugin)]
    for name in left_out:
        del state[name]
    try:
        content = bytes(io.dumps((bare, arguments) if left_out else bare))
        stored = SklearnPredictor(content, trained.n_classes, trained.unit, trained.plugin)
        classifiers.start_afresh()  # or what it left in the file's globals would count
        z = stored.scores(x)
        if np.array_equal(decide(z), decide(expected)) and np.allclose(z, expected):
            return stored
        fault = "predicts otherwise"
    except Exception as error:  # the user's code may miss what was left out in any way
        fault = f"does not predict ({describe(error)})"
    advice = (
        f"Its {listed(left_out)} can't be stored: keep what it learns in numbers, arrays, lists "
        "and dicts."
        if left_out
        else "Keep all that it learns on `self`, and draw no random numbers while predicting."
    )
    raise Failure(f"A stored copy of {type(bare).__name__} {fault}. {advice}")


def _can_store(value: Any, plugin: str) -> bool:
    from skops import io

    if inspect.ismethod(value):  # it would bring its whole object along
        return False
    try:
        opened(io.dumps(value), plugin)
    except Exception:  # skops has many ways to refuse
        return False
    return True
