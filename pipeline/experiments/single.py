"""A run by itself, outside any sweep. MLflow is imported only once the data is known to be good."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation.result import Result
from pipeline.hydra_app.compose import Composer, Request
from pipeline.hydra_app.launch.hooks import Hooks
from pipeline.runtime import progress
from pipeline.runtime.errors import describe
from pipeline.runtime.memo import Memo

if TYPE_CHECKING:
    from pipeline.experiments.run import Job
    from pipeline.runs.stored_run import StoredRun
    from pipeline.store.store import Store


@dataclass(frozen=True)
class FinishedRun:
    config: Config
    record: "StoredRun"
    result: Result
    place: str  # the folder or the URL of the run's files


def requested(composer: Composer, request: Request) -> FinishedRun:
    """Makes the run that a command asks for. The store is created if it does not exist."""
    [config], memo = request.configs, Memo()
    hooks = _checked_hooks(composer, config, memo)

    from pipeline.store.store import open_store

    with open_store(request.tracking, create=True) as store:
        name = request.tracking.name or config.run_name
        job = new_job(composer, config, name, store.experiment_id())
        return run_with_hooks(store, job, memo, hooks)


def start(
    store: "Store",
    composer: Composer,
    config: Config,
    name: str,
    experiment_id: str,
    rerun_of: str | None = None,
    tags: Mapping[str, str] | None = None,
) -> FinishedRun:
    """Makes a run of the given config, with the composer's Hydra settings."""
    memo = Memo()
    hooks = _checked_hooks(composer, config, memo)
    job = new_job(composer, config, name, experiment_id, rerun_of)
    return run_with_hooks(store, replace(job, tags={**job.tags, **(tags or {})}), memo, hooks)


def new_job(
    composer: Composer, config: Config, name: str, experiment_id: str, rerun_of: str | None = None
) -> "Job":
    """Returns the job for a single run or for a sweep, with the command that was typed."""
    from pipeline.experiments.run import Job

    return Job(config, name, experiment_id, rerun_of, command=composer.flags.command)


def run_with_hooks(
    store: "Store",
    job: "Job",
    memo: Memo,
    hooks: Hooks,
    words: Sequence[str] | None = None,
    number: int | None = None,
) -> FinishedRun:
    from pipeline.experiments.run import run

    with hooks.job(run, job.config, words, number) as output:
        record, result = run(store, job, memo)
        output.value = {"run": record.id, **record.metrics}
        copy_files(store, record, output.folder)
    return FinishedRun(job.config, record, result, store.place(record))


def copy_files(store: "Store", run: "StoredRun", folder: Path | None) -> None:
    """Copies a run's files to Hydra's output folder. A failed copy does not fail the run."""
    if folder:
        try:
            store.copy_files(run, folder)
        except Exception as error:
            progress.tell(f"The files of {run.id[:8]} are not in {folder}. {describe(error)}")


def _checked_hooks(composer: Composer, config: Config, memo: Memo) -> Hooks:
    """Returns Hydra's hooks, after loading the data so that bad input is refused first."""
    hooks = Hooks(composer, is_sweep=False)
    hooks.prepare(config)
    with hooks.variables(config):
        stages.load(config, memo)
    return hooks
