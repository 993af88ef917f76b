"""The table that students work out by hand: x, t, z and the new w, for each example seen."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pipeline.model import Array
from pipeline.reports.text import latex, layout
from pipeline.reports.text.latex_text import definitions, for_latex, width_of
from pipeline.reports.text.tables import markdown_table
from pipeline.runtime.decimals import SHOWN_DIGITS, written
from pipeline.runtime.text import for_markdown, shortened

COLUMNS = ["step", "row", "x", "t", "z", "update", "w"]  # of CSV, JSON and the data frame
MAX_FEATURES = 8  # with more, a table for people leaves out x and w
LATEX_ROWS = 48  # on one page. A tabular can't go on to the next, so a long table has several


@dataclass(frozen=True, eq=False)
class StepsTable:
    """Each array has one entry for each line of the table."""

    counter: str  # what `position` counts: "pass" or "iteration"
    names: Sequence[str]  # of the features
    start: Array  # the weights before the first step
    step: Array  # the number of examples seen, with this one
    position: Array
    row: Array  # the example's place in the data, from 1
    x: Array  # without the constant input
    t: Array
    z: Array  # the score before the step
    update: Array
    w: Array  # the weights after the step, with the bias last
    notes: list[str]
    warnings: list[str]  # those of the notes that say why a calculation by hand would differ

    def plain(self) -> Iterator[dict[str, Any]]:
        """Yields the lines for programs one at a time, as lists of `x` and `w` take much memory."""
        for line in zip(*(getattr(self, name) for name in COLUMNS), strict=True):
            yield {name: cell.tolist() for name, cell in zip(COLUMNS, line, strict=True)}


def as_json(table: StepsTable) -> str:
    return "[" + ",\n ".join(map(json.dumps, table.plain())) + "]\n"


def as_csv(table: StepsTable) -> str:
    """Every cell is written as in JSON, so `x` and `w` are lists in quotes."""
    lines = [",".join(COLUMNS)]
    for line in table.plain():
        cells = (f'"{v}"' if isinstance(v, list) else json.dumps(v) for v in line.values())
        lines.append(",".join(cells))
    return "\n".join([*lines, ""])


def as_text(table: StepsTable) -> str:
    """The columns are padded here, as the terminal's tables are slow and would fold numbers."""
    cells, notes = _for_people(table)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.rjust, line, widths)) for line in cells]
    return "\n".join([*lines, "", *notes]) + "\n"


def as_markdown(table: StepsTable) -> str:
    cells, notes = _for_people(table)
    return "\n\n".join([markdown_table(cells), *map(for_markdown, notes)]) + "\n"


def as_latex(table: StepsTable) -> str:
    """Returns LaTeX that needs no package. If it is too wide, the weights get their own table."""
    cells, notes = _for_people(table)

    def blocks(columns: Sequence[int]) -> list[layout.Grid]:
        grid = [[layout.Cell(line[column]) for column in columns] for line in cells]
        return layout.fitted([grid], latex.TEXT_WIDTH - latex.GAP, 1, _latex_width, latex.GAP)

    columns, first_weight = range(len(cells[0])), cells[0].index("update") + 1
    if len(found := blocks(columns)) > 1:
        found = blocks(columns[:first_weight]) + blocks([0, *columns[first_weight:]])
    lines = [rf"\begin{{center}}\footnotesize\setlength{{\tabcolsep}}{{{latex.GAP / 2}pt}}"]
    rows = LATEX_ROWS // len(found)
    for first, block in product(range(1, len(cells), rows), found):
        part = [block[0], *block[first : first + rows]]
        header, *body = (" & ".join(_latex_cell(c.text) for c in line) + r" \\" for line in part)
        lines += [rf"\begin{{tabular}}{{{'r' * len(block[0])}}}", r"\hline", header, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}\par\medskip"]
    text = [rf"{for_latex(note)}\par" for note in notes]
    text[:0] = definitions("".join(text))
    return "\n".join([*lines, r"\end{center}", r"\begin{flushleft}", *text, "\\end{flushleft}\n"])


FORMATS = {
    "table": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
    "json": as_json,
}


def _latex_width(text: str) -> float:
    return width_of(text.replace("-", "+"))  # a minus sign is as wide as a plus


def _latex_cell(text: str) -> str:
    r"""Sets symbols and numbers as mathematics. No cell holds a user's text.

    >>> print(*map(_latex_cell, ["w2", "-1.5e-07", "yes"]))
    $w_2$ $-1.5{\cdot}10^{-7}$ yes
    """
    if not re.fullmatch(r"[xw]\d|[tz]|[-+\d][-+.\de]*", text):
        return text
    text = re.sub(r"e([-+]\d+)", lambda power: rf"{{\cdot}}10^{{{int(power[1])}}}", text)
    return "$" + re.sub(r"([xw])(\d)", r"\1_\2", text) + "$"


def _for_people(table: StepsTable) -> tuple[list[list[str]], list[str]]:
    """Returns the cells, with a header and a line for the starting weights, and the notes."""
    is_narrow, is_rounded = len(table.names) <= MAX_FEATURES, False

    def numbers(values: Array, is_shown: bool = is_narrow) -> list[str]:
        nonlocal is_rounded
        texts = list(map(written, values.tolist())) if is_shown else []
        is_rounded |= any(float(text) != value for text, value in zip(texts, values, strict=False))
        return texts

    inputs = [f"x{j + 1}" for j in range(len(table.names))] if is_narrow else []
    weights = [*(name.replace("x", "w") for name in inputs), "bias"] if is_narrow else []
    cells = [["step", table.counter, "row", *inputs, "t", "z", "update", *weights]]
    if is_narrow:
        cells.append(["start", *[""] * (len(inputs) + 5), *numbers(table.start)])
        pairs = zip(inputs, table.names, strict=True)
        legend = ", ".join(f"{symbol} is {shortened(name)}" for symbol, name in pairs) + "."
        legend = "" if inputs == list(table.names) else legend
    else:
        legend = f"x and w are left out, as there are {len(table.names):,} features. "
        legend += "The formats csv and json have them."
    for n, (t, z) in enumerate(zip(table.t, numbers(table.z, True), strict=True)):
        place = [str(column[n]) for column in (table.step, table.position, table.row)]
        outcome = [f"{t:+}", z, "yes" if table.update[n] else "no"]
        cells.append([*place, *numbers(table.x[n]), *outcome, *numbers(table.w[n])])
    rounding = [f"Long numbers are shown to {SHOWN_DIGITS} digits."] * is_rounded
    return cells, list(filter(None, [legend, *rounding, *table.notes]))
