"""Fits a table into a width: by putting parts of cells on new lines, or by dividing its columns."""

import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

BETWEEN_WORDS = r"(?<!\bn)(?<!=) "  # but not within `n = 5`
INSIDE_NAMES = r"(?<=\w[_/])|(?<=[a-z])(?=[A-Z][a-z])"  # as in val/|f1 and Gaussian|Process
BEFORE_SPREAD = r" (?=±|\(n = )"


class Cell(NamedTuple):
    text: str
    is_best: bool = False  # whether the cell holds the deciding score of a clear winner
    number: float | None = None  # the value to sort by


Grid = list[list[Cell]]  # the first line is the header


def wrapped(grid: Grid, header: str, body: str = "") -> Grid:
    """Returns the grid with a new line for each match of the header's pattern, or the body's."""
    return [
        [cell._replace(text=re.sub(pattern, "\n", cell.text)) if pattern else cell for cell in line]
        for line, pattern in zip(grid, [header, *[body] * len(grid)], strict=False)
    ]


def fitted(
    forms: Sequence[Grid], width: float, names: int, measure: Callable[[str], float], gap: float
) -> list[Grid]:
    """Returns the first form of a table that fits, or else the shortest, in blocks of columns.

    Each block repeats the first `names` columns, as far as they leave room for another.
    """
    divided = [_blocks(grid, width + gap, names, measure, gap) for grid in forms]
    whole = (blocks for blocks in divided if len(blocks) == 1)
    return next(whole, None) or min(divided, key=lambda blocks: sum(map(height, chain(*blocks))))


def height(line: Sequence[Cell]) -> int:
    return max(cell.text.count("\n") for cell in line) + 1


def _blocks(
    grid: Grid, width: float, names: int, measure: Callable[[str], float], gap: float
) -> list[Grid]:
    widths = [
        gap + max(measure(text) for cell in column for text in cell.text.split("\n"))
        for column in zip(*grid, strict=True)
    ]
    while names and sum(widths[:names]) + max(widths[names:], default=0) > width:
        names -= 1
    blocks = [list(range(names))]
    for column in range(names, len(widths)):
        if blocks[-1][names:] and sum(widths[n] for n in (*blocks[-1], column)) > width:
            blocks.append(list(range(names)))
        blocks[-1].append(column)
    return [[[line[n] for n in block] for line in grid] for block in blocks]
