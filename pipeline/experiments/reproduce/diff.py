"""`diff`: what has changed between two stored runs, or between two sweeps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from pipeline.config import Config
from pipeline.config.keys import Meaning
from pipeline.experiments import finding
from pipeline.experiments.reproduce import job_groups, run_checks, run_diff
from pipeline.experiments.reproduce.job_groups import DIFFERS, IDENTICAL, JobGroups, JobPair
from pipeline.reports.comparison import labels
from pipeline.runs.stored_run import ERROR, StoredRun
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened
from pipeline.store import loading, lookup
from pipeline.store.store import Store
from pipeline.validation import has_meaning

FROM_OTHER = "the same results from other settings or data"
SAME_RESULTS = (f"has {FROM_OTHER}", f"have {FROM_OTHER}")
ONLY_OLD = ("has a result only in the old sweep", "have results only in the old sweep")
ONLY_NEW = ("has a result only in the new sweep", "have results only in the new sweep")
NO_RESULT = ("has no result in either", "have no result in either")
MAX_LINES = 20  # in a section


@dataclass(frozen=True)
class Diff:
    headline: str
    sections: dict[str, list[str]]  # the lines under each heading
    results_agree: bool


class Job(NamedTuple):
    """A job in a sweep's plan, or a single run."""

    config: Config
    settings: job_groups.Settings
    run: StoredRun | None


@dataclass
class Changes:
    """What differs in all the pairs of jobs so far. Each change is held once, in its order."""

    settings: dict[str, dict[tuple[str, str], None]] = field(default_factory=dict)
    data: dict[str, None] = field(default_factory=dict)
    code: dict[tuple[str, ...], None] = field(default_factory=dict)
    results: list[str] = field(default_factory=list)  # of the latest pair
    notes: dict[str, None] = field(default_factory=dict)


def diff(store: Store, old_word: str, new_word: str) -> Diff:
    old, new = finding.find(store, old_word), finding.find(store, new_word)
    if old.is_sweep != new.is_sweep:
        sweep = old if old.is_sweep else new
        raise BadInput(
            f"Only {sweep.id[:8]} is a sweep. Name two sweeps or two runs. A job is a run, and so "
            f"is {sweep.id[:8]}:best. `perceptron compare` takes any mixture."
        )
    before, after = _jobs(store, old), _jobs(store, new)
    swept = {
        k for jobs in (before, after) for k in job_groups.swept_keys([j.settings for j in jobs])
    }
    matched, changes, pairs = list(_matched(before, after, swept)), Changes(), []
    for done, (then, now) in enumerate(matched):
        progress.report("Comparing", done, len(matched))
        pairs.append(_compare(store, then, now, changes))
    if not any(pair.old and pair.new for pair in pairs):  # the first jobs stand for their sweeps
        firsts = [next((job for job in jobs if job.run), jobs[0]) for jobs in (before, after)]
        _compare(store, firsts[0], firsts[1], changes)

    groups = JobGroups(pairs, swept)
    settings = [*_swept_values(before, after, swept), *_fixed_settings(changes, swept)]
    sections = {
        "Old": [_title(old)],
        "New": [_title(new)],
        "Settings": _at_most(settings),
        "Data": _at_most(list(changes.data)),
        "Code": _at_most([line for lines in changes.code for line in lines], 2 * MAX_LINES),
        "Results": (groups.lines() if old.is_sweep else changes.results) or ["no change"],
        "Notes": _at_most(list(changes.notes)) if changes.notes else [],
    }
    states = {pair.state for pair in pairs}
    agree = bool(states - {NO_RESULT}) and states <= {IDENTICAL, SAME_RESULTS, NO_RESULT}
    headline = groups.headline() if old.is_sweep else _headline_of_runs(pairs[0])
    return Diff(headline, sections, agree)


def _jobs(store: Store, run: StoredRun) -> list[Job]:
    if run.is_sweep:
        configs, runs = [job.config for job in loading.plan(store, run)], lookup.jobs(store, run)
    else:
        configs, runs = [loading.config(store, run)], {0: run}
    if not configs:
        raise BadInput(f"The sweep {run.id[:8]} has no job yet.")
    jobs = ((config, runs.get(position)) for position, config in enumerate(configs))
    return [Job(config, job_groups.settings_of(config, job), job) for config, job in jobs]


