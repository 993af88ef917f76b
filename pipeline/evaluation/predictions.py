"""A model's prediction for each held-out row. All metrics and comparisons start from these."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.datasets.data import Part
from pipeline.evaluation.metrics import METRICS, Confusion, Metric, independent_rows
from pipeline.model import Array
from pipeline.model.predictor import decide

MAX_ROW = 20_000_000  # a training file and a test file, each at the limit of rows


@dataclass(frozen=True, eq=False)
class Predictions:
    """The predictions for the test part, the validation part, or all the folds.

    Each array has one entry for each held-out row.
    """

    row: Array  # the row's number in the source
    group: Array  # rows that are not independent of one another have the same number here
    fold: Array  # folds are numbered from 0, and the count goes on through the repeats
    true: Array  # the index of the row's class
    predicted: Array
    auc: Array  # the row's share of its fold's AUC

    @classmethod
    def of(cls, part: Part, z: Array, fold: int = 0) -> Self:
        """`z` holds the model's scores for the rows of `part`."""
        group = part.rows if part.groups is None else part.groups
        folds = np.full(len(part), fold)
        return cls(part.rows, group, folds, part.y, decide(z), _auc_shares(part.y, z))

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(fold).values() for fold in folds), strict=True)))

    def is_sound(self, n_classes: int) -> bool:
        """Returns whether a run could have made these arrays. A file could hold any others."""
        shapes = {array.shape for array in vars(self).values()}
        if shapes != {(self.row.size,)} or self.auc.dtype.kind != "f":
            return False
        ends = [(self.row, MAX_ROW), (self.group, 2 * MAX_ROW), (self.fold, self.row.size)]
        ends += [(self.true, n_classes), (self.predicted, n_classes)]
        return all(
            a.dtype.kind == "i" and a.size and 0 <= a.min() <= a.max() < end for a, end in ends
        )

    def folds(self) -> list[Self]:
        chosen = (self.fold == fold for fold in np.unique(self.fold))
        return [type(self)(*(array[rows] for array in vars(self).values())) for rows in chosen]

    def confusion(self, n_classes: int) -> Array:
        """Returns the counts, with a row for each true class and a column for each predicted."""
        cells = self.true.astype(np.intp) * n_classes + self.predicted
        return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)

    def effective_rows(self) -> float:
        """Returns the number of independent rows whose accuracy would vary as much as this one.

        The fewest is Kish's number, for groups whose rows are all right or all wrong together.
        That number grows by the ratio of the variance that such groups would have to the variance
        that these groups show, up to the number of rows. Both variances get one more group that
        is off by all its rows, because a sample can miss the rare group that a model fails on.
        """
        fewest, most = independent_rows(self.group), independent_rows(self.row)
        if fewest >= most:
            return fewest
        _, group, sizes = np.unique(self.group, return_inverse=True, return_counts=True)
        is_right = self.true == self.predicted
        accuracy, residuals = is_right.mean(), np.bincount(group, is_right - is_right.mean())
        # In these units, a group that is off by all its rows adds 1.
        if_dependent = fewest * accuracy * (1 - accuracy)
        observed = fewest * (residuals @ residuals) / (sizes @ sizes)
        return float(np.clip(fewest * (if_dependent + 1) / (observed + 1), fewest, most))

    def by_fold(self, name: str, n_classes: int) -> Array:
        """Returns the value of one metric in each fold. The AUC of a single class is NaN."""
        return fold_values(METRICS[name], self.confusions(n_classes))

    def metrics(self, n_classes: int) -> dict[str, float]:
        """Returns the mean over the folds of each metric that is defined in at least one."""
        folds, means = self.confusions(n_classes), {}
        for name, metric in METRICS.items():
            values = fold_values(metric, folds)
            values = values[~np.isnan(values)]
            if len(values) and any(map(metric.is_defined, folds)):
                low, high = metric.bounds  # rounding can take a mean just past these
                means[name] = min(max(float(values.mean()), low), high)
        return means

    def confusions(self, n_classes: int) -> list[Confusion]:
        return [Confusion.of(f.confusion(n_classes), min(f.auc.sum(), 1.0)) for f in self.folds()]


