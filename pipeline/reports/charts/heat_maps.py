"""Heat maps of a sweep: over two swept numbers, and over pairs of digits."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import PercentFormatter

from pipeline.datasets.sources.mnist import class_name
from pipeline.model import Array
from pipeline.plots.sheet import Sheet, words
from pipeline.reports.charts import panels
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row

MIN_PAIRS = 6
MAX_STEPS = 16  # of a swept number


def of_two_numbers(table: Comparison) -> dict[str, bytes]:
    """A map for each dataset, and for each value of any other key."""
    values = {key: panels.numbers(table.rows, key) for key in table.keys}
    keys = [key for key in table.keys if 1 < len(values[key]) <= MAX_STEPS][:2]
    if len(keys) < 2:
        return {}
    others = [key for key in table.keys if key not in keys]
    groups = defaultdict(list)
    for row in table.rows:
        groups[labels.label(row.settings, others)].append(row)
    down, across = (values[key] for key in keys)
    is_grid = 2 * len(table.rows) > len(groups) * len(down) * len(across)
    if not is_grid or len(groups) > panels.MAX_PANELS:
        return {}

    sheet = Sheet(f"Scores over {words(keys[0], 30)} and {words(keys[1], 30)}")
    for ax, rows in zip(panels.grid(sheet, list(groups)), groups.values(), strict=True):
        name, grid = panels.scores_of(table, rows)[0], np.full((len(down), len(across)), np.nan)
        for row in rows:
            first, second = (panels.number(row, key) for key in keys)
            if panels.is_held_out(row, name):
                grid[down.index(first), across.index(second)] = row.mean(name)
        norm = Normalize()
        image = ax.imshow(grid, colormaps["cividis"], norm, aspect="auto", origin="lower")
        if len(across) * min(len(groups), 4) <= MAX_STEPS:
            for (y, x), value in np.ndenumerate(grid):
                text = f"{value:.1%}" if np.isfinite(value) else ""
                ax.text(x, y, text, ha="center", va="center", size=10, color=_ink(norm, value))
        ax.set_xticks(range(len(across)), [f"{value:g}" for value in across])
        ax.set_yticks(range(len(down)), [f"{value:g}" for value in down])
        ax.set(xlabel=words(keys[1], 30), ylabel=words(keys[0], 30))
        ax.grid(False)
        sheet.figure.colorbar(image, ax=ax, label=name, format=PercentFormatter(1))
    return {"heat_map.png": sheet.png("The mean over the runs of each config")}


def _ink(norm: Normalize, value: float) -> str:
    return "white" if np.isfinite(value) and norm(value) < 0.55 else "black"


def of_pairs(table: Comparison) -> dict[str, bytes]:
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


def _grid(table: Comparison, metric: str) -> Array:
    """A pair that was run one way round also fills the cell of the other."""
    grid = np.full((10, 10), np.nan)
    for turn in (-1, 1):
        for row in table.rows:
            grid[_cell(row)[::turn]] = row.mean(metric)
    return grid


def _map(
    table: Comparison, title: str, grid: Array, norm: Normalize, text: Callable[[float], str]
) -> bytes:
    sheet, inseparable = Sheet(title), _grid(table, "data/separable") == 0
    ax = sheet.axes((0.14, 0.11, 0.7, 0.73))
    image = ax.imshow(grid, colormaps["cividis"], norm, aspect="auto")
    for (down, across), value in np.ndenumerate(grid):
        said = (text(value) if np.isfinite(value) else "") + (
            " ×" if inseparable[down, across] else ""
        )
        ink = _ink(norm, value)
        weight = "bold" if inseparable[down, across] else "normal"
        ax.text(
            across, down, said.strip(), ha="center", va="center", size=9, color=ink, weight=weight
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
