"""Runs one job of a sweep, in the driver's process or in a worker's."""

import _thread
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from pipeline.config import Tracking
from pipeline.config.python import PassedData
from pipeline.experiments.run import (
    InBackground,
    Job,
    Rescued,
    run,
    run_with_hooks,
    stop_if_sweep_ended,
)
from pipeline.runs.stored_run import JOB, PARENT
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import StoreFailure, describe
from pipeline.runtime.memo import Memo
from pipeline.store import loading, settings
from pipeline.store.store import Store
from pipeline.store.uris import uri_for

if TYPE_CHECKING:
    from pipeline.hydra_app.launch.hooks import Hooks

WATCH_SECONDS = 5


@dataclass(frozen=True)
class Task:
    """What the driver sends to a worker."""

    job: Job
    hooks: "Hooks | None" = None  # None if the user wants none: a worker then never imports Hydra
    overrides: Sequence[str] = ()  # the job's overrides, which only the hooks need
    is_remote: bool = False  # the job may run on another machine than the driver


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back to the driver. The job's results are in the store."""

    error: str | None = None
    val_score: float | None = None
    store_failed: bool = False
    rescued: bool = False  # the error says where the weights are
    notices: Sequence[str] = ()

    @classmethod
    def of(cls, error: Exception) -> "Outcome":
        store_failed, rescued = isinstance(error, StoreFailure), isinstance(error, Rescued)
        return cls(describe(error), None, store_failed, rescued)


def attempt(
    store: Store, memo: Memo, task: Task, in_background: InBackground | None = None
) -> Outcome:
    """Runs a job. An error becomes its outcome, so that the other jobs go on."""
    try:
        if task.hooks:  # a callback may read the stored run, so it is stored at once
            number = int(task.job.tags[JOB])
            record, _ = run_with_hooks(store, task.job, memo, task.hooks, task.overrides, number)
        else:
            record, _ = run(store, task.job, memo, in_background)
    except Exception as error:
        return Outcome.of(error)
    return Outcome(val_score=record.val_score)


@dataclass
class _Worker:
    memo: Memo = field(default_factory=Memo)
    store: Store | None = None
    store_failed: bool = False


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
            if worker.store_failed:  # fail fast, so that not every job waits for the same outage
                store.ping()
            if isinstance(task.job.config.dataset, PassedData):
                loading.offer_passed_data(store, store.get(task.job.tags[PARENT]), task.job.config)
            with _stopping_with_sweep(store, task.job) if task.is_remote else nullcontext():
                outcome = attempt(store, worker.memo, task)
        except KeyboardInterrupt:
            return Outcome("It was stopped.")
        except Exception as error:
            outcome = Outcome(describe(error), store_failed=True)
    worker.store_failed = outcome.store_failed
    return replace(outcome, notices=notices)


@contextmanager
def _stopping_with_sweep(store: Store, job: Job) -> Iterator[None]:
    """Interrupts the job if the store says that its sweep ended. No signal crosses machines."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(WATCH_SECONDS):
            try:
                with suppress(Exception):  # the job itself will report a failed store
                    stop_if_sweep_ended(store, job)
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