def is_pooled(metric: Metric, folds: Sequence[Confusion]) -> bool:
    """Returns whether the metric must be computed from the rows of all folds together.

    A fold that lacks a class can't show that a model ignores that class. Nor can a fold in which
    the metric is undefined.
    """
    if len(folds) == 1 or not metric.pools_folds:
        return False
    is_present = np.array([fold.actual for fold in folds]) > 0
    return bool((is_present != is_present[0]).any() or np.isnan(metric.values(folds)).any())


def fold_values(metric: Metric, folds: Sequence[Confusion]) -> Array:
    """Returns the metric's value in each fold.

    If the folds are pooled, each fold's value differs from the value of all the rows by what
    leaving that fold out would change (the jackknife).
    """
    if not is_pooled(metric, folds):
        return metric.values(folds)
    total = np.sum([fold.counts for fold in folds], axis=0)
    without = metric.values(Confusion.of(total - fold.counts) for fold in folds)
    [pooled] = metric.values([Confusion.of(total)])
    without[np.isnan(without)] = pooled
    return np.asarray(pooled + (len(folds) - 1) * (without.mean() - without))


def _auc_shares(true: Array, z: Array) -> Array:
    """Returns each row's share of the AUC, or NaN if the rows are all of one class.

    A pair is a row of one class and a row of the rest. The AUC is the share of pairs that the
    class's score puts in the right order, and each row of such a pair gets half of that pair.
    With more than two classes, the AUC is the mean over the classes.
    """
    shares = []
    for k, score in enumerate(z.T):
        own = true == k
        if own.any() and not own.all():
            pairs = np.empty(len(true))
            pairs[own] = _count_below(score[own], score[~own])
            pairs[~own] = _count_below(-score[~own], -score[own])
            shares.append(pairs / (2 * own.sum() * (~own).sum()))
    return np.mean(shares, axis=0) if shares else np.full(len(true), np.nan)


def _count_below(values: Array, others: Array) -> Array:
    """Returns, for each value, how many of the others are lower. An equal one counts as half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / 2


class Measurement(NamedTuple):
    """What the statistics need of a plugin's metric on one part, in place of the function."""

    folds: Array  # its value in each fold
    # What one error adds to a fold's value, by true and predicted class. NaN is not measured.
    effects: Array
    perfect: Array  # one number: its value if no row is wrong

    def is_sound(self, n_folds: int, n_classes: int) -> bool:
        has_shapes = [array.shape for array in self] == [(n_folds,), (n_classes, n_classes), ()]
        return has_shapes and all(a.dtype.kind == "f" and not np.isinf(a).any() for a in self)


class StoredPredictions(NamedTuple):
    """The content of `predictions.npz`."""

    classes: Sequence[str]
    parts: dict[str, Predictions]  # `test`, and `val` if the run has validation data
    measurements: Mapping[str, Measurement] = {}  # by names such as `val/NAME`

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"classes": self.classes}
        for part, predictions in self.parts.items():
            for name, array in vars(predictions).items():
                arrays[f"{part}_{name}"] = array if name == "auc" else array.astype(np.int32)
        for result, measurement in self.measurements.items():
            for name, array in measurement._asdict().items():
                arrays[f"{result.replace('/', '.')}.{name}"] = array
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()

    @classmethod
    @lru_cache(maxsize=1)  # several checks of one run read the same file
    def from_bytes(cls, content: bytes) -> Self:
        """Raises ValueError if the content is damaged."""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                parts = {
                    part: Predictions(*(stored[f"{part}_{f.name}"] for f in fields(Predictions)))
                    for part in ("val", "test")
                    if f"{part}_row" in stored
                }
                classes = stored["classes"].tolist()
                results = [key.removesuffix(".folds") for key in stored if key.endswith(".folds")]
                measurements = {
                    result.replace(".", "/"): Measurement(
                        *(stored[f"{result}.{name}"] for name in Measurement._fields)
                    )
                    for result in results
                }
            if "test" not in parts or not all(p.is_sound(len(classes)) for p in parts.values()):
                raise ValueError("it is damaged")
            for result, measurement in measurements.items():
                n_folds = len(np.unique(parts[result.partition("/")[0]].fold))
                if not measurement.is_sound(n_folds, len(classes)):
                    raise ValueError("it is damaged")
            return cls(classes, parts, measurements)
        except (KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError("it is damaged") from error
