"""What each held-out row adds to a metric. The luck of the rows is measured from this."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import Predictions
from pipeline.model import Array


def added_by_group(
    folds: Sequence[tuple[Predictions, float]], credit: Callable[[Predictions], Array]
) -> Array:
    """A row that was held out several times is still one row."""
    rows = np.unique(np.concatenate([fold.row for fold, _ in folds]))
    added, group = np.zeros(len(rows)), np.empty(len(rows), int)
    for fold, weight in folds:
        positions = np.searchsorted(rows, fold.row)
        added[positions] += weight * credit(fold)
        group[positions] = fold.group
    return np.bincount(np.unique(group, return_inverse=True)[1], added)


def credit_for(
    metric: str, n_classes: int, folds: Sequence[Predictions]
) -> Callable[[Predictions], Array]:
    """The function that gives what each row adds to the metric, beyond its class's average.

    The average cancels where both configs held out the same row. F1 is no sum over rows, so it
    is taken to first order around the mean of all the runs.
    """
    shares = np.mean(
        [metrics.confusion(f.true, f.predicted, n_classes) / len(f.true) for f in folds], axis=0
    )
    hits, truly, called = np.diag(shares), shares.sum(axis=1), shares.sum(axis=0)
    if metric == "auc":
        sums = sum(np.bincount(f.true, np.nan_to_num(f.auc), n_classes) for f in folds)
        usual = _ratio(np.asarray(sums) / len(folds), truly)
        # A row has half the credit for each of its pairs, but decides the whole of it.
        return lambda fold: 2 * (np.nan_to_num(fold.auc) - usual[fold.true] / len(fold.true))
    worth = np.eye(n_classes)  # of a row, by its true class and its predicted one
    if metric == "balanced_accuracy":
        worth = _ratio(worth, truly[:, None]) / np.count_nonzero(truly)
    elif metric == "f1":
        judged = np.array([True, False]) if n_classes == 2 else truly + called > 0
        f1 = _ratio(2 * hits, truly + called)
        worth = _ratio(2 * worth - f1, truly + called) * judged / judged.sum()
    worth -= _ratio((worth * shares).sum(axis=1), truly)[:, None]
    return lambda fold: worth[fold.true, fold.predicted] / len(fold.true)


def _ratio(above: Array, below: Array) -> Array:
    """0 for a class with no rows."""
    return np.asarray(above / np.where(below > 0, below, np.inf))
