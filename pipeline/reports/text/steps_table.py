"""The table that students work out by hand: x, t, z and the new w, for each example seen."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.model import Array
from pipeline.reports.text.latex_text import definitions, for_latex
from pipeline.reports.text.tables import markdown_table
from pipeline.runtime.decimals import SHOWN_DIGITS, written
from pipeline.runtime.text import for_markdown, shortened

COLUMNS = ["step", "row", "x", "t", "z", "update", "w"]  # of CSV, JSON and the data frame
MAX_FEATURES = 8  # with more, a table for people leaves out x and w
LATEX_ROWS = 40  # a tabular can't cross the end of a page, so each holds at most this many
# The width of a digit at each size, and of the text in LaTeX's article class, in points.
LATEX_SIZES, LATEX_WIDTH = {"small": 4.7, "footnotesize": 4.3, "scriptsize": 4.0, "tiny": 3.4}, 345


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

    def plain(self) -> list[dict[str, Any]]:
        """Returns the lines for programs, with `x` and `w` as lists."""
        columns = [getattr(self, name).tolist() for name in COLUMNS]
        return [dict(zip(COLUMNS, line, strict=True)) for line in zip(*columns, strict=True)]


def as_json(table: StepsTable) -> str:
    return "[" + ",\n ".join(map(json.dumps, table.plain())) + "]\n"


def as_csv(table: StepsTable) -> str:
    """Every cell is written as in JSON, so `x` and `w` are lists in quotes."""
    lines = [",".join(COLUMNS)]
    for line in table.plain():
        cells = (f'"{v}"' if isinstance(v, list) else json.dumps(v) for v in line.values())
        lines.append(",".join(cells))
    return "\n".join(lines) + "\n"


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
    """Returns LaTeX that needs no package, in the largest size at which it fits the page."""
    cells, notes = _for_people(table)
    digits = sum(max(map(len, column)) + 1.5 for column in zip(*cells, strict=True))
    size = next((s for s, digit in LATEX_SIZES.items() if digits * digit <= LATEX_WIDTH), "tiny")
    header, *body = (" & ".join(map(_latex_cell, line)) + r" \\" for line in cells)
    lines = [rf"\begin{{center}}\{size}\setlength{{\tabcolsep}}{{0.3em}}"]
    for first in range(0, len(body), LATEX_ROWS):
        lines += [rf"\begin{{tabular}}{{{'r' * len(cells[0])}}}", r"\hline", header, r"\hline"]
        lines += [*body[first : first + LATEX_ROWS], r"\hline", r"\end{tabular}\par\medskip"]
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
    else:
        legend = f"x and w are left out, as there are {len(table.names):,} features. "
        legend += "The formats csv and json have them."
    for n, (t, z) in enumerate(zip(table.t, numbers(table.z, True), strict=True)):
        place = [str(column[n]) for column in (table.step, table.position, table.row)]
        outcome = [f"{t:+}", z, "yes" if table.update[n] else "no"]
        cells.append([*place, *numbers(table.x[n]), *outcome, *numbers(table.w[n])])
    rounding = [f"Long numbers are shown to {SHOWN_DIGITS} digits."] * is_rounded
    return cells, [" ".join([legend, *rounding]), *table.notes]
