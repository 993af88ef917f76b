"""Results go to stdout, and progress to stderr. Users' text is never taken as markup."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline import progress
from pipeline.errors import redact
from pipeline.text import as_csv, printable


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    sys.stdout.flush()
    print(printable(redact(text)), file=sys.stderr)


def fields(sections: Mapping[str, Sequence[str]]) -> None:
    for name, lines in sections.items():
        for number, line in enumerate(lines):
            say(f"{'' if number else name:<11}{line}")


def table(cells: Sequence[Sequence[str]]) -> None:
    """The first line is the header. Cells are folded if they must be, and never cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in cells[0]:
        grid.add_column(Text(printable(name)), overflow="fold")
    for line in cells[1:]:
        grid.add_row(*(Text(printable(cell)) for cell in line))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def data(lines: Sequence[Mapping[str, Any]], form: str) -> None:
    print(json.dumps(lines, indent=2) + "\n" if form == "json" else as_csv(lines), end="")


@contextmanager
def progress_bar() -> Iterator[None]:
    """One bar for whatever is going on, which leaves nothing behind. Only on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    # Its own copy of stderr stays open while that of the launchers is silenced.
    with os.fdopen(os.dup(sys.stderr.fileno()), "w", errors="replace") as stream:
        console, showing, shown_at = Console(file=stream), ("", False), 0.0
        with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:

            def show(task: str, done: float, total: float | None) -> None:
                nonlocal showing, shown_at
                if showing != (task, total is None):
                    showing = (task, total is None)
                    for old in bar.task_ids:
                        bar.remove_task(old)
                    bar.add_task(task, completed=int(done), total=total)
                elif time.monotonic() > shown_at + 0.05:
                    shown_at = time.monotonic()
                    bar.update(bar.task_ids[0], completed=done, total=total)

            with progress.listening(show):
                progress.report("Starting", 0, None)
                yield
