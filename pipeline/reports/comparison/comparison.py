"""Runs side by side: a row for each config, and only the claims that the numbers bear."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pipeline.config.keys import Meaning
from pipeline.reports.comparison import labels, rows, statistics, verdicts
from pipeline.reports.comparison.rows import Row, Stored
from pipeline.reports.comparison.verdicts import Contest
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import counted, listed
from pipeline.validation import has_meaning

RATE = "train.learning_rate"
RATE_CANNOT_MATTER = (
    "From zero weights with no margin, the learning rate only rescales the weights, so every "
    "rate predicts the same. It matters with train.init=random or train.margin."
)
NOT_A_TEST = "* No rows were held out for it, so this is a score on the training data, not a test."
UNEVEN = (
    "The classes are uneven, so a model that ignores a rare one can have the highest accuracy. "
    "`perceptron compare --metric auto` does not reward that."
)
FACTS = ("data/separable", "data/max_margin")


@dataclass(frozen=True)
class SweepJobs:
    """What a sweep set out to run, and what became of it. Jobs are by their place in the plan."""

    run: StoredRun
    plan: Sequence[Mapping[str, str]]  # each job's params
    jobs: Mapping[int, StoredRun]
    deleted: set[int] = field(default_factory=set)

    @cached_property
    def finished(self) -> dict[int, StoredRun]:
        return {place: job for place, job in self.jobs.items() if job.finished}

    @cached_property
    def lacking(self) -> list[int]:
        return [place for place in range(len(self.plan)) if place not in self.finished]

    def fate(self, place: int) -> str:
        """Of a job that is lacking."""
        if place in self.deleted:
            return "deleted"
        status = self.jobs[place].status if place in self.jobs else ""
        return {"FAILED": "failed", "KILLED": "stopped", "RUNNING": "running"}.get(
            status, "missing"
        )


@dataclass(frozen=True)
class Comparison:
    keys: list[str]  # the settings that vary
    rows: list[Row]
    contests: list[Contest]  # one for each dataset
    stored: Stored
    gaps: list[str]  # what is lacking, in words

    @cached_property
    def config_keys(self) -> list[str]:
        """The others tell the datasets apart."""
        if len(self.contests) < 2:
            return self.keys
        return [
            key
            for key in self.keys
            if has_meaning(key, Meaning.PREPARES)
            or not (key.startswith("dataset.") or key == "data")
        ]

    @cached_property
    def metrics(self) -> list[str]:
        """The results to show: the accuracies, and whichever other metric decides."""
        chosen = dict.fromkeys(contest.metric for contest in self.contests)
        names = ["train/accuracy", "val/accuracy", "test/accuracy"]
        names += [f"{part}/{metric}" for metric in chosen for part in ("val", "test")]
        return list(filter(self.has, dict.fromkeys(names)))

    def has(self, metric: str) -> bool:
        return any(metric in run.metrics for row in self.rows for run in row.runs)

    def label(self, row: Row, keys: Sequence[str] | None = None) -> str:
        chosen = self.keys if keys is None else keys
        return labels.label(row.settings, chosen) or row.settings.get("train.name", "all")

    def config(self, row: Row) -> str:
        """A row's name among those of its dataset."""
        return self.label(row, self.config_keys)

    def dataset(self, contest: Contest) -> str:
        settings = contest.rows[0].settings
        told = (*self.config_keys, *labels.DATASET_NAMES)
        others = [key for key in self.keys if key not in told]
        return f"{labels.of_dataset(settings)} {labels.label(settings, others)}".strip()

    def verdicts(self) -> list[str]:
        """Each names the datasets that it is about, unless it is about them all."""
        datasets = defaultdict(list)
        for contest in self.contests:
            if len(contest.rows) > 1:
                said = verdicts.in_words(contest, self.config)
                datasets[said, contest.leader].append(self.dataset(contest))
        return [
            said if len(names) == len(self.contests) else f"On {listed(names, 4, 200)}. {said}"
            for (said, _), names in datasets.items()
        ]

    def _leaks(self) -> list[str]:
        whose = defaultdict(list)
        for row in self.rows:
            for leak in dict.fromkeys(leak for run in row.runs for leak in run.leaks):
                whose[leak].append(f"[{self.label(row, self.keys)}]")
        return [
            leak if len(names) == len(self.rows) else f"For {listed(names, 4, 200)}. {leak}"
            for leak, names in whose.items()
        ]

    def notes(self) -> list[str]:
        """The verdicts, and all else that a reader of the table must know."""
        notes = [*self.verdicts(), *self.gaps]
        if any(row.tested_on_training or row.validated_on_training for row in self.rows):
            notes.append(NOT_A_TEST)
        notes += self._leaks()
        if any(contest.hides_rare_class for contest in self.contests):
            notes.append(UNEVEN)
        rates = {row.settings.get(RATE) for row in self.rows if _only_rescales(row.settings)}
        if len(rates) > 1:
            notes.append(RATE_CANNOT_MATTER)
        return notes

    def plain(self) -> list[dict[str, Any]]:
        """For programs to read, with every digit."""
        contests = {row: contest for contest in self.contests for row in contest.rows}
        facts = list(filter(self.has, FACTS))
        return [self._plain(row, contests[row], facts) for row in self.rows]

    def _plain(self, row: Row, contest: Contest, facts: list[str]) -> dict[str, Any]:
        line: dict[str, Any] = {key: row.settings.get(key) for key in self.keys}
        line |= {"examples_seen": row.mean("train/examples_seen"), "n": len(row.runs)}
        for name in self.metrics:
            line[f"{name}_mean"], line[f"{name}_std"] = row.spread(name) or (None, None)
        line |= {fact: (row.spread(fact) or [None])[0] for fact in facts}
        for name in self.metrics:
            line[f"{name}_low"], line[f"{name}_high"] = self.interval(row, name) or (None, None)
        lead = contest.leads.get(row)
        return line | {
            "best": row is contest.winner,
            "p_value": lead.p_value if lead else None,
            "run": row.leading_run(contest.metric).id,
            "metric": contest.metric,
            "tested_on": row.tested_on,
            "unfinished": row.unfinished,
        }

    def interval(self, row: Row, name: str) -> tuple[float, float] | None:
        trials = row.trials(name, self.stored)
        return statistics.interval(trials) if trials else None


