"""Fitting `features.steps` on a training part. `model/transform_steps.py` applies them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pipeline.config import Features, steps
from pipeline.datasets.data import Dataset, check_dense, check_size
from pipeline.external.running import estimator_code, fit_interruptibly, reload_plugin
from pipeline.external.storing import Serialiser, checked_rows
from pipeline.model import Array
from pipeline.model.estimator import StoredEstimator, accepts_sparse
from pipeline.model.sparse import Matrix, is_sparse, stored
from pipeline.model.transform_steps import Steps, given_to, transformed
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, Failure, describe


def fit(
    unfitted: Steps, x: Matrix, data: Dataset, features: Features, seed: int
) -> tuple[Steps, Matrix]:
    """Fits each step on what the one before makes of `x`. Returns them and the training features.

    A step gets the labels that a classifier gets: of two classes, 1 is the positive one.
    """
    x = x.astype(np.float64) / unfitted.inputs.unit
    y = (1 - data.train.y if len(data.classes) == 2 else data.train.y).astype(np.int64)
    rows = len(data.train) + len(data.test) + len(data.val or ())
    plugin, fitted = plugins.current(), []
    with estimator_code(seed, 0):
        module = reload_plugin() if features.uses_plugin else None
    for number, step in enumerate(steps.of(features), 1):
        digest = plugin.sha256 if plugin and step.uses_plugin else ""
        outputs = partial(_outputs, checked_rows(x).copy())
        try:
            with estimator_code(seed, number):
                estimator = step.build(seed)
                x = _fit_and_apply(step.name, estimator, x, y, rows)
        except Exception as error:
            if digest or isinstance(error, Failure):  # a plugin's error keeps its traceback
                raise
            raise _explained(step.name, error, x) from error
        store = Serialiser(outputs, seed, digest, module, step.arguments(seed))
        fitted.append(StoredEstimator(estimator, digest, store))
    return replace(unfitted, learned={"width": np.array(x.shape[1], np.int64)}, fitted=fitted), x


def _fit_and_apply(name: str, estimator: Any, x: Matrix, y: Array, rows: int) -> Matrix:
    """Refuses features that would not fit in memory for all the dataset's `rows`."""
    if is_sparse(x) and not accepts_sparse(estimator):
        way_out = (
            "Put a step that takes sparse rows before it, such as SelectKBest or TruncatedSVD."
        )
        check_dense(f"The step {name}", rows, x.shape[1], way_out)
    fit_interruptibly(estimator, given_to(estimator, x), y.copy(), "Augment")
    if not is_sparse(sample := transformed(estimator, x[:2])):
        check_size(f"The step {name}", rows, sample.shape[1], "Change its features.params.")
    return transformed(estimator, x)


def _outputs(rows: Matrix, estimator: Any) -> Array:
    return stored(transformed(estimator, rows))


def _explained(name: str, error: Exception, x: Matrix) -> BadInput:
    advice = f"Check features.params.{name}, for {x.shape[0]:,} rows of {x.shape[1]:,} features."
    if "negative" in str(error).lower():
        advice = "Put MinMaxScaler before it, or leave the columns as they are: dataset.scale=none."
    return BadInput(f"The step {name} failed. {describe(error).rstrip('.')}. {advice}")
