"""How much of a difference between two configs could be chance.

docs/reference/statistics.md has the method.

Three things are drawn at random, and each adds a `Variance` to a score: the validation rows, the
seeds and, with folds or several values of `dataset.seed`, the validation parts.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.evaluation import metrics
from pipeline.evaluation.metrics import METRICS, Confusion, Metric
from pipeline.evaluation.predictions import Measurement, Predictions
from pipeline.model import Array

LEVEL = 0.05  # the share of comparisons between equal configs that may name a winner
WITH_FORMULA = ("accuracy", "balanced_accuracy", "f1", "auc")  # the others need the jackknife


@dataclass(frozen=True, eq=False)
class RunScore:
    """One run's score on held-out rows, with what the tests need to know about that run."""

    metric: str
    score: float
    seed: str | None  # None if no seed could change the score
    split: str  # the run's `dataset.seed`
    source: str  # the digest of the rows that were split
    rows: float  # the number of held-out rows or, with folds, the number in each fold
    train_rows: float  # the number of other rows, from which a model's training rows were taken
    n_classes: int = 2
    predictions: Predictions | None = None
    starts_at_random: bool = False  # if so, a seed helps or harms every validation part alike
    measurement: Measurement | None = None  # of a plugin's metric

    @property
    def bounds(self) -> tuple[float, float]:
        return METRICS[self.metric].bounds if self.metric in METRICS else (-math.inf, math.inf)

    @cached_property
    def folds(self) -> list[Predictions]:
        return self.predictions.folds() if self.predictions else []

    @cached_property
    def parts(self) -> dict[tuple[str, int], float]:
        """The score on each validation part, by split and fold."""
        if not self.predictions or len(self.folds) < 2:
            return {(self.split, 0): self.score}
        if self.measurement:
            scores = self.measurement.folds.tolist()
        else:
            scores = self.predictions.by_fold(self.metric, self.n_classes).tolist()
        return {(self.split, n): score for n, score in enumerate(scores) if not math.isnan(score)}


class Variance(NamedTuple):
    """An estimate of the variance that one source of chance adds to a score."""

    value: float
    degrees_of_freedom: float


class TTest(NamedTuple):
    """A t-test over independent variances, each with its own quantile (Banerjee's interval).

    Welch's single quantile would give a shorter interval, but too many false winners with two or
    three seeds.
    """

    variances: Sequence[Variance]
    continuity_correction: float = 0.0  # for scores that move in steps

    def half_width(self, level: float) -> float:
        """Returns how far chance moves a score, to either side, in all but this share of cases."""
        from scipy.special import stdtrit  # slow to import, and `show` of a run needs none

        squares = (stdtrit(v.degrees_of_freedom, level / 2) ** 2 * v.value for v in self.variances)
        return math.sqrt(sum(squares)) + self.continuity_correction

    def p_value(self, difference: float) -> float:
        """Returns the level whose half width equals the difference. It is found by bisection."""
        low, high = 1e-30, 1.0
        for _ in range(50):
            middle = math.sqrt(low * high)
            is_significant = self.half_width(middle) < abs(difference)
            low, high = (low, middle) if is_significant else (middle, high)
        return high


class Difference(NamedTuple):
    """How far one config is ahead of another, with the ends of the 95% interval."""

    value: float
    low: float
    high: float
    p_value: float | None  # None if the variance between seeds is unknown, and so left out

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.low > 0


class Lead(NamedTuple):
    """A difference between two configs, and the tests, all of which the difference must pass."""

    value: float
    tests: Sequence[TTest]
    covers_seeds: bool  # whether the tests include the variance between seeds


