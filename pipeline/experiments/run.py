"""One tracked run, alone or as a job of a sweep.

`run` creates the run in the store, has `stages.run` train and evaluate the model, and stores the
result. What is stored is listed in `runs/contents.py`.
"""

import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation import separability
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.evaluation.result import Result
from pipeline.experiments import describing
from pipeline.experiments.finished_run import Run
from pipeline.experiments.reproduce import run_checks
from pipeline.plots import plugin_figures
from pipeline.runs import contents, run_files
from pipeline.runs.stored_run import KIND, LAUNCH, PARENT, VERDICT, VERIFIES, StoredRun
from pipeline.runtime import interrupts, plugins, progress, provenance
from pipeline.runtime.errors import Failure, Stopped, StoreFailure, describe
from pipeline.runtime.memo import Memo
from pipeline.runtime.provenance import Commit
from pipeline.store import lifecycle, lookup
from pipeline.store.store import Store

if TYPE_CHECKING:
    from pipeline.hydra_app.launch.hooks import Hooks


class Rescued(StoreFailure):
    """The store failed after the training. The message says where the weights were saved."""


@dataclass(frozen=True)
class Job:
    """All that is needed to make one run. A sweep sends it to a worker process."""

    config: Config
    name: str
    experiment_id: str
    command: str  # the command as it was typed, without secrets
    rerun_of: str | None = None  # the id of the run that this one repeats or varies
    tags: Mapping[str, str] = field(default_factory=dict)
    proof: separability.Outcome | None = None  # set if the sweep has already tested separability
    plugin: plugins.Plugin | None = field(default_factory=plugins.current)
    project: Commit | None = field(default_factory=provenance.project)  # the user's repository


InBackground = Callable[[Job, Callable[[], None]], None]  # does a job's last step in a thread


def run_with_hooks(
    store: Store,
    job: Job,
    memo: Memo,
    hooks: "Hooks",
    overrides: Sequence[str] | None = None,
    number: int | None = None,
) -> tuple[StoredRun, Result]:
    """Calls `run` inside Hydra's hooks. Only a job of a sweep has `overrides` and a `number`."""
    with hooks.job(run, job.config, overrides, number) as output:
        record, result = run(store, job, memo)
        output.value = {"run": record.id, **record.metrics}
        copy_files(store, record, output.folder)
    return record, result


def run(
    store: Store, job: Job, memo: Memo, in_background: InBackground | None = None
) -> tuple[StoredRun, Result]:
    """Runs the stages and stores their result. Bad input is raised before a run is created.

    The run ends FINISHED, FAILED or KILLED. The returned `StoredRun` holds all that was stored.
    `start` and `end` are parts of a stored run, and `|` merges such parts.
    `in_background`, if given, is handed the last step, which stores the result and closes the run.
    """
    with plugins.using(job.plugin):
        start = contents.at_start(job.config, stages.load(job.config, memo), job.project)
    if PARENT not in job.tags:  # a sweep stores the data of `data=` once, for all its jobs
        start |= StoredRun(files=run_files.passed_files([job.config]))
    with store.guarded():
        original = _original(store, job)
    with _new_run(store, job, start) as record, plugins.using(job.plugin):
        result = stages.run(job.config, memo, job.proof, job.name)  # the training happens here
        end = contents.at_end(job.config, result)
        if original:
            end |= _verdict(original, start | end, job.config, result)
        finished = replace(record | start | end, stored_status="FINISHED")
        public = Run(finished, job.config, result)
        figures = StoredRun(files=plugin_figures.png_files(job.config.report.figures, public))
        finished, end = finished | figures, end | figures
        predictions = StoredPredictions(result.data.classes, result.evaluation.predictions)
        description = StoredRun(tags=describing.of_run(finished, predictions))
        finish = partial(_finish, store, job, finished, end | description)
        if in_background:  # as a decorator, the context goes with the step into its thread
            in_background(job, _closing_on_error(store, lambda: record)(finish))
        else:
            finish()
    return finished | description, result


