"""Says in few words which jobs of a sweep differ, and how. `diff` and `rerun` both use it."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pipeline.config import Config
from pipeline.config.keys import Meaning
from pipeline.reports.comparison import labels, rows
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import counted, shortened
from pipeline.validation import has_meaning

Settings = Mapping[str, str]
# What can be said of a job. Each is worded for one job and for several.
DIFFERS = ("differs", "differ")
IDENTICAL = ("is identical", "are identical")
MAX_LINES = 10
# In each section, these keys decide which other keys there are, and what their defaults are.
KINDS = {
    "dataset": ("dataset.name", "dataset.path", "dataset.loader"),
    "features": ("features.steps",),
    "train": ("train.name",),
}


@dataclass(frozen=True, eq=False)
class JobPair:
    """A job of two sweeps. A run is None if its sweep has none for the job."""

    settings: Settings
    old: StoredRun | None
    new: StoredRun | None
    state: tuple[str, str]  # such as DIFFERS
    reason: str = ""  # what to say of a job whose scores show no change


def settings_of(config: Config, run: StoredRun | None) -> dict[str, str]:
    """Returns a job's settings as they were typed, with files and the learner by their names."""
    typed = rows.typed_settings(StoredRun(params=config.params()))
    if run:  # a rerun's plan has the numbers in place of `auto`
        typed |= labels.chosen_for_data(typed, run)
    return by_name(typed)


def by_name(params: Settings) -> dict[str, str]:
    """Returns the params with the files' names for their paths, and one key for the learner."""
    named = labels.with_file_names(params) | {"train.name": labels.of_learner(params)}
    named.pop("train.estimator", None)
    return named


def swept_keys(jobs: Sequence[Settings]) -> set[str]:
    """Returns the keys that tell jobs apart, without the defaults that a learner or data brings."""
    values = defaultdict(set)
    by_data = {key for job in jobs for key in labels.keys_by_data(job)}
    for key in {key for job in jobs for key in job}:
        kinds = KINDS.get(key.partition(".")[0], ())
        kinds = kinds[: kinds.index(key)] if key in kinds else kinds
        if key in by_data:
            kinds = (*kinds, *KINDS["dataset"], "dataset.text")
        for job in jobs:
            values[key, tuple(map(job.get, kinds))].add(job.get(key))
    return {key for (key, _), seen in values.items() if len(seen) > 1}


class JobGroups:
    def __init__(self, pairs: Sequence[JobPair], swept: Iterable[str]) -> None:
        self.pairs = pairs
        self._keys = labels.in_order(set(swept))

    def name(self, pair: JobPair, with_seeds: bool = True) -> str:
        """Returns what was swept, such as `Winnow sonar.csv seed=0`."""
        keys = [key for key in self._keys if with_seeds or not has_meaning(key, Meaning.SEED)]
        return shortened(labels.label(pair.settings, keys), 200) or pair.settings["train.name"]

    def headline(self) -> str:
        """Returns a line such as `10 jobs differ, all Winnow; 50 are identical`."""
        by_state: dict[tuple[str, str], list[JobPair]] = {DIFFERS: []}
        for pair in sorted(self.pairs, key=lambda pair: pair.state == IDENTICAL):
            by_state.setdefault(pair.state, []).append(pair)
        clauses: list[str] = []
        for state, pairs in by_state.items():
            if pairs:
                count = f"{len(pairs):,}" if clauses else counted(len(pairs), "job")
                which = "" if state == IDENTICAL else self._which(pairs)
                clauses.append(f"{count} {state[len(pairs) > 1]}{which}")
        return ("All " if len(clauses) == 1 < len(self.pairs) else "") + "; ".join(clauses)

    def _which(self, pairs: Sequence[JobPair]) -> str:
        """Returns the swept values that these jobs share and others lack, if there are any."""
        if len(pairs) == len(self.pairs):
            return ""
        if len(pairs) == 1:
            return f" ({self.name(pairs[0])})"
        others, shared = set(self.pairs) - set(pairs), []
        for key in self._keys:
            values = dict.fromkeys(pair.settings.get(key) for pair in pairs)
            outside = [pair for pair in others if pair.settings.get(key) not in values]
            if None not in values and len(values) <= 3 and len(outside) == len(others):
                return ", all " + " or ".join(labels.label({key: value}) for value in values)
            if None not in values and len(values) == 1 and outside:
                shared.append(key)
        return f", all {labels.label(pairs[0].settings, shared)}" if shared else ""

    def lines(self) -> list[str]:
        """Returns a line for each config that is not identical, the largest changes first."""
        configs = defaultdict(list)
        for pair in self.pairs:
            if pair.reason:
                configs[self.name(pair, with_seeds=False), pair.state].append(pair)
        groups = sorted(configs.values(), key=_change_of_score, reverse=True)
        lines = [self._line(pairs) for pairs in groups[:MAX_LINES]]
        if rest := groups[MAX_LINES:]:
            lines.append(f"and {counted(sum(map(len, rest)), 'more job')}")
        return lines

    def _line(self, pairs: Sequence[JobPair]) -> str:
        name = self.name(pairs[0], with_seeds=len(pairs) == 1)
        means = _mean_scores(pairs).items()
        scores = [f"{key} {old_to_new(old, new)}" for key, (old, new) in means if old != new]
        if len(pairs) == 1:
            return f"{name}: {', '.join(scores) or pairs[0].reason}"
        said = f"mean {', '.join(scores)}" if scores else pairs[0].reason
        if not scores and any(pair.reason != said for pair in pairs):
            said = f"in the first, {said}"
        return f"{name}, {counted(len(pairs), 'job')}: {said}"


def _mean_scores(pairs: Sequence[JobPair]) -> dict[str, tuple[float, float]]:
    """Returns the old and the new mean of each main score that all of the runs have."""
    old = [pair.old or StoredRun() for pair in pairs]
    new = [pair.new or StoredRun() for pair in pairs]
    return {
        name: (_mean(old, name), _mean(new, name))
        for name in (f"val/{new[0].metric}", "test/accuracy")
        if all(run.finished and name in run.metrics for run in (*old, *new))
    }


def _mean(runs: Sequence[StoredRun], name: str) -> float:
    return round(statistics.fmean(run.metrics[name] for run in runs), 12)


def _change_of_score(pairs: Sequence[JobPair]) -> tuple[bool, float]:
    changes = (abs(new - old) for old, new in _mean_scores(pairs).values())
    return pairs[0].state == DIFFERS, max(changes, default=0)


def old_to_new(old: float, new: float) -> str:
    """Returns both numbers, with as many digits as it takes to tell them apart.

    >>> old_to_new(0.5, 1.0), old_to_new(0.12341, 0.12342), old_to_new(1200.0, 40.0)
    ('0.5000 → 1.0000', '0.12341 → 0.12342', '1,200 → 40')
    """
    if old % 1 == new % 1 == 0 and max(old, new) > 1:
        return f"{old:,.0f} → {new:,.0f}"
    digits = next((n for n in range(4, 13) if f"{old:.{n}f}" != f"{new:.{n}f}"), None)
    return f"{old:.{digits}f} → {new:.{digits}f}" if digits else f"{old!r} → {new!r}"