def differences(a: Sequence[RunScore], others: Sequence[Sequence[RunScore]]) -> list[Difference]:
    """Returns how far `a` is ahead of each of the others, with Holm's correction for their number.

    Of `m` leads, the one with the lowest p-value is tested at `LEVEL / m`. Each lead that passes
    takes one off `m` for the next.
    """
    lowest, highest = a[0].bounds
    widest = highest - lowest
    leads = [lead(a, b) for b in others]
    uncorrected = [max(test.p_value(one.value) for test in one.tests) for one in leads]
    p_values = holm(uncorrected)
    found, divisor = {}, len(leads)
    for place in sorted(range(len(leads)), key=uncorrected.__getitem__):
        value, tests, covers_seeds = leads[place]
        half_width = max(test.half_width(LEVEL / divisor) for test in tests)
        low, high = max(value - half_width, -widest), min(value + half_width, widest)
        found[place] = Difference(value, low, high, p_values[place] if covers_seeds else None)
        if p_values[place] < LEVEL:
            divisor -= 1
    return [found[place] for place in range(len(leads))]


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values with Holm's correction for their number.

    >>> holm([0.04, 0.01, 0.03])
    [0.06, 0.03, 0.06]
    """
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return list(corrected.clip(max=1).tolist())


def lead(a: Sequence[RunScore], b: Sequence[RunScore]) -> Lead:
    """Returns the lead of `a` over `b`. If they share splits, only those splits count."""
    shared = {run.split for run in a} & {run.split for run in b}
    if shared:
        a, b = ([run for run in side if run.split in shared] for side in (a, b))
    rows, largest = _row_variance(a, b)
    tests = [TTest([rows, *_seed_variance(a), *_seed_variance(b)], largest)]

    first, second = _part_scores(a), _part_scores(b)
    leads = [first[part] - second[part] for part in first if part in second]
    if len(leads) > 1:
        tests.append(TTest([part_variance(leads, _overlap(a))]))
    with_one_seed = [
        side[0] for side in (a, b) if side[0].seed is not None and not _seed_variance(side)
    ]
    covers_seeds = all(len(leads) > 1 and not run.starts_at_random for run in with_one_seed)
    return Lead(_mean_score(a) - _mean_score(b), tests, covers_seeds)


def interval(runs: Sequence[RunScore]) -> tuple[float, float]:
    """Returns the 95% interval of one config's mean score."""
    mean, (lowest, highest) = _mean_score(runs), runs[0].bounds
    perfect = [float(run.measurement.perfect) for run in runs if run.measurement]
    if perfect and max(perfect) >= mean:
        highest = max(perfect)
    seeds = TTest(_seed_variance(runs)).half_width(LEVEL)
    scores, parts = list(_part_scores(runs).values()), 0.0
    if len(scores) > 1:
        parts = TTest([part_variance(scores, _overlap(runs))]).half_width(LEVEL)
    below, above = (max(math.hypot(rows, seeds), parts) for rows in _row_half_widths(runs))
    return max(mean - below, lowest), min(mean + above, highest)


def _row_half_widths(runs: Sequence[RunScore]) -> tuple[float, float]:
    """Returns how far the draw of the rows alone could move the score, downward and upward.

    A bounded metric has Wilson's interval, which is not empty even for a perfect score. A metric
    without a formula has the jackknife's interval wherever that is wider.
    """
    mean, (lowest, highest) = _mean_score(runs), runs[0].bounds
    below = above = 0.0
    if math.isfinite(span := highest - lowest):
        share = (mean - lowest) / span
        low, high = metrics.interval(share, _independent_rows(runs))
        below, above = span * (share - low), span * (high - share)
    if runs[0].metric in WITH_FORMULA:
        return below, above
    rows, largest = _row_variance(runs, [])
    if runs[0].measurement:
        # Allowing for one more error keeps the interval of a perfect score from being empty.
        error = float(np.abs(_mean_effects(runs)).max()) * runs[0].rows / held_out_rows(runs[:1])
        rows, largest = rows._replace(value=rows.value + error**2), max(largest, error)
    jackknife = TTest([rows], largest).half_width(LEVEL)
    return max(below, jackknife), max(above, jackknife)