def tabulate(
    sweeps: Sequence[SweepJobs],
    singles: Sequence[StoredRun],
    stored: Stored,
    metric: str | None = None,
) -> Comparison:
    """A sweep's jobs are pooled over their seeds. Each of the `singles` has a row of its own."""
    jobs = [job for sweep in sweeps for job in sweep.finished.values()]
    unfinished = {run: count for sweep in sweeps for run, count in _unfinished(sweep).items()}
    pooled = {job.id for job in jobs}
    found = rows.of(jobs, [run for run in singles if run.id not in pooled], unfinished)
    keys = _keys(sweeps, found)
    shown = {tuple(labels.shown(key, row.settings.get(key, "")) for key in keys) for row in found}
    if len(shown) < len(found) and len({row.version for row in found}) > 1:
        # A file has changed, or two have one name.
        found = [replace(row, settings={**row.settings, "data": row.version[:8]}) for row in found]
        keys.append("data")
    arenas = defaultdict(list)
    for row in found:
        arenas[row.arena].append(row)
    contests = [verdicts.judge(arena, stored, metric) for arena in arenas.values()]
    return Comparison(
        keys, found, contests, stored, [_gap(sweep) for sweep in sweeps if sweep.lacking]
    )


def _keys(sweeps: Sequence[SweepJobs], found: Sequence[Row]) -> list[str]:
    """Those that were swept, finished or not, and those that differ between the runs named."""
    keys = {key for sweep in sweeps for key in _swept(sweep)}
    is_one_sweep = len(sweeps) == 1 and not any("run" in row.settings for row in found)
    others = labels.varying([row.settings for row in found], within_kinds=is_one_sweep)
    keys |= {key for key in others if key in labels.DATASET_NAMES or not key.startswith("dataset.")}
    keys |= {"run" for row in found if "run" in row.settings}
    for key in others:  # what was chosen for each file, such as its label, is seldom news
        about_data = [known for known in keys if known.startswith("dataset.")]
        if _distinct(found, [*about_data, key]) > _distinct(found, about_data):
            keys.add(key)
    return labels.in_order(keys)


def _distinct(found: Sequence[Row], keys: Sequence[str]) -> int:
    """Runs that were named by themselves have more settings than the rows of a sweep."""
    return len({tuple(rows.unpooled(row.settings).get(key) for key in keys) for row in found})


def _swept(sweep: SweepJobs) -> list[str]:
    return labels.varying([rows.unpooled(params) for params in sweep.plan])


def _config_at(sweep: SweepJobs, place: int) -> tuple[tuple[str, str], ...]:
    return tuple(sorted(rows.unpooled(sweep.plan[place]).items()))


def _unfinished(sweep: SweepJobs) -> dict[str, int]:
    """For each finished job, how many jobs of its config are not."""
    if not sweep.lacking:
        return {}
    counts = Counter(_config_at(sweep, place) for place in sweep.lacking)
    return {job.id: counts[_config_at(sweep, place)] for place, job in sweep.finished.items()}


def _gap(sweep: SweepJobs) -> str:
    fates = Counter(map(sweep.fate, sweep.lacking))
    which = ", ".join(f"{count:,} {fate}" for fate, count in fates.items())
    said = (
        f"Left out: {len(sweep.lacking):,} of the {counted(len(sweep.plan), 'job')} of "
        f"{sweep.run.id[:8]} ({which})."
    )
    present, keys = {_config_at(sweep, place) for place in sweep.finished}, _swept(sweep)
    absent = dict.fromkeys(
        f"[{labels.label(sweep.plan[place], keys)}]"
        for place in sweep.lacking
        if _config_at(sweep, place) not in present
    )
    return f"{said} No job finished for {listed(absent, 4, 200)}." if absent and keys else said


def _only_rescales(settings: Mapping[str, str]) -> bool:
    return settings.get("train.init") == "zeros" and settings.get("train.margin") == "0.0"
