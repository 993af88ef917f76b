"""Comparing what a store holds, and the files that sum up a sweep."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports import charts
from pipeline.reports.comparison import comparison
from pipeline.reports.comparison.comparison import Comparison, SweepJobs
from pipeline.reports.text import tables
from pipeline.runs.run_files import PREDICTIONS
from pipeline.runs.stored_run import ROWS, StoredRun
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import as_csv
from pipeline.store import loading, lookup
from pipeline.store.store import Store


def compare(store: Store, runs: Sequence[StoredRun], metric: str | None = None) -> Comparison:
    """Of sweeps and single runs. Only what has finished counts."""
    sweeps = [_sweep(store, run) for run in runs if run.is_sweep]
    singles = [_single(store, run) for run in runs if run.finished and not run.is_sweep]
    counted = [*singles, *(job for sweep in sweeps for job in sweep.finished.values())]
    held = {}
    for done, run in enumerate(counted):
        progress.report("Comparing", done, len(counted))
        if ROWS in run.tags:
            # Without its predictions, a run gets the cautious verdict that its numbers allow.
            with suppress(ValueError):
                held[run.id] = StoredPredictions.from_bytes(store.read(run, PREDICTIONS))
    return comparison.tabulate(sweeps, singles, held, metric)


def _sweep(store: Store, run: StoredRun) -> SweepJobs:
    jobs = lookup.jobs(store, run)
    plan = [planned.config.params() for planned in loading.plan(store, run)]
    deleted = lookup.deleted_jobs(store, run) if len(jobs) < len(plan) else set()
    planned = {place: params for place, params in enumerate(plan) if place in jobs}
    if any(_lacks_keys(jobs[place], params) for place, params in planned.items()):
        jobs |= {place: replace(jobs[place], params=params) for place, params in planned.items()}
    return SweepJobs(run, plan, jobs, deleted)


def _single(store: Store, run: StoredRun) -> StoredRun:
    try:
        params = loading.config(store, run).params()
    except BadInput:  # its numbers can be shown all the same
        return run
    return replace(run, params=params) if _lacks_keys(run, params) else run


def _lacks_keys(run: StoredRun, replayed: Mapping[str, str]) -> bool:
    """A run from before some keys existed is known by the params that it is replayed with."""
    return run.finished and not replayed.keys() <= run.params.keys()


def find(store: Store, word: str, for_model: bool = False) -> StoredRun:
    """What `RUN` means: an id, the start of one, a name, `last`, or `SWEEP:best`."""
    if not word.endswith(":best"):
        return lookup.find(store, word, for_model)
    word = word.removesuffix(":best")
    sweep = lookup.latest_sweep(store) if word == "last" else lookup.find(store, word)
    if not sweep.is_sweep:
        raise BadInput(f"{sweep.id[:8]} is not a sweep. Leave out `:best`.")
    table = compare(store, [sweep])
    if len(table.contests) != 1:
        problem = "has several datasets" if table.contests else "has no finished job"
        raise BadInput(f"{sweep.id[:8]} {problem}, so no job leads. See `perceptron compare`.")
    [contest] = table.contests
    if not contest.leader:
        raise BadInput(contest.obstacle)
    if len(contest.rows) > 1 and not contest.winner:
        progress.tell(f"[{table.config(contest.leader)}] leads, but is not a clear winner.")
    return contest.leader.leading_run(contest.metric)


def texts(table: Comparison) -> dict[str, bytes]:
    """`verify` holds a stored sweep of today's format to these."""
    return {
        "summary.csv": as_csv(table.plain()).encode(),
        "summary.md": tables.markdown(table).encode(),
    }


def files(store: Store, table: Comparison, with_plots: bool) -> dict[str, bytes]:
    return texts(table) | charts.draw(table, store.history) if with_plots else texts(table)