def _independent_rows(runs: Sequence[RunScore]) -> float:
    """Returns the number of independent rows whose accuracy would vary as much as the metric.

    Accuracy can't show how a rare class varies between groups, so for the other metrics the rows
    of a group are taken to be right or wrong together.
    """
    by_source: dict[str, dict[str, Predictions]] = defaultdict(dict)
    for run in runs:
        if not run.predictions:
            return run.rows
        by_source[run.source][run.split] = run.predictions  # one seed stands for each split
    held = [Predictions.joined(list(splits.values())) for splits in by_source.values()]
    if runs[0].metric == "accuracy":
        return sum(part.effective_rows() for part in held)
    rows = sum(metrics.independent_rows(part.group) for part in held)
    _, sizes = np.unique(np.concatenate([part.true for part in held]), return_counts=True)
    shares = sizes / sizes.sum()
    if runs[0].metric == "balanced_accuracy":
        return float(rows * len(shares) ** 2 / (1 / shares).sum())
    return float(rows * shares.min())  # any other metric may depend on the rarest class alone


# The variance between validation parts, and between seeds.


def part_variance(values: Sequence[float], overlap: float) -> Variance:
    """Returns the variance of the mean over validation parts, with Nadeau and Bengio's correction.

    The correction is needed because the models of different parts share training rows.

    >>> test = TTest([part_variance([0.02, 0.05, -0.01, 0.03, 0.04], overlap=1 / 4)])
    >>> round(test.p_value(0.026), 5), round(0.026 - test.half_width(0.05), 5)
    (0.16755, -0.01688)
    """
    return Variance((1 / len(values) + overlap) * float(np.var(values, ddof=1)), len(values) - 1)


def _overlap(runs: Sequence[RunScore]) -> float:
    """Returns Nadeau and Bengio's ratio of held-out rows to training rows.

    Data that was generated anew for each `dataset.seed` shares no rows with the other seeds' data.
    """
    sources = {run.source for run in runs if run.source}
    return runs[0].rows / runs[0].train_rows / max(len(sources), 1)


def _seed_variance(runs: Sequence[RunScore]) -> list[Variance]:
    """Returns the variance of the mean over seeds, or an empty list if there is only one seed.

    A seed that only orders the rows has an independent effect in each validation part, so each
    part adds degrees of freedom.
    """
    scores = list(_means((run.seed, run.score) for run in runs).values())
    if len(scores) < 2:
        return []
    draws = 1 if runs[0].starts_at_random else len(_part_scores(runs))
    return [Variance(float(np.var(scores, ddof=1)) / len(scores), (len(scores) - 1) * draws)]


def _part_scores(runs: Sequence[RunScore]) -> dict[Hashable, float]:
    """Returns the mean score over the seeds on each validation part."""
    return _means(item for run in runs for item in run.parts.items())


def _means(pairs: Iterable[tuple[Hashable, float]]) -> dict[Hashable, float]:
    values = defaultdict(list)
    for key, value in pairs:
        values[key].append(value)
    return {key: math.fsum(found) / len(found) for key, found in values.items()}


def _mean_score(runs: Sequence[RunScore]) -> float:
    return math.fsum(run.score for run in runs) / len(runs)


# The variance from the draw of the rows. A row's influence is what that row adds to a metric.

Influence = Callable[[Predictions], Array]


def _row_variance(a: Sequence[RunScore], b: Sequence[RunScore]) -> tuple[Variance, float]:
    """Returns the variance of `a` − `b`, and the largest influence of one row or group on it.

    Between equal configs, each row is as likely to favour one as the other. So the variance is
    the sum of the squared influences. For accuracy and one seed, that is McNemar's test.
    """
    runs = [*a, *b]
    if not all(run.predictions for run in runs):
        # Without predictions we assume the worst: the two configs disagree on all rows they can.
        rows = min(run.rows for run in runs)
        both = sum(_mean_score(side) for side in (a, b) if side)
        disagreement = min(both, 2 - both) if a[0].bounds == metrics.SHARE else 1
        return Variance(disagreement / rows, max(rows - 1, 1)), 1 / rows
    influence = _influence(runs)
    of_groups = []
    # The order of a set changes from process to process, and would change the sum's last digit.
    for source in dict.fromkeys(run.source for run in runs):
        weighted_folds = [
            (fold, sign / len(side) / len(run.folds))
            for sign, side in ((1, a), (-1, b))
            for run in side
            for fold in run.folds
            if run.source == source
        ]
        of_groups.append(_sum_by_group(weighted_folds, influence))
    influences = np.concatenate(of_groups)
    largest = float(np.abs(influences).max())
    if b and a[0].measurement:
        # A plugin's function may jump, as at a threshold. The test knows nothing of the chance in
        # a part of the lead that the rows' influences do not add up to, so that part can't count.
        largest += abs(_mean_score(a) - _mean_score(b) - float(influences.sum()))
    return Variance(float(influences @ influences), max(len(influences) - 1, 1)), largest


