"""One tracked run, alone or as a job of a sweep: the stages, with a store around them."""

import _thread
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline import interrupts, separability, stages, tracking
from pipeline.config import Config, Tracking
from pipeline.data import Dataset
from pipeline.errors import Failure, Stopped, StoreFailure, describe
from pipeline.records import KIND, LAUNCH, PARENT, Record
from pipeline.tracking import runs, stored
from pipeline.tracking.store import Store
from pipeline.tracking.uris import is_server, ping, uri_for

WATCH_SECONDS = 5


@dataclass(frozen=True)
class Job:
    config: Config
    name: str
    experiment_id: str
    rerun_of: str | None = None
    tags: dict[str, str] = field(default_factory=lambda: {KIND: "run"})
    answers: dict[tuple[str, int], separability.Answer] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back. All the rest is in the store."""

    error: str | None = None
    val_accuracy: float | None = None
    store_failed: bool = False


def run(store: Store, job: Job) -> tuple[Record, stages.Result]:
    """The run ends FINISHED, FAILED or KILLED. Bad input is raised before it begins."""
    record: Record | None = None
    result: stages.Result | None = None

    def begin(data: Dataset) -> None:
        nonlocal record
        with store.guarded():
            _check_wanted(store, job)
            with interrupts.deferred():
                record = runs.create(store, job.experiment_id, job.name, job.tags, job.rerun_of)
                runs.log_start(store, record, job.config, data)

    try:
        stages.answers.update(job.answers)
        result = stages.run(job.config, begin)
        assert record
        with store.guarded():
            interrupts.check()
            runs.log_result(store, record, job.config, result)
            _check_wanted(store, job)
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


def _check_wanted(store: Store, job: Job) -> None:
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


def attempt(store: Store, job: Job) -> Outcome:
    try:
        _, result = run(store, job)
    except Exception as error:
        return Outcome(describe(error), store_failed=isinstance(error, StoreFailure))
    return Outcome(val_accuracy=result.training.curve[-1].metrics.get("val/accuracy"))


_store_is_suspect = False


def work(uri: str | None, job: Job) -> Outcome:
    """A job in a worker process. Without a `uri`, the environment has it."""
    global _store_is_suspect
    with tracking.settings():
        try:
            uri = uri or uri_for(Tracking())
            if _store_is_suspect:  # don't sit out the same outage again for every job
                ping(uri)
            store = Store(uri)
            with _watching(store, job) if is_server(uri) else nullcontext():
                outcome = attempt(store, job)
        except KeyboardInterrupt:
            return Outcome("It was stopped.")
        except Exception as error:
            outcome = Outcome(describe(error), store_failed=True)
    _store_is_suspect = outcome.store_failed
    return outcome


@contextmanager
def _watching(store: Store, job: Job) -> Iterator[None]:
    """No signal reaches another machine, so ask the store now and then whether to go on."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_SECONDS):
            try:
                with suppress(Exception):  # the job meets an outage by itself
                    _check_wanted(store, job)
            except KeyboardInterrupt:
                if not done.is_set():
                    _thread.interrupt_main()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        with interrupts.caught():
            yield
    finally:
        done.set()
