"""The report: one HTML page that holds all that it shows, and may fetch nothing."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib import resources

import jinja2

from pipeline import __version__
from pipeline.reports import charts
from pipeline.reports.comparison import labels
from pipeline.reports.text import answers, tables
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import printable

REPLAY, OLD_REPLAY = "replay.html", "replay.gif"  # format 1 has only the second


@dataclass(frozen=True)
class Featured:
    """A run that is shown in full."""

    heading: str
    run: StoredRun
    files: Mapping[str, bytes]
    left_out: Sequence[str] = ()  # files that would make the page too large


@dataclass(frozen=True)
class Page:
    runs: Sequence[StoredRun]  # those that were named
    question: str
    verdicts: Sequence[str]
    notes: Sequence[str]
    failures: Sequence[str]
    featured: Sequence[Featured]
    commands: Sequence[str]
    made_with: Sequence[str]
    grid: tables.Grid = field(default_factory=list)
    plots: Mapping[str, bytes] = field(default_factory=dict)

    def html(self) -> bytes:
        jinja = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        jinja.filters |= {"text": printable, "base64": _base64, "day": _day}
        source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        page: str = jinja.from_string(source).render(
            page=self,
            captions=charts.captions(),
            sections=answers.sections,
            shown=labels.shown,
            version=__version__,
        )
        return page.encode(errors="replace")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _day(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d}"
