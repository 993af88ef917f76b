"""What would settle a lead that could be chance: more seeds, more folds, or only more data.

This is a power analysis. A plan's expected interval is that of `statistics`, with each measured
variance scaled as the plan would scale it. The advice is the cheapest plan that is enough.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.reports.comparison import statistics
from pipeline.reports.comparison.statistics import Lead, RunScore, TTest, Variance

FOLDS = 5
WITH_FOLDS = f"dataset.val_fraction=0 dataset.folds={FOLDS}"
SEEDS = (5, 10, 20, 50)
REPEATS = (1, 3, 10)
DATA = (1.5, 2, 3, 4, 6, 10, 15, 20, 30, 50, 100)
# The lead will move when it is measured again, so it must exceed the half width by these factors.
# On new rows, the second gives the test a power of 80%.
SAFETY_ON_SAME_ROWS = 1.2
SAFETY_ON_NEW_ROWS = 1.43


class Plan(NamedTuple):
    """Changes to a sweep. A field at its default leaves the sweep as it is."""

    data: float = 1  # how many times as many rows
    repeats: int = 0  # of the folds, which are added if the sweep has none
    seeds: int = 0


@dataclass(frozen=True)
class UnclearLead:
    """A lead of `a` over `b` that did not pass its test at `level`."""

    a: Sequence[RunScore]
    b: Sequence[RunScore]
    level: float
    repeats: int  # how often the sweep repeated its folds, or 0 if it had none

    @cached_property
    def lead(self) -> Lead:
        return statistics.lead(self.a, self.b)

    @cached_property
    def seeds(self) -> int:
        return max(len({run.seed for run in side}) for side in (self.a, self.b))

    @property
    def seeds_matter(self) -> bool:
        """Whether the seeds were seen to change a score."""
        return any(variance.value > 1e-20 for variance in self.lead.tests[0].variances[1:])

    @property
    def is_mostly_rows(self) -> bool:
        """Whether no number of seeds would shorten the interval by a tenth."""
        return self.half_width(Plan(seeds=10**9)) > 0.9 * self.half_width(Plan())

    @cached_property
    def plan(self) -> Plan | None:
        """The cheapest plan under which a lead of this size would pass, if there is one."""
        seeds = [0, *(n for n in SEEDS if n > self.seeds and self.seeds_matter)]
        can_fold = self.repeats or len(self.lead.tests) == 1  # several splits are not folded
        repeats = [0, *(n for n in REPEATS if n > self.repeats and can_fold)]
        for plan in itertools.starmap(Plan, itertools.product((1, *DATA), repeats, seeds)):
            has_new_rows = plan.data > 1 or (plan.repeats and not self.repeats)
            safety = SAFETY_ON_NEW_ROWS if has_new_rows else SAFETY_ON_SAME_ROWS
            if safety * self.half_width(plan) < self.lead.value:
                return plan
        return None

    def half_width(self, plan: Plan) -> float:
        """Returns half the length of the interval that the plan is expected to give."""
        first, *over_parts = self.lead.tests
        rows, *of_seeds = first.variances
        more_rows, run = plan.data, self.a[0]
        tests = [TTest([_with_more(test.variances[0], plan.data, 1)]) for test in over_parts]
        if plan.repeats:
            if self.repeats:
                [parts] = tests[0].variances if tests else [rows]
                measured = parts.degrees_of_freedom + 1
                overlap, count = run.rows / run.train_rows, measured * plan.repeats / self.repeats
                of_one_fold = parts.value / (1 / measured + overlap)
            else:  # with folds, the training rows are validation rows too
                more_rows *= 1 + run.train_rows / run.rows
                overlap, count = 1 / (FOLDS - 1), FOLDS * plan.repeats
                of_one_fold = rows.value * FOLDS / more_rows
            tests = [TTest([Variance((1 / count + overlap) * of_one_fold, count - 1)])]
        if plan.seeds:
            freedom = (plan.seeds - 1) / max(self.seeds - 1, 1)
            of_seeds = [_with_more(one, plan.seeds / self.seeds, freedom) for one in of_seeds]
        variances = [_with_more(rows, more_rows, more_rows), *of_seeds]
        tests.append(TTest(variances, first.continuity_correction / more_rows))
        return max(test.half_width(self.level) for test in tests)


def _with_more(variance: Variance, draws: float, freedom: float) -> Variance:
    """Returns the variance with so many times the draws, and the degrees of freedom."""
    return Variance(variance.value / draws, variance.degrees_of_freedom * freedom)


def in_words(unclear: UnclearLead, n_samples: int = 0) -> str:
    """Returns the advice. `n_samples` is the size of generated data, which a key can raise."""
    plan = unclear.plan
    starts_at_random = unclear.a[0].starts_at_random or unclear.b[0].starts_at_random
    if not unclear.lead.covers_seeds and unclear.half_width(Plan()) < unclear.lead.value:
        if starts_at_random:
            return 'One seed can\'t show how much the initial weights matter: add "seed=range(5)".'
        return f'One seed can\'t show whether seeds matter: add "seed=range(5)", or {WITH_FOLDS}.'
    cause = ""
    if unclear.seeds_matter and unclear.is_mostly_rows:
        cause = "Most of the uncertainty comes from the validation rows, not from the seeds. "
    if (
        not plan
        and unclear.repeats
        and 1 < (folds := len(unclear.a[0].folds) // unclear.repeats) < FOLDS
    ):
        return f"With only {folds} folds the interval is wide. Try dataset.folds={FOLDS}."
    if not plan:
        return f"{cause}Even {DATA[-1]} times the data would hardly confirm so small a lead."
    settings, more_data = [], []
    if plan.data > 1:
        rows = plan.data * statistics.held_out_rows(unclear.a)
        if plan.repeats and not unclear.repeats:  # folds validate on the training rows too
            rows *= 1 + unclear.a[0].train_rows / unclear.a[0].rows
        rounded = round(rows, 1 - math.floor(math.log10(rows)))
        size = f"dataset.n_samples={plan.data * n_samples:.0f}" if n_samples else ""
        times = "twice" if plan.data == 2 else f"{plan.data:g} times"
        more_data = [f"{times} the data ({size or f'{rounded:,.0f} validation rows'})"]
    if plan.repeats and not unclear.repeats:
        settings.append(WITH_FOLDS)
    if plan.repeats > 1:
        settings.append(f"dataset.repeats={plan.repeats}")
    if plan.seeds or not (unclear.lead.covers_seeds or (plan.repeats and not starts_at_random)):
        settings.append(f'"seed=range({plan.seeds or SEEDS[0]})"')
    steps = " with ".join(filter(None, [*more_data, " ".join(settings)]))
    return f"{cause}If the lead is real, {steps} should settle it."
