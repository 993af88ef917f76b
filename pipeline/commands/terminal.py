"""Prints results to stdout, and progress to stderr. Users' text is never taken as markup."""

import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.runtime import progress
from pipeline.runtime.secrets import redact
from pipeline.runtime.text import as_csv, printable

if TYPE_CHECKING:
    from pipeline.reports.comparison.comparison import Comparison

FILE_WIDTH = 100  # of a comparison's table, if it does not go to a terminal
INDENT = 11  # the width of the headings that `fields` prints


def say(text: str = "") -> None:
    print(*_wrapped(text), sep="\n")


def _wrapped(text: str, indent: int = 0) -> list[str]:
    """Breaks the text into lines between words, but only if it goes to a terminal."""
    if not sys.stdout.isatty():
        return [printable(text)]
    width = max(20, shutil.get_terminal_size().columns - indent)
    return textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)


def warn(text: str) -> None:
    sys.stdout.flush()
    print(*map(printable, redact(text).split("\n")), sep="\n", file=sys.stderr)


def fields(sections: Mapping[str, Sequence[str]]) -> None:
    """Prints each section's heading, with the section's lines in a column beside it."""
    for name, lines in sections.items():
        for number, text in enumerate(part for line in lines for part in _wrapped(line, INDENT)):
            print(f"{'' if number else name:<{INDENT}}{text}")


def table(cells: Sequence[Sequence[str]]) -> None:
    """Prints a table whose first row is the header. Cells wrap if the terminal is narrow."""
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    header, *body = ([printable(cell) for cell in line] for line in cells)
    if sum(max(map(len, column)) + 2 for column in zip(header, *body, strict=True)) > console.width:
        header = [re.sub(r"(?<=[./])| ", "\n", name, count=1) for name in header]
    console.print(_grid(header, body))


def comparison(found: "Comparison", verdicts: Sequence[str], notes: Sequence[str]) -> None:
    """Prints the answer, then the table in as many blocks of columns as it needs, then the rest."""
    from pipeline.reports.text import tables

    for line in (*verdicts, *[""] * bool(verdicts)):
        say(line)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else FILE_WIDTH
    for header, *body in tables.for_terminal(found, width, cell_len) if found.rows else ():
        Console(width=10_000).print(_grid(header, body))
        say()
    for line in notes:
        say(line)


def _grid(header: Sequence[str], body: Sequence[Sequence[str]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        grid.add_column(Text(name), overflow="fold")
    for line in body:
        grid.add_row(*map(Text, line))
    return grid


def data(lines: Sequence[Mapping[str, Any]], form: str) -> None:
    """Prints rows as `json` or as `csv`."""
    print(json.dumps(lines, indent=2) + "\n" if form == "json" else as_csv(lines), end="")


@contextmanager
def progress_bar() -> Iterator[None]:
    """Shows one bar for the current task if stderr is a terminal, and erases it at the end."""
    if not sys.stderr.isatty():
        yield
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    # The bar writes to a copy of stderr, because a launcher may silence the real one.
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
