"""Stores one job of a sweep in a thread while the next job trains."""

import contextvars
import threading
from collections.abc import Callable

from pipeline.experiments.run import Job
from pipeline.experiments.sweep.worker import Outcome
from pipeline.runs.stored_run import JOB

GRACE_SECONDS = 3  # how long a sweep that is stopped waits for the job that is being stored


class BackgroundStoring:
    """A context in which one job at a time is stored. `collect` waits for it."""

    def __init__(self) -> None:
        self.failures: dict[int, Outcome] = {}  # by the job's position in the plan
        self._stop: KeyboardInterrupt | None = None
        self._idle = threading.Event()
        self._idle.set()

    def start(self, job: Job, finish: Callable[[], None]) -> None:
        """Waits for the job before, and then calls `finish` in a thread."""

        def store() -> None:
            try:
                finish()
            except Exception as error:
                self.failures[int(job.tags[JOB])] = Outcome.of(error)
            except KeyboardInterrupt as stop:  # the sweep was stopped or taken over
                self._stop = stop
            finally:
                self._idle.set()

        self._wait()
        self._idle.clear()
        # Python does not wait for a daemon, so a server that hangs can't hold up Ctrl-C.
        threading.Thread(target=contextvars.copy_context().run, args=[store], daemon=True).start()

    def collect(self) -> dict[int, Outcome]:
        """Returns the jobs that could not be stored since the last call."""
        self._wait()
        failures, self.failures = self.failures, {}
        return failures

    def _wait(self) -> None:
        while not self._idle.wait(0.2):  # on Windows, Ctrl-C does not end a wait
            pass
        if self._stop:
            raise self._stop

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._idle.wait(GRACE_SECONDS)
