"""How a run, a sweep and a figure show themselves in a notebook. All text in them is escaped."""

import base64
import html
import io
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from pipeline.reports import charts
from pipeline.reports.text import tables
from pipeline.reports.text.run_summary import RunSummary, Status
from pipeline.reports.text.sweep_summary import SweepSummary
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEFT = 'style="text-align: left; vertical-align: top; padding: 2px 8px"'


def of_run(summary: RunSummary, files: Mapping[str, bytes]) -> str:
    """Returns the HTML of a run's summary, and of the pictures among its files."""
    rows = (
        f"<tr><th {LEFT}>{_text(heading)}</th><td {LEFT}>{'<br>'.join(map(_text, lines))}</td></tr>"
        for heading, lines in summary.sections.items()
    )
    return _whole(summary.run, summary.status, f"<table>{''.join(rows)}</table>", files, 460)


def of_sweep(summary: SweepSummary, files: Mapping[str, bytes]) -> str:
    """Returns the HTML of a sweep's verdicts and table, and of the pictures among its files."""
    grid = tables.grid(summary.table, short=True) if summary.table.rows else []
    rows = []
    for number, line in enumerate(grid):
        tags = ["th" if cell.is_best or not number else "td" for cell in line]
        cells = (f"<{t} {LEFT}>{_text(c.text)}</{t}>" for t, c in zip(tags, line, strict=True))
        rows.append(f"<tr>{''.join(cells)}</tr>")
    body = (
        _paragraphs([*summary.verdicts, *summary.test_scores])
        + f'<div style="max-height: 30em; overflow: auto"><table>{"".join(rows)}</table></div>'
        + _paragraphs([*summary.notes, *summary.searches, *summary.failures])
    )
    return _whole(summary.runs[0], summary.statuses[0], body, files, 560)


def _whole(
    run: StoredRun, status: Status, body: str, files: Mapping[str, bytes], width: int
) -> str:
    title = f"{'Sweep' if run.is_sweep else 'Run'} {run.id[:8]}: {run.name}"
    warnings = [status.origin, status.rerun_verdict, *status.rerun_details, status.problem]
    captions = charts.captions()
    names = dict.fromkeys(name for name in (*captions, *files) if name in files)
    pictures = (
        f'<img alt="{_text(captions.get(name, name))}" title="{_text(name.removesuffix(".png"))}" '
        f'style="display: inline; width: {width}px; max-width: 100%; margin: 0" '
        f'src="data:image/png;base64,{base64.b64encode(files[name]).decode()}">'
        for name in names
        if name.endswith(".png")
    )
    # These classes keep MathJax from reading the text between two dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(title)}</b></p>'
        f"{_paragraphs(warnings)}{body}<div>{' '.join(pictures)}</div></div>"
    )


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{_text(line)}</p>" for line in lines if line)


def _text(text: str) -> str:
    return html.escape(printable(text))


def with_png_repr(figure: "Figure") -> "Figure":
    """Makes Jupyter draw the figure, which it would otherwise do only after a use of `pyplot`."""
    vars(figure)["_repr_png_"] = partial(_as_png, figure)
    return figure


def _as_png(figure: "Figure") -> bytes:
    with io.BytesIO() as file:
        figure.savefig(file, format="png")
        return file.getvalue()
