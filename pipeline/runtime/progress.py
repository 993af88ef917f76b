"""Progress reports and notices. The work sends them, and a listener decides what to show."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_stack

from pipeline.runtime.secrets import redact

Listener = Callable[[str, float, float | None], None]

TRAINING = "Training"  # the task that moves a sweep's bar within a job

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Notice(UserWarning):
    """Something that the user should know, though nothing is wrong."""


def tell(message: str) -> None:
    """Gives the user a notice. The command prints it, and in Python it is a warning."""
    # The warning points at the user's line that called this package, such as a notebook's.
    modules = [frame.f_globals.get("__name__") for frame, _ in walk_stack(sys._getframe())]
    ours = [n for n, name in enumerate(modules, 1) if str(name).startswith("pipeline.")]
    warnings.warn(redact(message), Notice, stacklevel=min(ours[-1] + 1, len(modules)))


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


@contextmanager
def progress_bar() -> Iterator[None]:
    """Shows a bar during the block, but only in a notebook that has no other progress listener."""
    ipython = sys.modules.get("IPython")  # a notebook has imported it, and we never do
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")) or current():
        yield
        return
    handle = ipython.display.display(_bar("Starting", 0, None), raw=True, display_id=True)
    shown, shown_at = "", 0.0

    def show(task: str, done: float, total: float | None) -> None:
        nonlocal shown, shown_at
        if task != shown or time.monotonic() > shown_at + 0.2:
            shown, shown_at = task, time.monotonic()
            handle.update(_bar(task, done, total), raw=True)

    try:
        with listening(show):
            yield
    finally:
        handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(task: str, done: float, total: float | None) -> dict[str, str]:
    import html  # its table of entities would slow down every command

    text = f"{task} {done / total:.0%}" if total else task
    value = f' value="{done}" max="{total}"' if total else ""
    return {"text/plain": text, "text/html": f"<progress{value}></progress> {html.escape(text)}"}
