"""A sweep's scores against what was swept."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pipeline.model import Array
from pipeline.plots.sheet import COLOURS, Sheet, colour, dots, legend, marker, words
from pipeline.reports.charts import panels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row

MAX_NAMED = 50  # configs along an axis
CAPTION = "The mean, and its 95% interval"
PARTS = ("val", "test", "train")  # each keeps its colour


def scores(table: Comparison) -> bytes:
    """Along a swept number if there is one that makes a few lines, and else config by config."""
    datasets = panels.by_dataset(table)
    for key in sorted(table.keys, key=lambda key: -len(panels.numbers(table.rows, key))):
        names = {_line(table, rows, row, key) for rows in datasets.values() for row in rows}
        longest = max(map(len, datasets.values()))
        if panels.numbers(table.rows, key)[1:] and len(names) <= min(len(COLOURS), longest / 2):
            return _along(table, key, sorted(names))
    counts = [len(panels.numbers(table.rows, key)) for key in table.keys]
    if counts[1:] and all(counts) and max(counts) == len(table.rows):
        return _scattered(table)
    return _by_config(table)


def _line(table: Comparison, rows: Sequence[Row], row: Row, key: str) -> str:
    return table.label(row, [other for other in panels.keys_within(table, rows) if other != key])


def _points(table: Comparison, rows: Sequence[Row], name: str) -> tuple[Array, Array]:
    """The means, and how far their intervals reach down and up."""
    means = np.array([row.mean(name) if panels.is_held_out(row, name) else np.nan for row in rows])
    ends = np.array([table.interval(row, name) or (np.nan, np.nan) for row in rows])
    return means, np.abs(ends.T - means)


def _number_axis(ax: Axes, values: Sequence[float], key: str) -> None:
    is_grid = len(values) <= 8 and all(value == float(f"{value:.3g}") for value in values)
    if values[0] > 0 and values[-1] >= (10 if is_grid else 300) * values[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xticks([], minor=True)
    if is_grid:
        ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.set_xlabel(words(key, 40))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _along(table: Comparison, key: str, names: list[str]) -> bytes:
    """One dataset gets a panel for validation and one for the test. Several get the first."""
    sheet, datasets = Sheet(f"Scores against {words(key, 40)}"), panels.by_dataset(table)
    if len(datasets) == 1:
        shown = [("", table.rows, name) for name in panels.scores_of(table, table.rows)]
    else:
        shown = [
            (title, rows, panels.scores_of(table, rows)[0]) for title, rows in datasets.items()
        ]
    axes = panels.grid(sheet, [title for title, _, _ in shown], share_y=len(datasets) == 1)
    for ax, (_, rows, name) in zip(axes, shown, strict=True):
        lines = defaultdict(list)
        for row in sorted(rows, key=lambda row: panels.number(row, key)):
            lines[names.index(_line(table, rows, row, key))].append(row)
        for k, line in lines.items():
            x = [panels.number(row, key) for row in line]
            ax.errorbar(
                x, *_points(table, line, name), color=colour(k), marker=marker(k), capsize=3
            )
        _number_axis(ax, panels.numbers(rows, key), key)
        ax.set_ylabel(name)
    if len(names) > 1:
        entries = [(textwrap.fill(words(name, 60), 26), dots(k)) for k, name in enumerate(names)]
        legend(panels.top_right(axes), entries)
    return sheet.png(CAPTION + panels.left_out(table))


def _scattered(table: Comparison) -> bytes:
    """For a search, where every trial differs in every number."""
    sheet, keys = Sheet("Scores against what was searched"), table.keys[:3]
    axes, names = panels.grid(sheet, [""] * len(keys), True), panels.scores_of(table, table.rows)
    for ax, key in zip(axes, keys, strict=True):
        x = [panels.number(row, key) for row in table.rows]
        for name in names:
            ax.plot(x, [row.mean(name) for row in table.rows], **_look(name), markersize=7)
        _number_axis(ax, panels.numbers(table.rows, key), key)
    axes[0].set_ylabel(names[0].partition("/")[2])
    legend(axes[-1], [(name, _look(name)) for name in names])
    return sheet.png("One point for each trial")


def _look(name: str) -> dict[str, Any]:
    return dots(PARTS.index(name.partition("/")[0]))


def _by_config(table: Comparison) -> bytes:
    """The configs stand one below the other, so that their names can be read."""
    sheet, datasets = Sheet("The score of each config"), panels.by_dataset(table)
    named = {row: panels.name(table, rows, row) for rows in datasets.values() for row in rows}
    names = list(dict.fromkeys(named.values()))
    axes = panels.grid(sheet, list(datasets), share_y=True)
    parts: dict[str, str] = {}
    for ax, rows in zip(axes, datasets.values(), strict=True):
        places = np.array([names.index(named[row]) for row in rows])
        shown = panels.scores_of(table, rows)
        if any(row.tested_on_training for row in rows):
            shown = list(dict.fromkeys([*shown, "train/accuracy"]))
        for k, name in enumerate(shown):
            means, reach = _points(table, rows, name)
            y = places + 0.2 * (k - (len(shown) - 1) / 2)
            ax.errorbar(means, y, xerr=reach, **_look(name), markersize=8 if len(names) < 15 else 4)
            parts[name.partition("/")[0]] = name
        ax.set_xlabel(shown[0].partition("/")[2].replace("_", " "))
        ax.xaxis.set_major_locator(MaxNLocator(8 if len(axes) == 1 else 4, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if len(names) <= MAX_NAMED:
        axes[0].set_yticks(range(len(names)), [words(name, 50) for name in names])
        for ax in axes:
            ax.tick_params(axis="y", labelsize=min(11, 300 / len(names) / (1 + len(axes) // 4)))
    else:
        axes[0].set_ylabel("row of the table")
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    said = {"val": "validation", "test": "test", "train": "training"}
    legend(panels.top_right(axes), [(said[part], _look(name)) for part, name in parts.items()])
    return sheet.png(CAPTION + panels.left_out(table))
