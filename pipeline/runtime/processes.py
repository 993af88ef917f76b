"""The processes that a command starts: kept quiet, and never left behind."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from pipeline.runtime import interrupts


@contextmanager
def ended_on_error() -> Iterator[None]:
    """If the block breaks off, kill every process that was started in it."""
    older = set(psutil.Process().children(recursive=True))
    try:
        yield
    except BaseException:
        with interrupts.deferred():
            started = []
            for process in set(psutil.Process().children(recursive=True)) - older:
                with suppress(psutil.Error):
                    # A tracker frees the others' shared memory, and then ends by itself.
                    if "resource_tracker" not in " ".join(process.cmdline()):
                        process.kill()
                        started.append(process)
            psutil.wait_procs(started, timeout=1)
        raise


@contextmanager
def silenced(wanted: bool) -> Iterator[None]:
    """Drop what engines and their workers print to stderr. Errors come back as values."""
    if not wanted:
        yield
        return
    sys.stderr.flush()
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)


def end_with(pid: int) -> None:
    """End this worker when its driver is gone, even if that was killed outright."""

    def watch() -> None:
        with suppress(psutil.Error):
            driver = psutil.Process(pid)
            while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
