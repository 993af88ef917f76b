"""The table of metrics. With two classes, class 0 is the positive one.

To add a metric, add an entry to `METRICS`. Runs then store it as `val/NAME` and `test/NAME`, and
`report.metric=NAME` compares by it. `scoring.py` makes such entries of a plugin's functions.
Checking a config reads the table, so this file imports NumPy only inside functions.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

if TYPE_CHECKING:
    from pipeline.model import Array

UNEVEN = 2  # classes are uneven if the largest has more than this many times the smallest's rows
SHARE = (0.0, 1.0)


class Confusion(NamedTuple):
    """What a metric is computed from: the confusion matrix of some held-out rows, and their AUC."""

    counts: "Array"  # a row for each true class, and a column for each predicted class
    hits: "Array"  # for each class, the number of its rows that were predicted correctly
    actual: "Array"  # for each class, the number of its rows
    predicted: "Array"  # for each class, the number of rows that were predicted to be of it
    auc: float

    @classmethod
    def of(cls, counts: "Array", auc: float = math.nan) -> Self:
        return cls(counts, counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), auc)


@dataclass(frozen=True)
class Metric:
    """A higher value is better. The value must be a rate: counting each row twice leaves it as is.

    `function` returns NaN where the metric is undefined. A metric that should instead count as 0
    in a mean over folds returns 0 there, and says so with `is_defined`. A run stores no value for
    a metric that is undefined in every fold.
    """

    title: str  # the name that people read
    function: Callable[[Confusion], float]
    can_choose: bool = True  # whether it may choose the winner of a comparison
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_defined: Callable[[Confusion], bool] = lambda _: True
    pools_folds: bool = True  # whether to use all folds' rows together if a fold lacks a class

    def values(self, confusions: Iterable[Confusion]) -> "Array":
        """Returns the function's value for each, which is NaN if the function divides by zero."""
        import numpy as np

        with np.errstate(divide="ignore", invalid="ignore"):
            values = list(map(self.function, confusions))
        return np.array([value if math.isfinite(value) else math.nan for value in values])


def _accuracy(c: Confusion) -> float:
    return float(c.hits.sum() / c.actual.sum())


def _balanced_accuracy(c: Confusion) -> float:
    is_present = c.actual > 0
    return float((c.hits[is_present] / c.actual[is_present]).mean())


def _precision(c: Confusion) -> float:
    return _class_ratio(c, c.hits, c.predicted)


def _recall(c: Confusion) -> float:
    return _class_ratio(c, c.hits, c.actual)


def _f1(c: Confusion) -> float:
    return _class_ratio(c, 2 * c.hits, c.actual + c.predicted)


def _class_ratio(c: Confusion, numerators: "Array", denominators: "Array") -> float:
    """Returns the positive class's ratio or, with more classes, the mean over those that occur."""
    ratios = numerators / (denominators + (denominators == 0))  # 0 / 0 counts as 0
    return float(ratios[0] if len(ratios) == 2 else ratios[c.actual + c.predicted > 0].mean())


def _has_positives(c: Confusion) -> bool:
    return len(c.counts) > 2 or bool(c.actual[0])


def _has_and_predicts_positives(c: Confusion) -> bool:
    return len(c.counts) > 2 or bool(c.actual[0] and c.predicted[0])


# Precision and recall can't choose a winner, because a useless model can be perfect in either.
METRICS = {
    "accuracy": Metric("accuracy", _accuracy, bounds=SHARE, pools_folds=False),
    "balanced_accuracy": Metric("balanced accuracy", _balanced_accuracy, bounds=SHARE),
    "precision": Metric(
        "precision",
        _precision,
        can_choose=False,
        bounds=SHARE,
        is_defined=_has_and_predicts_positives,
    ),
    "recall": Metric("recall", _recall, can_choose=False, bounds=SHARE, is_defined=_has_positives),
    "f1": Metric("F1", _f1, bounds=SHARE, is_defined=_has_positives),
    "auc": Metric("AUC", lambda c: c.auc, bounds=SHARE, pools_folds=False),
}
NAMES = tuple(METRICS)
CHOICES = ("auto", *(name for name in METRICS if METRICS[name].can_choose))  # of `report.metric`


def check_plugin_names(names: Iterable[str]) -> None:
    """Raises BadInput unless a run can store the metrics of `report.metrics` by their names."""
    for name in names:
        if name in (*METRICS, "auto", "baseline"):
            raise BadInput(
                f"report.metrics lists {name}, a name that every run already uses. Leave it out, "
                f"or call your function my_{name}."
            )
        if not (name.isidentifier() and len(name) <= 100):
            raise BadInput(f"report.metrics lists {shortened(name)}, which is no function's name.")


def check_choice(key: str, name: str, of_plugin: Iterable[str]) -> None:
    """Raises BadInput unless the metric that `key` names can choose the winner of a comparison."""
    if name not in (choices := (*CHOICES, *of_plugin)):
        raise BadInput(
            f"{key} is {shortened(name)}. Choose from: {listed(choices, 20)}. For a function of "
            "your own, give --plugin FILE.py, and list it in report.metrics when you train."
        )


def automatic(y: "Array") -> str:
    """Returns what `report.metric=auto` means for these labels. Accuracy can hide a rare class."""
    import numpy as np

    _, sizes = np.unique(y, return_counts=True)
    return "balanced_accuracy" if sizes.max() > UNEVEN * sizes.min() else "accuracy"


def independent_rows(groups: "Array") -> float:
    """Returns Kish's effective sample size, for groups whose rows are right or wrong together."""
    import numpy as np

    _, sizes = np.unique(groups, return_counts=True)
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def interval(share: float, n: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a share of `n` independent rows.

    >>> [round(end, 4) for end in interval(0.9, 10)]
    [0.5958, 0.9821]
    """
    z = 1.959963984540054  # the normal distribution's 97.5% quantile
    centre, scale = share + z**2 / (2 * n), 1 + z**2 / n
    half_width = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = (centre - half_width) / scale, (centre + half_width) / scale
    return max(float(low), 0.0), min(float(high), 1.0)
