"""The plugin's metrics, `f(y_true, y_pred)`, as entries of the kind that `METRICS` holds.

A comparison may be made without the plugin. So a run measures, while it has the function, all that
the statistics will need of it, and stores that beside its predictions.
"""

import math
import traceback
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from pipeline.evaluation.metrics import METRICS, Confusion, Metric
from pipeline.evaluation.predictions import Measurement, Predictions, fold_values, is_pooled
from pipeline.model import Array
from pipeline.model.model import labels_of
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, Failure, describe
from pipeline.runtime.text import shortened


def metric(name: str, classes: Sequence[str]) -> Metric:
    """Returns our metric of this name, or else the plugin's function as a metric."""
    if name in METRICS:
        return METRICS[name]
    function, labels = plugins.require(name, "report.metrics"), labels_of(classes)

    @cache
    def of_cells(cells: tuple[tuple[int, int, int], ...]) -> float:
        true, predicted, counts = np.array(cells).T
        try:
            value = function(labels[true].repeat(counts), labels[predicted].repeat(counts))
        except ZeroDivisionError:
            return math.nan
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:2]
            where = "".join(f" in {frame.filename}, line {frame.lineno}" for frame in frames)
            raise Failure(f"The metric {name} failed{where}: {describe(error)}") from error
        with suppress(TypeError, ValueError):
            if np.ndim(value) == 0 and not isinstance(value, str):
                return float(value)
        raise BadInput(f"The metric {name} must return one number, not {shortened(repr(value))}.")

    def of_confusion(confusion: Confusion) -> float:
        cells = np.nonzero(confusion.counts)
        return of_cells(tuple(zip(*cells, confusion.counts[cells], strict=True)))

    return Metric(name, of_confusion)


def score(predictions: Predictions, name: str, classes: Sequence[str]) -> float:
    """Returns the mean over the folds of any metric, which is NaN if it is undefined."""
    if name in METRICS:
        return predictions.metrics(len(classes)).get(name, math.nan)
    return _mean(fold_values(metric(name, classes), predictions.confusions(len(classes))))


def check(names: Sequence[str], classes: Sequence[str]) -> None:
    """Tries each of the plugin's metrics, so that a mistake in one costs no training."""
    for name in names:
        right = np.eye(len(classes), dtype=int)
        metric(name, classes).values([Confusion.of(3 * right + np.roll(right, 1, axis=1))])


def measure(
    parts: Mapping[str, Predictions], names: Sequence[str], classes: Sequence[str]
) -> dict[str, Measurement]:
    """Measures the plugin's metrics on each part, under names such as `val/NAME`."""
    return {
        f"{part}/{name}": _measurement(metric(name, classes), found.confusions(len(classes)))
        for name in names
        for part, found in parts.items()
    }


def results(measurements: Mapping[str, Measurement]) -> dict[str, float]:
    """Returns the scores that a run stores. An undefined metric has none."""
    means = {name: _mean(measurement.folds) for name, measurement in measurements.items()}
    return {name: mean for name, mean in means.items() if not math.isnan(mean)}


def _mean(values: Array) -> float:
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else math.nan


def _measurement(metric: Metric, folds: Sequence[Confusion]) -> Measurement:
    """Measures each kind of error that was made, and one kind for each class in any case."""
    values, total = fold_values(metric, folds), np.sum([fold.counts for fold in folds], axis=0)
    if is_pooled(metric, folds):
        counts, scale = total, len(folds)
    else:  # the matrix of a typical fold, in whole rows
        ends = np.rint(total.cumsum(axis=1) / len(folds)).astype(int)
        counts, scale = np.diff(ends, axis=1, prepend=0), 1
    right = np.eye(len(total), dtype=bool)
    is_measured = ((total > 0) | np.roll(right, 1, axis=1)) & counts.any(axis=1)[:, None]
    effects = np.where(right, 0.0, math.nan)
    for true, predicted in np.argwhere(is_measured & ~right):
        # One row of the class is taken out, and put back as this error and then as no error.
        taken = predicted if counts[true, predicted] else counts[true].argmax()
        wrong, correct = counts.copy(), counts.copy()
        for changed, column in ((wrong, predicted), (correct, true)):
            changed[true, taken] -= 1
            changed[true, column] += 1
        effects[true, predicted] = scale * (_probe(metric, wrong) - _probe(metric, correct))
    return Measurement(values, effects, np.array(_probe(metric, np.diag(counts.sum(axis=1)))))


def _probe(metric: Metric, counts: Array) -> float:
    """Returns the metric of predictions that no model made, so a failure on them is no error."""
    with warnings.catch_warnings(action="ignore"), suppress(Failure):
        return float(metric.values([Confusion.of(counts)])[0])
    return math.nan
