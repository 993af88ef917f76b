"""Keeps what the MLflow UI shows up to date: descriptions, views, and a sweep's summary files."""

import itertools
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import yaml

from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import comparing
from pipeline.reports import charts
from pipeline.reports.charts.search import History
from pipeline.reports.comparison import labels, rows
from pipeline.reports.comparison.comparison import Comparison, SweepJobs
from pipeline.reports.text import description, run_summary, sweep_summary, tables
from pipeline.reports.text.sweep_summary import SweepSummary
from pipeline.runs import run_files
from pipeline.runs.run_files import SEARCH_RESULTS, SUMMARY_CSV, SUMMARY_MARKDOWN, Planned
from pipeline.runs.stored_run import DESCRIPTION, RERUN_OF, TRIALS, VALIDATED_ON, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import as_csv
from pipeline.store import lifecycle, lookup, views
from pipeline.store.store import Store


def of_run(run: StoredRun, predictions: StoredPredictions | None = None) -> dict[str, str]:
    """Returns the description of a loaded run, as a tag. A sweep gets only its status."""
    return {DESCRIPTION: description.of_run(run_summary.of(run, predictions))}


def ended(store: Store, run: StoredRun) -> None:
    """Describes a run or a sweep that broke off and has been closed, if the store still works."""
    with lifecycle.last_try():
        lifecycle.log(store, run, tags=of_run(store.get(run.id)))


def summary(store: Store, runs: Sequence[StoredRun], table: Comparison) -> SweepSummary:
    """Returns the summary of the sweeps and runs that `table` compares."""
    originals = {}
    for run in runs:
        if run.is_sweep and (earlier := original(store, run)) and earlier.is_sweep:
            with suppress(BadInput):  # the original's files may be gone
                originals[run.id] = comparing.sweep_jobs(store, earlier)
    return sweep_summary.of(runs, table, originals)


def original(store: Store, run: StoredRun) -> StoredRun | None:
    """Returns the run that a rerun was started from. An imported run can only claim to have one."""
    if RERUN_OF not in run.tags or run.is_imported:
        return None
    return lookup.by_id(store, run.tags[RERUN_OF])


def of_sweep(store: Store, summary: SweepSummary) -> tuple[dict[str, str], dict[str, str]]:
    """Saves the views of a sweep's jobs. Returns its description as a tag, and the views' links."""
    [sweep], table = summary.runs, summary.table
    jobs, plan = table.sweeps[0].jobs, table.sweeps[0].plan
    metric = table.rankings[0].metric if table.rankings else None
    links = _save_views(store, sweep, plan, list(jobs.values()), metric)
    return {DESCRIPTION: description.of_sweep(summary, links)}, links


def of_new_sweep(store: Store, sweep: StoredRun, plan: Sequence[Planned]) -> dict[str, str]:
    """Saves the views in which jobs will appear. Returns the sweep's description, as a tag."""
    links = _save_views(store, sweep, [job.config.params() for job in plan], [], None)
    return {DESCRIPTION: description.of_run(run_summary.of(sweep), links)}


def _save_views(
    store: Store,
    sweep: StoredRun,
    plan: Sequence[Mapping[str, str]],
    jobs: Sequence[StoredRun],
    metric: str | None,
) -> dict[str, str]:
    """Returns the links to the views. The experiment's description gets them too."""
    keys = labels.varying(plan) or ["seed"]
    links = views.of_jobs(store, sweep, _interleaved(jobs), plan, keys, _scores(plan, jobs, metric))
    old = store.backend.experiment_tag(sweep.experiment_id, DESCRIPTION) or ""
    new = description.of_experiment(old, sweep, next(iter(links.values())))
    if new != old:
        store.backend.tag_experiment(sweep.experiment_id, DESCRIPTION, new)
    return links


