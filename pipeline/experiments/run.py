"""One tracked run, alone or as a job of a sweep: the stages, with a store around them."""

import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline import stages
from pipeline.config import Config
from pipeline.datasets.data import Dataset
from pipeline.evaluation import separability
from pipeline.runtime import interrupts
from pipeline.runtime.errors import Failure, Stopped, StoreFailure, describe
from pipeline.tracking import contents, runs, stored
from pipeline.tracking.records import KIND, LAUNCH, PARENT, Record
from pipeline.tracking.store import Store


@dataclass(frozen=True)
class Job:
    config: Config
    name: str
    experiment_id: str
    rerun_of: str | None = None
    tags: dict[str, str] = field(default_factory=lambda: {KIND: "run"})
    answers: dict[tuple[str, int], separability.Answer] = field(default_factory=dict)


def run(store: Store, job: Job) -> tuple[Record, stages.Result]:
    """The run ends FINISHED, FAILED or KILLED. Bad input is raised before it begins."""
    record: Record | None = None
    result: stages.Result | None = None

    def begin(data: Dataset) -> None:
        nonlocal record
        with store.guarded():
            check_wanted(store, job)
            with interrupts.deferred():
                record = runs.create(store, job.experiment_id, job.name, job.tags, job.rerun_of)
                runs.fill(store, record, contents.at_start(job.config, data))

    try:
        stages.answers.update(job.answers)
        result = stages.run(job.config, begin)
        assert record
        with store.guarded():
            interrupts.check()
            runs.fill(store, record, contents.at_end(job.config, result))
            check_wanted(store, job)
            runs.close(store, record)
        return record, result
    except BaseException as error:
        if not record:
            raise
        cause = KeyboardInterrupt() if interrupts.received else error  # libraries rewrap them
        if result and isinstance(cause, StoreFailure):
            cause = StoreFailure(f"{cause} {_rescue(record, job.config, result)}")
        runs.abandon(store, record, cause)
        if isinstance(cause, KeyboardInterrupt):
            raise Stopped(record.id) from None
        if isinstance(cause, Exception):
            kind = StoreFailure if isinstance(cause, StoreFailure) else Failure
            raise kind(f"Run {record.id[:8]} failed. {describe(cause)}") from error
        raise


def check_wanted(store: Store, job: Job) -> None:
    """A job whose sweep was stopped, or resumed by another process, must not finish twice."""
    if PARENT in job.tags:
        sweep = store.get(job.tags[PARENT])
        if sweep.stored_status != "RUNNING" or sweep.tags[LAUNCH] != job.tags[LAUNCH]:
            raise KeyboardInterrupt


def _rescue(record: Record, config: Config, result: stages.Result) -> str:
    files = {stored.WEIGHTS: result.model.to_bytes(), **stored.config_file(config)}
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
            return f"The weights are saved in {folder / stored.WEIGHTS}, on {socket.gethostname()}."
    return "There was no room for the weights anywhere else."
