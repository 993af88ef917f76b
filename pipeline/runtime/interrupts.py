"""Ctrl-C and SIGTERM both become `KeyboardInterrupt`, at moments when that is safe."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

received: list[int] = []


@contextmanager
def _handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()  # others get no signals
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def caught() -> Iterator[None]:
    """Raise on either signal, and remember it for `check`."""

    def interrupt(number: int, _: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        if not isinstance(event.exc_value, KeyboardInterrupt):
            usual(event)

    usual, sys.unraisablehook = sys.unraisablehook, unraisable
    try:
        with _handled_by(interrupt):
            yield
    finally:
        sys.unraisablehook = usual
        received.clear()


def check() -> None:
    """Raise again if a library swallowed the interrupt, as finalisers and C callbacks do."""
    if received:
        raise KeyboardInterrupt


@contextmanager
def deferred() -> Iterator[None]:
    """Finish a short piece of bookkeeping before a signal takes effect."""
    waiting: list[int] = []
    try:
        with _handled_by(lambda number, _: waiting.append(number)):
            yield
    finally:
        if waiting:
            signal.raise_signal(waiting[0])
