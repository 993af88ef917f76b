"""One tracked run, alone or as a job of a sweep: the stages, with a store around them."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation import separability
from pipeline.evaluation.result import Result
from pipeline.experiments import describing
from pipeline.experiments.reproduce import run_checks
from pipeline.runs import contents, run_files
from pipeline.runs.stored_run import KIND, LAUNCH, PARENT, VERDICT, VERIFIES, StoredRun
from pipeline.runtime import interrupts, plugins
from pipeline.runtime.errors import Failure, Stopped, StoreFailure, describe
from pipeline.runtime.memo import Memo
from pipeline.store import lifecycle, lookup
from pipeline.store.store import Store

RESCUED = (run_files.WEIGHTS, run_files.CONFIG)


class Rescued(StoreFailure):
    """The store failed after the training. The message says where the weights were put."""


@dataclass(frozen=True)
class Job:
    config: Config
    name: str
    experiment_id: str
    rerun_of: str | None = None
    tags: dict[str, str] = field(default_factory=lambda: {KIND: "run"})
    proof: separability.Outcome | None = None  # set if the sweep has already found it
    command: str = ""  # the command as it was typed, without secrets
    plugin: plugins.Plugin | None = field(default_factory=plugins.current)


def run(store: Store, job: Job, memo: Memo) -> tuple[StoredRun, Result]:
    """Runs the stages and stores their result. Bad input is raised before a run is created.

    The run ends FINISHED, FAILED or KILLED. The returned `StoredRun` holds all that was stored.
    """
    with plugins.using(job.plugin):
        start = contents.at_start(job.config, stages.load(job.config, memo))
    with store.guarded():
        original = _original(store, job)
    with _opened(store, job, start) as record, plugins.using(job.plugin):
        result = stages.run(job.config, memo, job.proof, job.name)
        end = contents.at_end(job.config, result)
        if original:
            verdict = run_checks.compare(original, start | end, job.config, result)
            if original.tags.get(VERDICT) == "differs":
                verdict.causes.append("it is itself a rerun that differed from its original")
            end |= StoredRun(tags=verdict.tags())
        done = replace(record | start | end, stored_status="FINISHED")
        described = StoredRun(tags=describing.of_run(done))
        try:
            with store.guarded():
                interrupts.check()
                lifecycle.fill(store, done, end | described)
                check_wanted(store, job)
                lifecycle.close(store, record)
        except StoreFailure as error:
            interrupts.check()
            files = {name: done.files[name] for name in RESCUED}
            raise Rescued(f"{error} {_rescue(record, files)}") from error
    return done | described, result


def _original(store: Store, job: Job) -> StoredRun | None:
    """Returns the loaded run that the job is to be compared with, if there is one."""
    if VERIFIES not in job.tags or not job.rerun_of:
        return None
    original = lookup.first_original(store, store.get(job.rerun_of))
    return store.load(original, run_checks.CHECKED_FILES) if original.finished else None


@contextmanager
def _opened(store: Store, job: Job, start: StoredRun) -> Iterator[StoredRun]:
    """Creates the run, and closes it as FAILED or KILLED if the block raises an error."""
    record = None
    tags = job.tags | ({"command": job.command} if job.command else {})
    try:
        with store.guarded():
            check_wanted(store, job)
            with interrupts.deferred():
                record = lifecycle.create(store, job.experiment_id, job.name, tags, job.rerun_of)
                lifecycle.fill(store, record, start | StoredRun(tags=describing.of_run(record)))
        yield record
    except BaseException as error:
        if not record:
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


def check_wanted(store: Store, job: Job) -> None:
    """Interrupts a job whose sweep was stopped or taken over, so that no job finishes twice."""
    if PARENT in job.tags:
        sweep = store.get(job.tags[PARENT])
        if sweep.stored_status != "RUNNING" or sweep.tags[LAUNCH] != job.tags[LAUNCH]:
            raise KeyboardInterrupt


def _rescue(record: StoredRun, files: dict[str, bytes]) -> str:
    """Saves the files outside the store, and returns a sentence that says where they are."""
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
