"""What a model said of each held-out row. The metrics and the comparisons come from this."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.datasets.data import Part
from pipeline.evaluation import metrics
from pipeline.model import Array
from pipeline.model.predictor import decide

MAX_ROW = 20_000_000  # a training file and a test file, each at the limit of rows


@dataclass(frozen=True, eq=False)
class Predictions:
    """Of the test part, the validation part, or all the folds, with an entry for each row."""

    row: Array  # its number in the source
    group: Array  # rows that are not independent of one another share one
    fold: Array  # from 0, counted on through the repeats
    true: Array  # the index of a class
    predicted: Array
    auc: Array  # its share of its fold's AUC

    @classmethod
    def of(cls, part: Part, z: Array, fold: int = 0) -> Self:
        group = part.rows if part.groups is None else part.groups
        folds = np.full(len(part), fold)
        return cls(part.rows, group, folds, part.y, decide(z), metrics.auc_shares(part.y, z))

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(fold).values() for fold in folds), strict=True)))

    def is_sound(self, n_classes: int) -> bool:
        """Whether these could be a run's predictions. Those in a file could be anything."""
        if self.auc.dtype.kind != "f" or any(
            a.shape != (self.row.size,) for a in vars(self).values()
        ):
            return False
        ends = [(self.row, MAX_ROW), (self.group, 2 * MAX_ROW), (self.fold, self.row.size)]
        ends += [(self.true, n_classes), (self.predicted, n_classes)]
        return all(
            a.dtype.kind == "i" and a.size and 0 <= a.min() <= a.max() < end for a, end in ends
        )

    def folds(self) -> list[Self]:
        chosen = (self.fold == fold for fold in np.unique(self.fold))
        return [type(self)(*(array[rows] for array in vars(self).values())) for rows in chosen]

    def by_fold(self, n_classes: int) -> dict[str, Array]:
        """Each metric in each fold. The AUC of a fold with a single class is NaN.

        A fold that lacks a class can't show that a model ignores it. Then the metrics that weigh
        the classes come from the rows of all folds, and a fold's values differ from those by what
        leaving it out would change (the jackknife).
        """
        folds = self.folds()
        counts = np.array([metrics.confusion(f.true, f.predicted, n_classes) for f in folds])
        each = _of_each(counts) | {"auc": np.minimum([fold.auc.sum() for fold in folds], 1.0)}
        is_present = counts.sum(axis=2) > 0
        if (is_present != is_present[0]).any():
            whole = metrics.of_confusion(counts.sum(axis=0))
            for name, without in _of_each(counts.sum(axis=0) - counts).items():
                if name != "accuracy":
                    each[name] = whole[name] + (len(folds) - 1) * (without.mean() - without)
        return each

    def metrics(self, n_classes: int) -> dict[str, float]:
        """The mean over the folds."""
        values = {name: each[~np.isnan(each)] for name, each in self.by_fold(n_classes).items()}
        means = {name: float(found.mean()) for name, found in values.items() if len(found)}
        return {name: min(max(mean, 0.0), 1.0) for name, mean in means.items()}  # of rounding


def _of_each(confusions: Array) -> dict[str, Array]:
    found = [metrics.of_confusion(counts) for counts in confusions]
    return {name: np.array([one[name] for one in found]) for name in found[0]}


class StoredPredictions(NamedTuple):
    """The content of `predictions.npz`."""

    classes: Sequence[str]
    parts: dict[str, Predictions]  # `test`, and `val` if the run has validation data

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"classes": self.classes}
        for part, predictions in self.parts.items():
            for name, array in vars(predictions).items():
                arrays[f"{part}_{name}"] = array if name == "auc" else array.astype(np.int32)
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises ValueError if it is damaged."""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                parts = {
                    part: Predictions(*(stored[f"{part}_{f.name}"] for f in fields(Predictions)))
                    for part in ("val", "test")
                    if f"{part}_row" in stored
                }
                classes = stored["classes"].tolist()
            if "test" not in parts or not all(p.is_sound(len(classes)) for p in parts.values()):
                raise ValueError("it is damaged")
            return cls(classes, parts)
        except (KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError("it is damaged") from error