def _scores(
    plan: Sequence[Mapping[str, str]], jobs: Sequence[StoredRun], metric: str | None
) -> list[str]:
    """Returns the scores that get a column, which has no room to say "of the training rows"."""
    if not metric:  # no job has finished, so only the plan can tell
        keys = ("dataset.folds", "dataset.val_fraction")
        has_validation = any(float(job.get(key, 0)) for job in plan for key in keys)
        return ["val/accuracy"] * has_validation + ["train/accuracy"]
    names = [] if any(VALIDATED_ON in job.tags for job in jobs) else [f"val/{metric}"]
    has_test = not any(job.tested_on_training for job in jobs)
    names.append(f"test/{metric}" if has_test else "train/accuracy")
    return [name for name in names if any(name in job.metrics for job in jobs)]


def _interleaved(jobs: Sequence[StoredRun]) -> list[StoredRun]:
    """Returns one job of each config, then a second of each, and so on, whatever their scores."""
    configs = defaultdict(list)
    for job in jobs:
        configs[frozenset(rows.config_settings(job.params).items())].append(job)
    groups = list(configs.values())
    random.Random(0).shuffle(groups)  # otherwise the end of a large grid would never be shown
    return [job for turn in itertools.zip_longest(*groups) for job in turn if job]


def summary_files(table: Comparison) -> dict[str, bytes]:
    """Returns the two files that hold a sweep's table.

    They travel in exports, so the CSV has no column on whether this store has verified the jobs.
    """
    lines = [{k: v for k, v in line.items() if k != labels.IMPORT_COLUMN} for line in table.plain()]
    return {SUMMARY_CSV: as_csv(lines).encode(), SUMMARY_MARKDOWN: tables.markdown(table).encode()}


def plots(store: Store, table: Comparison) -> dict[str, bytes]:
    """Returns the PNG files of a comparison's charts, by name."""
    return charts.draw(table, store.history, sweep_results(store, table).search)


def sweep_results(store: Store, table: Comparison) -> charts.SweepResults:
    """Returns what charts are drawn from, with the search's progress if it is of one search."""
    is_search = len(table.sweeps) == 1 and TRIALS in table.sweeps[0].run.tags
    search = _search_history(store, table.sweeps[0]) if is_search else None
    return charts.SweepResults(table, store.history, search)


def _search_history(store: Store, search: SweepJobs) -> History | None:
    finished = search.finished
    scores = {n: job.val_score for n, job in finished.items() if job.val_score is not None}
    if not scores:
        return None
    # The stored importance of each key holds only for all the trials, and no rerun checks it.
    importance = {}
    if len(finished) == search.run.metrics.get("sweep/finished") and not search.run.is_imported:
        with suppress(BadInput, yaml.YAMLError, *run_files.DAMAGE):
            results = yaml.safe_load(store.read(search.run, SEARCH_RESULTS))
            importance = {str(k): float(v) for k, v in dict(results["importance"]).items()}
    name = " or ".join(sorted({f"val/{finished[n].metric}" for n in scores}))
    return History(name, scores, dict.fromkeys(scores, ()), importance)


def refreshed(store: Store, run: StoredRun) -> dict[str, str]:
    """Brings what the UI shows of a run up to date. Returns the links to a sweep's views."""
    if not run.is_sweep:
        if run.status != "RUNNING":  # a running run describes itself when it ends
            _update_tags(store, run, of_run(store.load(run, run_summary.FILES)))
        return {}
    table = comparing.compare(store, [run])
    if run.status != "RUNNING":
        _renew_files(store, run, table)
        for job in table.sweeps[0].jobs.values():
            if not job.finished and job.status != "RUNNING":  # a killed job could not say so
                _update_tags(store, job, of_run(job))
    tags, links = of_sweep(store, summary(store, [run], table))
    _update_tags(store, run, tags)
    return links


def _renew_files(store: Store, sweep: StoredRun, table: Comparison) -> None:
    """Writes a sweep's table and charts again if they are out of date or came from a sender.

    The table goes out of date when jobs are deleted or restored.
    """
    names, files = store.file_names(sweep), summary_files(table)
    stored = {name: store.read(sweep, name) for name in files if name in names}
    if files != stored or sweep.is_imported:
        if any(name.endswith(".png") for name in names):
            files |= plots(store, table)
        store.write(sweep.artifact_uri, files)


def _update_tags(store: Store, run: StoredRun, tags: dict[str, str]) -> None:
    if not tags.items() <= run.tags.items():
        lifecycle.log(store, run, tags=tags)
