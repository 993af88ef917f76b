"""Silencing and ending the processes that a command starts, and telling processes apart."""

import atexit
import gc
import getpass
import hashlib
import os
import platform
import plistlib
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from pipeline.runtime import interrupts


@contextmanager
def ended_on_error() -> Iterator[None]:
    """If the block raises an error, kills every process that was started in it."""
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
    """Drops what launchers and their workers print to stderr. Errors come back as values."""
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
    """Ends this worker when its driver, the process `pid`, is gone, even if it was killed."""

    def watch() -> None:
        with suppress(psutil.Error):
            driver = psutil.Process(pid)
            while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


# A pool's workers call the next two functions. They are here so that workers don't import Hydra.


def start_worker(driver: int) -> None:
    end_with(driver)
    gc.set_threshold(100_000, 10, 10)  # imports make a million objects, none of them garbage
    atexit.register(gc.freeze)


def run_batch(work: Callable[[Any], Any], tasks: Iterable[Any]) -> list[Any]:
    return [work(task) for task in tasks]


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def this_process() -> str:
    """Returns the host, the process id, its start time (as ids are reused), and a Mac's id."""
    words = (socket.gethostname(), os.getpid(), *_start(psutil.Process()), *_this_mac())
    return " ".join(map(str, words))


def _this_mac() -> list[str]:
    """Returns a digest of a Mac's hardware id, because its host name changes with its network."""
    if platform.system() != "Darwin":
        return []
    try:
        said = subprocess.check_output(["ioreg", "-a", "-r", "-d1", "-c", "IOPlatformExpertDevice"])
        return [hashlib.sha256(plistlib.loads(said)[0]["IOPlatformUUID"].encode()).hexdigest()[:12]]
    except (OSError, subprocess.CalledProcessError, ValueError, LookupError):
        return []


def has_died(process: str) -> bool:
    """Whether a process of this machine is gone. It is False for any other machine."""
    try:
        host, pid, *rest = process.split()
        start, mac = rest[:2], rest[2:]
        is_here = mac == _this_mac() if mac else host == socket.gethostname()
        if not is_here:
            return False
        now = psutil.Process(int(pid))
        same = any(abs(int(then) - at) <= 1 for then, at in zip(start, _start(now), strict=True))
        return not same or now.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except (ValueError, psutil.Error):
        return False


def _start(process: psutil.Process) -> tuple[int, int]:
    """Returns the start time by the clock and since boot. Resetting the clock leaves one as is."""
    return round(process.create_time()), round(process.create_time() - psutil.boot_time())
