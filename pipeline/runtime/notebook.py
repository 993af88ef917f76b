"""A progress bar under a notebook's cell."""

import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.runtime import progress


@contextmanager
def progress_bar() -> Iterator[None]:
    """Shows a bar during the block, but only in a notebook that has no other progress listener."""
    ipython = sys.modules.get("IPython")  # a notebook has imported it, and we never do
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")) or progress.current():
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
        with progress.listening(show):
            yield
    finally:
        handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(task: str, done: float, total: float | None) -> dict[str, str]:
    text = f"{task} {done / total:.0%}" if total else task
    value = f' value="{done}" max="{total}"' if total else ""
    return {"text/plain": text, "text/html": f"<progress{value}></progress> {html.escape(text)}"}
