"""Loads the runs of a store that are to be compared, with their plans and predictions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.evaluation import metrics, scoring
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports.comparison import comparison, labels, rows
from pipeline.reports.comparison.comparison import Comparison, SweepJobs
from pipeline.reports.comparison.verdicts import SCORED_BY
from pipeline.runs import run_files
from pipeline.runs.run_files import DATA, PREDICTIONS
from pipeline.runs.stored_run import ROWS, StoredRun
from pipeline.runtime import plugins, progress
from pipeline.runtime.errors import BadInput
from pipeline.store import loading, lookup
from pipeline.store.store import Store


def compare(store: Store, runs: Sequence[StoredRun], metric: str | None = None) -> Comparison:
    """Compares sweeps and single runs. Only the runs and jobs that have finished count.

    If `metric` is a function of the current plugin, it scores the runs' stored predictions again.
    """
    sweeps = [sweep_jobs(store, run) for run in runs if run.is_sweep]
    singles = [run for run in runs if run.finished and not run.is_sweep]
    finished = [*singles, *(job for sweep in sweeps for job in sweep.finished.values())]
    predictions = {}
    for done, run in enumerate(finished):
        progress.report("Comparing", done, len(finished))
        if ROWS in run.tags:
            # Without its predictions, a run gets the cautious verdict that its numbers allow.
            with suppress(ValueError):
                predictions[run.id] = StoredPredictions.from_bytes(store.read(run, PREDICTIONS))
    if metric and metric not in metrics.METRICS and plugins.find(metric):
        singles = [_scored(run, metric, predictions) for run in singles]
        for n, sweep in enumerate(sweeps):
            scored = {k: _scored(job, metric, predictions) for k, job in sweep.jobs.items()}
            sweeps[n] = replace(sweep, jobs=scored)
    elif metric:
        stored = dict.fromkeys(name for run in finished for name in labels.plugin_metrics(run))
        metrics.check_choice("--metric", metric, stored)
    replayed = {}
    for run in singles:
        with suppress(BadInput):  # the run's numbers can be shown without its config
            replayed[run.id] = loading.config(store, run).params()
    notes = _test_notes(store, finished)
    return comparison.tabulate(sweeps, singles, predictions, metric, notes, replayed)


def _scored(run: StoredRun, metric: str, predictions: dict[str, StoredPredictions]) -> StoredRun:
    """Returns the run with the scores that the current plugin's function gives its predictions.

    The function's measurements are added to `predictions`. Nothing is stored.
    """
    results = {k: v for k, v in run.metrics.items() if k not in (f"val/{metric}", f"test/{metric}")}
    if stored := predictions.get(run.id):
        measured = scoring.measure(stored.parts, [metric], stored.classes)
        predictions[run.id] = stored._replace(measurements={**stored.measurements, **measured})
        results |= scoring.results(measured)
    return replace(run, metrics=results, curves={}, tags=run.tags | {SCORED_BY: "this plugin"})


def sweep_jobs(store: Store, sweep: StoredRun) -> SweepJobs:
    jobs = lookup.jobs(store, sweep)
    plan = [planned.config.params() for planned in loading.plan(store, sweep)]
    deleted = lookup.deleted_jobs(store, sweep) if len(jobs) < len(plan) else set()
    return SweepJobs(sweep, plan, jobs, deleted)


def _test_notes(store: Store, runs: Sequence[StoredRun]) -> dict[str, str]:
    """Returns each run's note on its test score, by id. The note is read once for each dataset."""
    notes: dict[object, str] = {}
    found = {}
    for run in runs:
        dataset = rows.dataset_settings(run.params).items()
        key = run.tags.get(ROWS), run.is_unverified, frozenset(dataset)
        if key not in notes:
            notes[key] = ""
            with suppress(BadInput):
                files = {DATA: store.read(run, DATA)} if DATA in run.format.files else {}
                if facts := run_files.data_facts(replace(run, files=files)):
                    notes[key] = facts.test_note
        found[run.id] = notes[key]
    return found
