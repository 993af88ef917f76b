"""How much of a difference between two configs could be luck. docs/comparing.md has the method.

Three things are drawn at random: the validation rows, the seeds, and with folds or several
`dataset.seed`s the validation parts. Each is a source of `Noise`.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import Predictions
from pipeline.reports.comparison.row_influence import added_by_group, credit_for

LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Trial:
    """One run's result on held-out rows."""

    metric: str
    score: float
    seed: str | None  # None if no seed could change it
    split: str  # its `dataset.seed`
    source: str  # the digest of the rows that were split
    rows: float  # how many were held out, or in each fold
    train_rows: float  # the rest, from which each model's training rows were taken
    n_classes: int = 2
    predictions: Predictions | None = None
    starts_at_random: bool = False  # so the luck of its seed is the same in every part

    @cached_property
    def folds(self) -> list[Predictions]:
        return self.predictions.folds() if self.predictions else []

    @cached_property
    def parts(self) -> dict[tuple[str, int], float]:
        """The score on each validation part."""
        if not self.predictions or len(self.folds) < 2:
            return {(self.split, 0): self.score}
        scores = self.predictions.by_fold(self.n_classes)[self.metric].tolist()
        return {(self.split, n): score for n, score in enumerate(scores) if not math.isnan(score)}


class Noise(NamedTuple):
    variance: float
    freedom: float  # the degrees of freedom with which the variance is known


class Test(NamedTuple):
    """Independent noises add up, each with its own quantile of t (Banerjee's interval).

    Welch's single quantile would be shorter, but is too bold with two or three seeds.
    """

    noises: Sequence[Noise]
    slack: float = 0.0  # for scores that move in steps

    def reach(self, level: float) -> float:
        """How far luck moves a score, to either side, in all but this share of cases."""
        squares = (stdtrit(n.freedom, level / 2) ** 2 * n.variance for n in self.noises)
        return math.sqrt(sum(squares)) + self.slack

    def p_value(self, difference: float) -> float:
        """The level whose reach is the difference."""
        low, high = 1e-30, 1.0
        for _ in range(50):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.reach(middle) < abs(difference) else (middle, high)
        return high


