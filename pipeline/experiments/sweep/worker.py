"""Runs one job of a sweep, in the driver's process or in a worker's."""

import _thread
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from pipeline.config import Tracking
from pipeline.experiments.run import Job, Rescued, check_wanted, run
from pipeline.runs.stored_run import JOB, PARENT
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import StoreFailure, describe
from pipeline.runtime.memo import Memo
from pipeline.store import settings
from pipeline.store.store import Store
from pipeline.store.uris import uri_for

if TYPE_CHECKING:
    from pipeline.hydra_app.launch.hooks import Hooks

WATCH_SECONDS = 5


@dataclass(frozen=True)
class Task:
    job: Job
    hooks: "Hooks | None" = None  # without them, a worker need not even import Hydra
    words: Sequence[str] = ()  # the job's overrides, for the hooks
    is_remote: bool = False  # it may run on another machine than its driver


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back. All the rest is in the store."""

    error: str | None = None
    val_score: float | None = None
    store_failed: bool = False
    rescued: bool = False  # the error says where the weights are
    notices: Sequence[str] = ()


def attempt(store: Store, memo: Memo, task: Task) -> Outcome:
    try:
        if task.hooks:
            from pipeline.experiments.single import run_with_hooks

            number = int(task.job.tags[JOB])
            record = run_with_hooks(store, task.job, memo, task.hooks, task.words, number).record
        else:
            record, _ = run(store, task.job, memo)
    except Exception as error:
        store_failed, rescued = isinstance(error, StoreFailure), isinstance(error, Rescued)
        return Outcome(describe(error), None, store_failed, rescued)
    return Outcome(val_score=record.val_score)


@dataclass
class _Worker:
    memo: Memo = field(default_factory=Memo)
    store: Store | None = None
    store_is_suspect: bool = False


@lru_cache(maxsize=1)
def _worker_of(sweep_id: str) -> _Worker:
    """Returns what this process keeps between jobs, as a launcher gives it no place for that."""
    return _Worker()


def work(uri: str | None, task: Task) -> Outcome:
    """Runs a job in a worker process. Without a `uri`, the environment names the store."""
    worker = _worker_of(task.job.tags[PARENT])
    with settings(), progress.collected() as notices:
        try:
            store = worker.store = worker.store or Store(uri or uri_for(Tracking()))
            if worker.store_is_suspect:  # don't sit out the same outage again for every job
                store.ping()
            with _watching(store, task.job) if task.is_remote else nullcontext():
                outcome = attempt(store, worker.memo, task)
        except KeyboardInterrupt:
            return Outcome("It was stopped.")
        except Exception as error:
            outcome = Outcome(describe(error), store_failed=True)
    worker.store_is_suspect = outcome.store_failed
    return replace(outcome, notices=notices)


@contextmanager
def _watching(store: Store, job: Job) -> Iterator[None]:
    """Asks the store now and then whether to go on, as no signal reaches another machine."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_SECONDS):
            try:
                with suppress(Exception):  # the job meets an outage by itself
                    check_wanted(store, job)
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
