"""Progress reports and notices. The work sends them, and a listener decides what to show."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pipeline.runtime.secrets import redact

Listener = Callable[[str, float, float | None], None]

TRAINING = "Training"  # the task that moves a sweep's bar within a job

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Notice(UserWarning):
    """Something that the user should know, though nothing is wrong."""


def tell(message: str) -> None:
    warnings.warn(redact(message), Notice, stacklevel=2)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Collects the block's notices instead of showing them. The list is filled at the end."""
    told: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=Notice) as caught:
        try:
            yield told
        finally:
            told += [str(one.message) for one in caught if one.category is Notice]


def report(task: str, done: float, total: float | None) -> None:
    if listener := _listener.get():
        listener(task, done, total)


def current() -> Listener | None:
    return _listener.get()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
