"""The six metrics. With two classes, class 0 is the positive one."""

import numpy as np

from pipeline.model import Array

NAMES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "auc")
UNEVEN = 2  # the largest class has more than this many times the rows of the smallest


def automatic(y: Array) -> str:
    """What `report.metric=auto` means for these labels. Accuracy can ignore a rare class."""
    _, sizes = np.unique(y, return_counts=True)
    return "balanced_accuracy" if sizes.max() > UNEVEN * sizes.min() else "accuracy"


def confusion(true: Array, predicted: Array, n_classes: int) -> Array:
    """True classes down, and predicted ones across."""
    counts = np.bincount(true.astype(np.intp) * n_classes + predicted, minlength=n_classes**2)
    return counts.reshape(n_classes, n_classes)


def of_confusion(counts: Array) -> dict[str, float]:
    """Precision, recall and F1 are the positive class's, or with many the mean over classes."""
    hits, truly, called = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    judged = [0] if len(counts) == 2 else np.flatnonzero(truly + called)
    recall = hits / np.maximum(truly, 1)
    return {
        "accuracy": float(hits.sum() / counts.sum()),
        "balanced_accuracy": float(recall[truly > 0].mean()),
        "precision": float((hits / np.maximum(called, 1))[judged].mean()),
        "recall": float(recall[judged].mean()),
        "f1": float((2 * hits / np.maximum(truly + called, 1))[judged].mean()),
    }


def auc_shares(true: Array, z: Array) -> Array:
    """Each row's share of the AUC: they add up to it. NaN if the rows are all of one class.

    The AUC is the share of pairs, a row of a class and a row of the rest, that the class's score
    puts in the right order. Both rows get half of the credit. With many classes it is the mean.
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
    """For each value, how many of the others are lower. An equal one counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / 2


def independent_rows(groups: Array) -> float:
    """How many rows these are worth, if those of a group are right or wrong together."""
    _, sizes = np.unique(groups, return_counts=True)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def interval(share: float, n: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `n` independent rows.

    >>> [round(end, 4) for end in interval(0.9, 10)]
    [0.5958, 0.9821]
    """
    from scipy.special import ndtri

    z = ndtri(0.975)
    centre = share + z**2 / (2 * n)
    reach = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + z**2 / n), 0, 1)
    return float(low), float(high)