@contextmanager
def _new_run(store: Store, job: Job, start: StoredRun) -> Iterator[StoredRun]:
    """Creates the run, and closes it as FAILED or KILLED if the block raises an error."""
    record = None
    tags = {KIND: "run", **job.tags} | ({"command": job.command} if job.command else {})
    with _closing_on_error(store, lambda: record):
        with store.guarded():
            stop_if_sweep_ended(store, job)
            with interrupts.deferred():
                record = lifecycle.create(store, job.experiment_id, job.name, tags, job.rerun_of)
                lifecycle.fill(store, record, start | StoredRun(tags=describing.of_run(record)))
        yield record


@contextmanager
def _closing_on_error(store: Store, created: Callable[[], StoredRun | None]) -> Iterator[None]:
    """After an error, closes the run as FAILED or KILLED, if it has been `created` by then."""
    try:
        yield
    except BaseException as error:
        if not (record := created()):
            raise
        # A library may have wrapped the interrupt in an error of its own.
        cause = KeyboardInterrupt() if interrupts.received else error
        lifecycle.abandon(store, record, cause)
        if not isinstance(cause, StoreFailure):
            describing.ended(store, record)
        if isinstance(cause, KeyboardInterrupt):
            raise Stopped(record.id) from None
        if isinstance(cause, Exception):
            kind = type(cause) if isinstance(cause, StoreFailure) else Failure
            raise kind(f"Run {record.id[:8]} failed. {describe(cause)}") from error
        raise


def _finish(store: Store, job: Job, finished: StoredRun, unstored: StoredRun) -> None:
    """Stores the rest of the run and closes it. If the store fails, saves the weights elsewhere."""
    try:
        with store.guarded():
            interrupts.check()
            lifecycle.fill(store, finished, unstored)
            stop_if_sweep_ended(store, job)
            lifecycle.close(store, finished)
    except StoreFailure as error:
        interrupts.check()
        raise Rescued(f"{error} {_rescue(finished)}") from error


def _original(store: Store, job: Job) -> StoredRun | None:
    """Returns the earlier run that the job is to verify, or None if the job verifies none."""
    if VERIFIES not in job.tags or not job.rerun_of:
        return None
    original = lookup.first_original(store, store.get(job.rerun_of))
    return store.load(original, run_checks.CHECKED_FILES) if original.finished else None


def _verdict(original: StoredRun, rerun: StoredRun, config: Config, result: Result) -> StoredRun:
    """Returns the tags that say whether a rerun is identical to its original."""
    verdict = run_checks.compare(original, rerun, config, result)
    if original.tags.get(VERDICT) == "differs":
        verdict.causes.append("it is itself a rerun that differed from its original")
    return StoredRun(tags=verdict.tags())


def stop_if_sweep_ended(store: Store, job: Job) -> None:
    """Interrupts a job whose sweep was stopped or taken over, so that no job finishes twice."""
    if PARENT in job.tags:
        sweep = store.get(job.tags[PARENT])
        if sweep.stored_status != "RUNNING" or sweep.tags[LAUNCH] != job.tags[LAUNCH]:
            raise KeyboardInterrupt


def copy_files(store: Store, record: StoredRun, folder: Path | None) -> None:
    """Copies a run's files to Hydra's output folder. A failed copy does not fail the run."""
    if folder:
        try:
            store.copy_files(record, folder)
        except Exception as error:
            progress.tell(f"The files of {record.id[:8]} are not in {folder}. {describe(error)}")


def _rescue(record: StoredRun) -> str:
    """Saves the weights and the config outside the store. Returns a sentence that says where."""
    files = {name: record.files[name] for name in (run_files.WEIGHTS, run_files.CONFIG)}
    for place in (Path.cwd, tempfile.gettempdir):
        with suppress(OSError):
            folder = Path(place(), f"unsaved-{record.id[:8]}")
            folder.mkdir(exist_ok=True)
            try:
                for name, content in files.items():
                    (folder / name).write_bytes(content)
            except OSError:
                for name in files:
                    (folder / name).unlink(missing_ok=True)
                folder.rmdir()
                raise
            return (
                f"The weights are saved in {folder / run_files.WEIGHTS}, on {socket.gethostname()}."
            )
    return "There was no room for the weights anywhere else."
