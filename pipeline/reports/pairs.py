"""A sweep over pairs of digits, as 10 × 10 maps."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import PercentFormatter

from pipeline.datasets.mnist import class_name
from pipeline.model import Array
from pipeline.plots.sheet import Sheet
from pipeline.reports.comparison import Row, Table

MIN_PAIRS = 6


def maps(table: Table) -> dict[str, bytes]:
    digits = all(row.settings.get("dataset.name") == "mnist_pair" for row in table.rows)
    if not digits or table.keys != ["dataset.pair"] or len(table.rows) < MIN_PAIRS:
        return {}
    accuracy, margin = _grid(table, "test/accuracy"), _grid(table, "data/max_margin")
    title = "Test accuracy of each pair"
    found = {"pairs_accuracy.png": _map(table, title, accuracy, Normalize(), "{:.2%}".format)}
    if np.isfinite(margin).any():
        title = "The widest margin of each pair"
        found["pairs_margin.png"] = _map(table, title, margin, LogNorm(), "{:.2g}".format)
    return found


def _cell(row: Row) -> tuple[int, int]:
    positive, negative = row.settings["dataset.pair"].split("v")
    return int(positive), int(negative)


def _grid(table: Table, metric: str) -> Array:
    """A pair that was run one way round also fills the cell of the other."""
    grid = np.full((10, 10), np.nan)
    for turn in (-1, 1):
        for row in table.rows:
            grid[_cell(row)[::turn]] = row.mean(metric)
    return grid


def _map(
    table: Table, title: str, grid: Array, norm: Normalize, text: Callable[[float], str]
) -> bytes:
    sheet, inseparable = Sheet(title), _grid(table, "data/separable") == 0
    ax = sheet.axes((0.14, 0.11, 0.7, 0.73))
    image = ax.imshow(grid, colormaps["cividis"], norm, aspect="auto")
    for (down, across), value in np.ndenumerate(grid):
        known = np.isfinite(value)
        words = (text(value) if known else "") + (" ×" if inseparable[down, across] else "")
        ink = "white" if known and norm(value) < 0.55 else "black"
        weight = "bold" if inseparable[down, across] else "normal"
        ax.text(
            across, down, words.strip(), ha="center", va="center", size=9, color=ink, weight=weight
        )
    names = [class_name(table.rows[0].settings["dataset.source"], digit) for digit in range(10)]
    ax.set_xticks(range(10), names, size=9 if len(names[0]) > 1 else 12)
    ax.set_yticks(range(10), names)
    ax.set(xlabel="the other class", ylabel="one class", frame_on=False)
    is_margin = isinstance(norm, LogNorm)
    sheet.figure.colorbar(
        image,
        cax=sheet.axes((0.86, 0.11, 0.02, 0.73)),
        label="margin" if is_margin else "test accuracy",
        format="{x:g}" if is_margin else PercentFormatter(1),
    )
    marks = "× marks a pair whose training images can't be separated"
    return sheet.png(marks if inseparable.any() else f"{len(table.rows)} pairs")