class Difference(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float | None  # None if the luck of the seed is unknown, and so not in the interval

    @property
    def is_clear(self) -> bool:
        return self.p_value is not None and self.low > 0


class Lead(NamedTuple):
    """A difference, and the tests that it must all pass."""

    value: float
    tests: Sequence[Test]
    is_known: bool  # whether they cover the luck of the seeds


def difference(a: Sequence[Trial], b: Sequence[Trial]) -> Difference:
    """How far `a` is ahead of `b`, where there are only these two."""
    return differences(a, [b])[0]


def differences(a: Sequence[Trial], others: Sequence[Sequence[Trial]]) -> list[Difference]:
    """How far `a` is ahead of each of the others, allowing for their number by Holm's steps.

    The plainest of `m` leads is tested at `LEVEL / m`, and each that passes takes one off `m`.
    """
    leads = [_lead(a, b) for b in others]
    alone = [max(test.p_value(lead.value) for test in lead.tests) for lead in leads]
    found, divisor, p_value = {}, len(leads), 0.0
    for step, place in enumerate(sorted(range(len(leads)), key=alone.__getitem__)):
        value, tests, is_known = leads[place]
        reach = max(test.reach(LEVEL / divisor) for test in tests)
        p_value = min(1.0, max(p_value, (len(leads) - step) * alone[place]))
        low, high = max(value - reach, -1.0), min(value + reach, 1.0)
        found[place] = Difference(value, low, high, p_value if is_known else None)
        if p_value < LEVEL:
            divisor -= 1
    return [found[place] for place in range(len(leads))]


def _lead(a: Sequence[Trial], b: Sequence[Trial]) -> Lead:
    shared = {trial.split for trial in a} & {trial.split for trial in b}
    if shared:
        a, b = ([trial for trial in side if trial.split in shared] for side in (a, b))
    rows, slack = _of_rows(a, b)
    tests = [Test([rows, *_of_seeds(a), *_of_seeds(b)], slack)]

    first, second = _part_scores(a), _part_scores(b)
    leads = [first[part] - second[part] for part in first if part in second]
    if len(leads) > 1:
        tests.append(Test([of_parts(leads, _overlap(a))]))
    with_one_seed = [side[0] for side in (a, b) if side[0].seed is not None and not _of_seeds(side)]
    is_known = all(len(leads) > 1 and not trial.starts_at_random for trial in with_one_seed)
    return Lead(_mean_score(a) - _mean_score(b), tests, is_known)


def interval(trials: Sequence[Trial]) -> tuple[float, float]:
    """The 95% interval of one config's mean score."""
    mean = _mean_score(trials)
    low, high = metrics.interval(mean, _independent_rows(trials))
    seeds = Test(_of_seeds(trials)).reach(LEVEL)
    scores = list(_part_scores(trials).values())
    parts = Test([of_parts(scores, _overlap(trials))]).reach(LEVEL) if len(scores) > 1 else 0
    below, above = (max(math.hypot(end - mean, seeds), parts) for end in (low, high))
    return max(mean - below, 0.0), min(mean + above, 1.0)


def of_parts(values: Sequence[float], overlap: float) -> Noise:
    """Nadeau and Bengio's correction: the models of different parts share training rows.

    >>> test = Test([of_parts([0.02, 0.05, -0.01, 0.03, 0.04], overlap=1 / 4)])
    >>> round(test.p_value(0.026), 5), round(0.026 - test.reach(0.05), 5)
    (0.16755, -0.01688)
    """
    return Noise((1 / len(values) + overlap) * float(np.var(values, ddof=1)), len(values) - 1)


def _overlap(trials: Sequence[Trial]) -> float:
    """Data that was generated anew for each `dataset.seed` shares nothing with the others."""
    sources = {trial.source for trial in trials if trial.source}
    return trials[0].rows / trials[0].train_rows / max(len(sources), 1)


def _of_seeds(trials: Sequence[Trial]) -> list[Noise]:
    """Empty with only one seed. One that only orders the rows has new luck in each part."""
    scores = list(_means((trial.seed, trial.score) for trial in trials).values())
    if len(scores) < 2:
        return []
    draws = 1 if trials[0].starts_at_random else len(_part_scores(trials))
    return [Noise(float(np.var(scores, ddof=1)) / len(scores), (len(scores) - 1) * draws)]


def _of_rows(a: Sequence[Trial], b: Sequence[Trial]) -> tuple[Noise, float]:
    """Also gives the most that one row, or one group, adds to the difference.

    Between equal configs, each row is as likely to favour one as the other. So the variance is
    the sum of the squares of what they add. For accuracy and one seed, that is McNemar's test.
    """
    if not all(trial.predictions for trial in (*a, *b)):
        # At worst, the two never get the same row wrong, or right.
        both, rows = _mean_score(a) + _mean_score(b), min(trial.rows for trial in (*a, *b))
        return Noise(min(both, 2 - both) / rows, max(rows - 1, 1)), 1 / rows
    credit = credit_for(a[0].metric, a[0].n_classes, [f for t in (*a, *b) for f in t.folds])
    added = []
    for source in {trial.source for trial in (*a, *b)}:
        folds = [
            (fold, sign / len(side) / len(trial.folds))
            for sign, side in ((1, a), (-1, b))
            for trial in side
            for fold in trial.folds
            if trial.source == source
        ]
        added.append(added_by_group(folds, credit))
    sizes = np.abs(np.concatenate(added))
    return Noise(float(sizes @ sizes), max(len(sizes) - 1, 1)), float(sizes.max())


def _independent_rows(trials: Sequence[Trial]) -> float:
    """How many independent rows would give a share that is as steady as the metric."""
    by_source: dict[str, dict[str, Predictions]] = defaultdict(dict)
    for trial in trials:
        if not trial.predictions:
            return trial.rows
        by_source[trial.source][trial.split] = trial.predictions
    held = [Predictions.joined(list(splits.values())) for splits in by_source.values()]
    rows = sum(metrics.independent_rows(part.group) for part in held)
    _, sizes = np.unique(np.concatenate([part.true for part in held]), return_counts=True)
    shares = sizes / sizes.sum()
    if trials[0].metric == "accuracy":
        return rows
    if trials[0].metric == "balanced_accuracy":
        return float(rows * len(shares) ** 2 / (1 / shares).sum())
    return float(rows * shares.min())  # F1 and AUC can hang on the rarest class


def _part_scores(trials: Sequence[Trial]) -> dict[Hashable, float]:
    return _means(item for trial in trials for item in trial.parts.items())


def _means(pairs: Iterable[tuple[Hashable, float]]) -> dict[Hashable, float]:
    values = defaultdict(list)
    for key, value in pairs:
        values[key].append(value)
    return {key: math.fsum(found) / len(found) for key, found in values.items()}


def _mean_score(trials: Sequence[Trial]) -> float:
    return math.fsum(trial.score for trial in trials) / len(trials)