def _matched(
    old: Sequence[Job], new: Sequence[Job], swept: set[str]
) -> Iterator[tuple[Job | None, Job | None]]:
    """Two jobs are the same job if they agree in every key that either sweep varies."""
    by_values: dict[object, tuple[list[Job], list[Job]]] = defaultdict(lambda: ([], []))
    for side, jobs in enumerate((old, new)):
        for job in jobs:
            by_values[tuple(map(job.settings.get, sorted(swept)))][side].append(job)
    for before, after in by_values.values():
        yield from zip_longest(before, after)


def _compare(store: Store, old: Job | None, new: Job | None, changes: Changes) -> JobPair:
    """Returns what is to be said of a job, and adds what differs in it to `changes`."""
    settings = next(job.settings for job in (new, old) if job)
    runs = old and old.run, new and new.run
    finished = tuple(bool(run and run.finished) for run in runs)
    is_same_task = False
    if old and new and old.run and new.run:
        then, now = _side(store, old.run, old.config), _side(store, new.run, new.config)
        keys, data = run_diff.settings(then, now), run_diff.data(then.run, now.run)
        for key, values in keys.items():
            changes.settings.setdefault(key, {})[values] = None
        changes.data |= dict.fromkeys(data)
        changes.code |= dict.fromkeys(run_diff.code(then.run, now.run))
        is_same_task = not data and all(
            has_meaning(k, Meaning.DISPLAY | Meaning.PATH) for k in keys
        )
    if not all(finished):
        changes.results = [f"{_outcome(old)} → {_outcome(new)}"]
        state = NO_RESULT if not any(finished) else ONLY_OLD if finished[0] else ONLY_NEW
        return JobPair(settings, *runs, state, changes.results[0])

    changes.results = run_diff.results(then, now)
    if changes.results:
        return JobPair(settings, *runs, DIFFERS, changes.results[0])
    for name, run, other in (("old", then.run, now.run), ("new", now.run, then.run)):
        if names := run_diff.only_in(run, other):
            note = f"Not compared, as only the {name} one has them: {listed(names, 4)}"
            changes.notes[note], is_same_task = None, False
    if not now.config.is_exact:
        changes.notes[run_checks.JUDGED_ON_PREDICTIONS] = None
    return JobPair(settings, *runs, IDENTICAL if is_same_task else SAME_RESULTS)


def _side(store: Store, run: StoredRun, config: Config) -> run_diff.Side:
    loaded = store.load(run, run_diff.FILES)
    return run_diff.Side(loading.with_plugin_modules(store, loaded), config)


def _outcome(job: Job | None) -> str:
    if not job or not job.run:
        return "not run" if job else "not in the sweep"
    if job.run.finished:
        return "FINISHED"
    error = job.run.tags.get(ERROR, "").strip().rpartition("\n")[2]
    return f"{job.run.status} ({shortened(error, 60)})" if error else job.run.status


def _swept_values(old: Sequence[Job], new: Sequence[Job], swept: set[str]) -> Iterator[str]:
    for key in labels.in_order(swept):
        then, now = (
            {j.settings[key]: None for j in jobs if key in j.settings} for jobs in (old, new)
        )
        if then.keys() != now.keys():
            shown = (
                listed((labels.shown(key, v) for v in values), 8, 40) for values in (then, now)
            )
            yield f"{key}: " + " → ".join(text or run_diff.NOT_SET for text in shown)


def _fixed_settings(changes: Changes, swept: set[str]) -> Iterator[str]:
    for key in labels.in_order(changes.settings.keys() - swept):
        values = (f"{shortened(old)} → {shortened(new)}" for old, new in changes.settings[key])
        yield f"{shortened(key, 60)}: {listed(values, 3, 90)}"


def _headline_of_runs(pair: JobPair) -> str:
    if pair.state == DIFFERS:
        return f"The results differ: {pair.reason}"
    if pair.state == IDENTICAL:
        return "The runs are identical in their data, model and results"
    if pair.state == SAME_RESULTS:
        return "The results agree, though the settings or the data differ"
    return f"There is nothing to compare, as a run has no result: {pair.reason}"


def _title(run: StoredRun) -> str:
    remark = " (imported, and not verified)" if run.is_unverified else ""
    return f"{run.id[:8]}  {shortened(run.name, 80)}{remark}"


def _at_most(lines: Sequence[str], limit: int = MAX_LINES) -> list[str]:
    if len(lines) > limit:
        return [*lines[:limit], f"and {counted(len(lines) - limit, 'more line')}"]
    return list(lines) or ["no change"]