def _sum_by_group(folds: Sequence[tuple[Predictions, float]], influence: Influence) -> Array:
    """Returns each group's total influence. A row that was held out many times is still one row."""
    rows = np.unique(np.concatenate([fold.row for fold, _ in folds]))
    total, group = np.zeros(len(rows)), np.empty(len(rows), int)
    for fold, weight in folds:
        positions = np.searchsorted(rows, fold.row)
        total[positions] += weight * influence(fold)
        group[positions] = fold.group
    return np.bincount(np.unique(group, return_inverse=True)[1], total)


def _influence(runs: Sequence[RunScore]) -> Influence:
    """Returns the function that gives each row's influence, less the average in the row's class.

    The average cancels where both configs held out the same row. A metric that is not a sum over
    rows, such as F1, is taken to first order around the mean confusion matrix of all the runs.
    """
    metric, n_classes = runs[0].metric, runs[0].n_classes
    folds = [fold for run in runs for fold in run.folds]
    confusions = [fold.confusion(n_classes) for fold in folds]
    shares = np.mean([counts / counts.sum() for counts in confusions], axis=0)
    _, hits, actual, predicted, _ = Confusion.of(shares)
    if metric == "auc":
        sums = sum(np.bincount(f.true, np.nan_to_num(f.auc), n_classes) for f in folds)
        average = _ratio(np.asarray(sums) / len(folds), actual)
        # A row's share is half of each of its pairs, but the row decides the whole pair.
        return lambda fold: 2 * (np.nan_to_num(fold.auc) - average[fold.true] / len(fold.true))

    gradient = np.eye(n_classes)  # of the metric, by each cell of `shares`; this is accuracy's
    if metric == "balanced_accuracy":
        gradient = _ratio(gradient, actual[:, None]) / np.count_nonzero(actual)
    elif metric == "f1":
        counted = np.array([True, False]) if n_classes == 2 else actual + predicted > 0
        f1 = _ratio(2 * hits, actual + predicted)
        gradient = _ratio(2 * gradient - f1, actual + predicted) * counted / counted.sum()
    elif runs[0].measurement:
        gradient = _mean_effects(runs) * np.mean([len(fold.true) for fold in folds])
    elif metric not in WITH_FORMULA:
        gradient = _jackknife_gradient(METRICS[metric], np.sum(confusions, axis=0))
    gradient -= _ratio((gradient * shares).sum(axis=1), actual)[:, None]
    return lambda fold: gradient[fold.true, fold.predicted] / len(fold.true)


def _mean_effects(runs: Sequence[RunScore]) -> Array:
    """Returns each kind of error's effect on a plugin's metric, by the runs that measured it."""
    effects = np.array([run.measurement.effects for run in runs if run.measurement])
    return _ratio(np.nansum(effects, axis=0), np.isfinite(effects).sum(axis=0))


def held_out_rows(runs: Sequence[RunScore]) -> int:
    """Returns the number of different rows that the runs held out."""
    by_source = defaultdict(list)
    for run in runs:
        if not run.predictions:
            return round(run.rows)
        by_source[run.source].append(run.predictions.row)
    return sum(len(np.unique(np.concatenate(rows))) for rows in by_source.values())


def _jackknife_gradient(metric: Metric, counts: Array) -> Array:
    """Estimates the gradient of any metric, by leaving one row out of each cell of the matrix."""
    counts = 2 * counts  # this keeps the metric's value, and then no cell is left empty
    [value], gradient = metric.values([Confusion.of(counts)]), np.zeros(counts.shape)
    for cell in map(tuple, np.argwhere(counts)):
        without = counts.copy()
        without[cell] -= 1
        gradient[cell] = value - metric.values([Confusion.of(without)])[0]
    return np.asarray((counts.sum() - 1) * gradient)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divides, and gives 0 for a class that has no rows."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))
