"""Checking the whole of an export before any of it is written to a store."""

from dataclasses import replace

from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import describing
from pipeline.experiments.reproduce import consistency, sweep_checks
from pipeline.experiments.sharing.archive import Archive
from pipeline.reports.comparison import comparison
from pipeline.runs.run_files import PREDICTIONS
from pipeline.runs.stored_run import TRIALS, StoredRun
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import listed


def checked_runs(file: Archive) -> list[StoredRun]:
    """The file's runs, without their files. Raises BadInput if any is damaged or was edited."""
    try:
        return _checked_runs(file)
    except BadInput:
        raise
    except Exception as error:  # a damaged value can break any of the code that reads it
        interrupts.check()
        raise BadInput(f"It is damaged ({describe(error)}). Ask for it again.") from None


def _checked_runs(file: Archive) -> list[StoredRun]:
    runs: list[StoredRun] = []
    predictions = {}
    for run_id in file.ids:
        progress.report("Checking", len(runs), len(file.ids))
        run = file.load(run_id)
        if run.finished:
            _refuse(run, consistency.contradictions(run))
            if PREDICTIONS in run.files:
                predictions[run.id] = StoredPredictions.from_bytes(run.files[PREDICTIONS])
        describing.of_run(run)
        runs.append(replace(run, curves={}, files=run.files if run.is_sweep else {}, model=None))
    head, *jobs = runs
    # Whatever `compare` will ask of these runs is asked now, while a failure costs nothing.
    if head.is_sweep:
        sweep = sweep_checks.sweep_jobs(head, jobs)
        _refuse(head, list(sweep_checks.unplanned(sweep)))
        int(head.tags.get(TRIALS, 0))
        table = comparison.tabulate([sweep], [], predictions)
    else:
        table = comparison.tabulate([], [head] * head.finished, predictions)
    table.plain()
    table.notes()
    return runs


def _refuse(run: StoredRun, problems: list[str]) -> None:
    if problems:
        said = listed(problems, 2, 200)
        raise BadInput(f"Run {run.id[:8]} is damaged or was edited: {said}. Ask for it again.")
