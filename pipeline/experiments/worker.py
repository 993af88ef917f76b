"""A job of a sweep, in whichever process it lands."""

import _thread
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from pipeline import tracking
from pipeline.config import Tracking
from pipeline.experiments.run import Job, check_wanted, run
from pipeline.runtime import interrupts
from pipeline.runtime.errors import StoreFailure, describe
from pipeline.runtime.memo import Memo
from pipeline.tracking.store import Store
from pipeline.tracking.uris import is_server, ping, uri_for

WATCH_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    """What a worker sends back. All the rest is in the store."""

    error: str | None = None
    val_accuracy: float | None = None
    store_failed: bool = False


def attempt(store: Store, job: Job, memo: Memo) -> Outcome:
    try:
        record, _ = run(store, job, memo)
    except Exception as error:
        return Outcome(describe(error), store_failed=isinstance(error, StoreFailure))
    return Outcome(val_accuracy=record.val_score)


_store_is_suspect = False
_memo = Memo()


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
                outcome = attempt(store, job, _memo)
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
