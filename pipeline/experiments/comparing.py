"""Compares the runs in a store, and finds the run that a word such as `last:best` names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.evaluation import metrics, scoring
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports.comparison import comparison, labels, rows
from pipeline.reports.comparison.comparison import Comparison, SweepJobs
from pipeline.reports.comparison.verdicts import SCORED_BY, Ranking
from pipeline.runs import run_files
from pipeline.runs.run_files import DATA, PREDICTIONS
from pipeline.runs.stored_run import ROWS, StoredRun
from pipeline.runtime import plugins, progress, shell
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened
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


def find(store: Store, word: str, for_model: bool = False) -> StoredRun:
    """Returns the run that is named by an id, the start of one, a name, `last`, or `SWEEP:best`.

    `SWEEP:best:DATASET` is the leader on one of several datasets.
    """
    if not (match := re.fullmatch(r"(.*?):best(?::(.+))?", word, re.DOTALL)):
        return lookup.find(store, word, for_model)
    sweep = lookup.latest_sweep(store) if match[1] == "last" else lookup.find(store, match[1])
    if not sweep.is_sweep:
        raise BadInput(f"{sweep.id[:8]} is not a sweep. Leave out `:best`.")
    table = compare(store, [sweep])
    if not table.rankings:
        raise BadInput(f"{sweep.id[:8]} has no finished job, so no job leads.")
    ranking = _on_dataset(table, match[2], f"{match[1]}:best")
    if not ranking.leader:
        raise BadInput(ranking.no_winner_reason)
    if ranking.tied:
        tied = labels.first_few(map(table.config, ranking.tied))
        progress.tell(
            f"{table.config(ranking.leader)} ties with {tied}, and is taken as the first."
        )
    elif len(ranking.rows) > 1 and not ranking.winner:
        progress.tell(f"{table.config(ranking.leader)} leads, but is not a clear winner.")
    if any(row.is_unverified for row in ranking.rows):
        progress.tell(
            f"{sweep.id[:8]} was imported and is not verified, so its leader is chosen by the "
            f"sender's unverified scores. To verify them: perceptron rerun {sweep.id[:8]}"
        )
    # The table's own copy of the job has today's params, and callers need the stored ones.
    leading = ranking.leader.leading_run(ranking.metric)
    return next(job for job in table.sweeps[0].finished.values() if job.id == leading.id)


def _on_dataset(table: Comparison, word: str | None, best: str) -> Ranking:
    """Returns the ranking on the dataset that has this name, or this word in its name."""
    names = {ranking: table.dataset(ranking) for ranking in table.rankings}

    def is_called(name: str) -> bool:
        parts = [part for one in name.split() for part in (one, one.partition("=")[2])]
        stems = [part.partition(".")[0] for part in name.split()]
        return word in (*parts, *stems, *(piece for s in stems for piece in re.split("[-_]", s)))

    found = [ranking for ranking, name in names.items() if word in (None, name)]
    found = found or [ranking for ranking, name in names.items() if is_called(name)]
    if len(found) == 1:
        return found[0]
    problem = "has several datasets" if found else "has no dataset"
    called = f" called {shortened(word)}" if word else ""
    choices = [names[ranking] for ranking in found or names]
    raise BadInput(
        f"{table.sweeps[0].run.id[:8]} {problem}{called}. Name one, as in "
        f"{shell.quoted(f'{best}:{choices[0]}')}. Choose from: {listed(choices)}."
    )
