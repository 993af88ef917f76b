"""Ctrl-C and SIGTERM both become `KeyboardInterrupt`, at moments when that is safe."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Windows never delivers SIGTERM. There, a program is asked to end with Ctrl-Break.
SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")

received: list[int] = []  # the signals that have arrived within `caught`


class _Interrupt(KeyboardInterrupt):
    """An interrupt that leaves the exit status to us.

    If a plain KeyboardInterrupt leaves an `exec`, as when a dataclass is being made, Python takes
    it for unhandled. `python -m` then ends by SIGINT, whichever signal it was.
    """


@contextmanager
def restored() -> Iterator[list[int]]:
    """Yields the signals that this thread can handle, and restores their handlers afterwards."""
    in_main = threading.current_thread() is threading.main_thread()  # only it gets signals
    numbers = [getattr(signal, name) for name in SIGNALS if in_main and hasattr(signal, name)]
    # A handler that was not set from Python could not be put back.
    before = {number: old for number in numbers if (old := signal.getsignal(number)) is not None}
    try:
        yield list(before)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    with restored() as numbers:
        for number in numbers:
            signal.signal(number, handler)
        yield


@contextmanager
def caught() -> Iterator[None]:
    """Makes each of the signals raise KeyboardInterrupt, and records the signal for `check`."""

    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        raise _Interrupt

    # Finalisers, and C extensions that are being imported, would print the interrupt's traceback.
    def unraisable(event: Any) -> None:
        if not isinstance(event.exc_value, KeyboardInterrupt):
            usual_unraisable(event)

    def uncaught(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if not isinstance(error, KeyboardInterrupt):
            usual_uncaught(kind, error, traceback)

    usual_unraisable, usual_uncaught = sys.unraisablehook, sys.excepthook
    sys.unraisablehook, sys.excepthook = unraisable, uncaught
    try:
        with _handled_by(interrupt):
            yield
    finally:
        sys.unraisablehook, sys.excepthook = usual_unraisable, usual_uncaught
        received.clear()


def check() -> None:
    """Raises again if a library swallowed the interrupt, as finalisers and C callbacks do."""
    if received:
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Delays any signal until the block, a short piece of bookkeeping, has finished."""
    waiting: list[int] = []
    try:
        with _handled_by(lambda number, _: waiting.append(number)):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])
