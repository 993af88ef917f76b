"""The report: one HTML page that contains all that it shows, and may not fetch anything."""

import base64
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib import resources

import jinja2

from pipeline import __version__
from pipeline.config import is_config_key
from pipeline.reports import charts
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.text import layout, tables
from pipeline.reports.text.layout import Cell, Grid
from pipeline.reports.text.run_summary import RunSummary
from pipeline.reports.text.sweep_summary import SweepSummary
from pipeline.runtime.text import printable

REPLAY = "replay.html"
REPLAY_PICTURE = "replay.gif"  # shown for an old run, which has no interactive replay


@dataclass(frozen=True)
class Featured:
    """A run that is shown in full."""

    heading: str
    summary: RunSummary
    files: Mapping[str, bytes]
    left_out: Sequence[str]  # files that would make the page too large
    phone_plots: Mapping[str, bytes] = field(default_factory=dict)  # for a narrow screen

    def settings(self) -> list[str]:
        """Returns the config as `key=value` texts. Other params may have been added by anyone."""
        params = sorted(self.summary.run.params.items())
        return [f"{k}={labels.shown(k, v)}" for k, v in params if is_config_key(k) and v != "null"]


@dataclass(frozen=True)
class Page:
    summary: SweepSummary
    is_one_run: bool  # then the page has no table, and the featured run is the whole result
    plots: Mapping[str, bytes]
    phone_plots: Mapping[str, bytes]  # the same plots, for a narrow screen
    featured: Sequence[Featured]
    commands: Sequence[str]
    environments: Sequence[str]

    def html(self) -> str:
        jinja = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        jinja.filters |= {"text": printable, "base64": _base64, "day": _day, "pieces": _pieces}
        source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        table = self.summary.table
        grid, deciding = _results(table) if table.rows and not self.is_one_run else ([], None)
        overviews = {name: png for name, png in self.plots.items() if name in charts.OVERVIEWS}
        page: str = jinja.from_string(source).render(
            page=self,
            captions=captions,
            summary=self.summary,
            grid=grid,
            deciding=deciding,
            overviews=overviews,
            other_plots={n: png for n, png in self.plots.items() if n not in overviews},
            version=__version__,
        )
        return page


def _results(table: Comparison) -> tuple[Grid, int | None]:
    """Returns the table, with the column that decides as its first of numbers, and that column.

    Over several datasets, it is the column of the config that has the best mean rank. If the score
    is the same in every row, it is the updates.
    """
    (header, *body), columns = tables.grid_and_columns(table, short=True)
    if columns == "datasets":
        # The configs are lines here, and a second line of headings must not be sorted among them.
        pairs = zip(header[1:], body.pop(0)[1:], strict=True)
        header = [Cell("config"), *(Cell(f"{a.text} {b.text}") for a, b in pairs)]
    headings, metric = [cell.text for cell in header], table.rankings[0].metric
    wanted = [table.ranks.leader] if table.ranks else []
    scores = [f"val/{metric}", f"test/{metric}"]
    is_tied = len({tuple(map(row.spread, scores)) for row in table.rows}) == 1
    wanted += [f"all {tables.MEAN_RANK}", *["updates"] * is_tied, *scores]
    numeric = [n for n in range(len(header)) if any(line[n].number is not None for line in body)]
    deciding = next((n for name in wanted for n in numeric if headings[n] == name), None)
    if deciding is None:
        return [header, *body], None
    for line in (header, *body):
        line.insert(numeric[0], line.pop(deciding))
    return [header, *body], numeric[0]


def captions(files: Collection[str]) -> dict[str, str]:
    """Returns the caption of each picture among the files. A plugin's figures come after ours."""
    ours = {name: caption for name, caption in charts.captions().items() if name in files}
    others = [name for name in sorted(files) if re.fullmatch(r"\w+\.png", name)]
    return ours | {name: name.removesuffix(".png") for name in others if name not in ours}


def _pieces(cell: str) -> list[str]:
    """Divides the text of a cell where a narrow screen may break its line.

    >>> _pieces("val/balanced_accuracy"), _pieces("KNeighborsClassifier")
    (['val/', 'balanced_', 'accuracy'], ['KNeighbors', 'Classifier'])
    """
    return re.split(layout.INSIDE_NAMES, printable(cell))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _day(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d}"
