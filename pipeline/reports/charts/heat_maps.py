"""The heat maps of a sweep: over two swept numbers, and over pairs of digits."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter

from pipeline.datasets.sources.mnist import class_name
from pipeline.model import Array
from pipeline.plots.canvas import Canvas, Drawing
from pipeline.plots.scores import percent, percent_tick
from pipeline.plots.style import is_narrow, label_text, set_log_ticks
from pipeline.reports.charts import SweepResults, panels
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.runtime.memo import Memo

MIN_PAIRS = 6  # a sweep over fewer pairs of digits gets no map of them
MAX_VALUES = 16  # the most values of a swept number that an axis shows
MARGIN = "data/max_margin"


class NumberGrid(NamedTuple):
    """A sweep over two numbers. It has a map for each combination of the other keys' values."""

    values: dict[str, list[float]]  # by key: first the key of the y axis, then that of the x axis
    maps: dict[str, list[Row]]  # by title


def _number_grid(table: Comparison) -> NumberGrid | None:
    """Returns None unless the rows fill more than half of the grid, which a search's do not."""
    values = {key: panels.numbers(table.rows, key) for key in table.keys}
    keys = [key for key in table.keys if 1 < len(values[key]) <= MAX_VALUES][:2]
    if len(keys) < 2:
        return None
    others = [key for key in table.keys if key not in keys]
    maps = defaultdict(list)
    for row in table.rows:
        maps[labels.label(row.settings, others)].append(row)
    cells = len(maps) * len(values[keys[0]]) * len(values[keys[1]])
    if 2 * len(table.rows) <= cells or len(maps) > panels.MAX_PANELS:
        return None
    return NumberGrid({key: values[key] for key in keys}, maps)


def has_two_numbers(sweep: SweepResults) -> bool:
    return _number_grid(sweep.table) is not None


def two_numbers(sweep: SweepResults, memo: Memo) -> Drawing:
    found = _number_grid(sweep.table)
    assert found
    (y_key, ys), (x_key, xs) = found.values.items()
    canvas = Canvas(f"Scores over {label_text(y_key, 30)} and {label_text(x_key, 30)}")
    axes = panels.add_panels(canvas, list(found.maps), is_wide=True)
    for ax, rows in zip(axes, found.maps.values(), strict=True):
        name, grid = panels.score_names(sweep.table, rows)[0], np.full((len(ys), len(xs)), np.nan)
        for row in rows:
            if panels.is_held_out(row, name):
                cell = ys.index(panels.number(row, y_key)), xs.index(panels.number(row, x_key))
                grid[cell] = row.mean(name)
        norm = Normalize()
        image = ax.imshow(grid, colormaps["cividis"], norm, aspect="auto", origin="lower")
        if len(xs) * (3 if is_narrow() else min(len(axes), 4)) <= MAX_VALUES:  # numbers fit in
            for (y, x), value in np.ndenumerate(grid):
                if np.isfinite(value):
                    text = percent(value) if panels.is_rate(name) else f"{value:.3g}"
                    colour = _text_colour(norm, value)
                    ax.text(x, y, text, ha="center", va="center", size=11, color=colour)
        ax.set_xticks(range(len(xs)), [f"{value:g}" for value in xs])
        ax.set_yticks(range(len(ys)), [f"{value:g}" for value in ys])
        ax.set(xlabel=label_text(x_key, 30), ylabel=label_text(y_key, 30))
        ax.grid(False)
        canvas.figure.colorbar(
            image, ax=ax, label=name, format=FuncFormatter(panels.score_format(name))
        )
    return Drawing(canvas, "The mean over the runs of each config")


def _text_colour(norm: Normalize, value: float) -> str:
    return "white" if np.isfinite(value) and norm(value) < 0.55 else "black"


def has_pairs(sweep: SweepResults) -> bool:
    table = sweep.table
    are_digits = all(row.settings.get("dataset.name") == "mnist_pair" for row in table.rows)
    return are_digits and table.keys == ["dataset.pair"] and len(table.rows) >= MIN_PAIRS


def has_margins(sweep: SweepResults) -> bool:
    return has_pairs(sweep) and bool(np.isfinite(_by_pair(sweep.table, MARGIN)).any())


def pair_accuracies(sweep: SweepResults, memo: Memo) -> Drawing:
    return _pair_map(sweep.table, "Test accuracy of each pair", "test/accuracy")


def pair_margins(sweep: SweepResults, memo: Memo) -> Drawing:
    return _pair_map(sweep.table, "The widest margin of each pair", MARGIN)


def _by_pair(table: Comparison, metric: str) -> Array:
    """Returns a 10 × 10 grid of means. If only 2v5 was run, it also fills the cell of 5v2."""
    grid = np.full((10, 10), np.nan)
    for direction in (-1, 1):
        for row in table.rows:
            first, second = row.settings["dataset.pair"].split("v")[::direction]
            grid[int(first), int(second)] = row.mean(metric)
    return grid


def _cell_text(value: float, is_margin: bool) -> str:
    """On a narrow page, a cell has room for four characters."""
    if not np.isfinite(value):
        return ""
    if is_margin:
        return f"{value:.2g}".removeprefix("0" if is_narrow() else "")
    return percent(value).removesuffix("%")[:4].rstrip(".") if is_narrow() else percent(value, 2)


def _pair_map(table: Comparison, title: str, metric: str) -> Drawing:
    grid, inseparable = _by_pair(table, metric), _by_pair(table, "data/separable") == 0
    is_margin, canvas = metric == MARGIN, Canvas(title)
    norm = LogNorm() if is_margin else Normalize()
    ax = canvas.axes((0.14, 0.11, 0.7, 0.73))
    image = ax.imshow(grid, colormaps["cividis"], norm, aspect="auto")
    for (y, x), value in np.ndenumerate(grid):
        text, weight = _cell_text(value, is_margin), "normal"
        if inseparable[y, x]:
            text, weight = (text + ("\n×" if is_narrow() else " ×")).strip(), "bold"
        colour = _text_colour(norm, value)
        ax.text(x, y, text, ha="center", va="center", size=11, color=colour, weight=weight)
    names = [class_name(table.rows[0].settings["dataset.source"], digit) for digit in range(10)]
    ax.set_xticks(range(10), names, size=9 if len(names[0]) > 1 else 12)
    ax.set_yticks(range(10), names)
    ax.set(xlabel="the other class", ylabel="one class", frame_on=False)
    bar = canvas.figure.colorbar(
        image,
        cax=canvas.axes((0.86, 0.11, 0.02, 0.73)),
        label="margin" if is_margin else "test accuracy",
        format="{x:g}" if is_margin else FuncFormatter(percent_tick),
    )
    if is_margin:
        set_log_ticks(bar.ax.yaxis, *bar.ax.get_ylim())
    if inseparable.any():
        return Drawing(canvas, "× marks a pair whose training images can't be separated")
    return Drawing(canvas, f"{len(table.rows)} pairs")
