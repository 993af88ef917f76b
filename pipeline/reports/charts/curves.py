"""The learning curves of a sweep."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from pipeline.plots.results import accuracy_floor
from pipeline.plots.sheet import COLOURS, Sheet, colour, legend, marker, words
from pipeline.reports.charts import panels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row

Histories = list[list[tuple[int, float]]]  # for each run: the examples seen, and the accuracy


def _names(table: Comparison) -> dict[Row, str]:
    """As many configs as there are colours, from all over the table."""
    datasets = panels.by_dataset(table).values()
    named = {row: panels.name(table, rows, row) for rows in datasets for row in rows}
    names = list(dict.fromkeys(named.values()))
    places = np.linspace(0, len(names) - 1, min(len(names), len(COLOURS)))
    kept = {names[round(place)] for place in places}
    return {row: name for row, name in named.items() if name in kept}


def chosen(table: Comparison) -> list[Row]:
    return list(_names(table))


def learning_curves(table: Comparison, histories: Mapping[Row, Histories]) -> bytes:
    sheet, datasets, named = Sheet("Learning curves"), panels.by_dataset(table), _names(table)
    looks = {
        name: {"color": colour(k), "marker": marker(k), "markersize": 6}
        for k, name in enumerate(dict.fromkeys(named.values()))
    }
    axes = panels.grid(sheet, list(datasets))
    for ax, rows in zip(axes, datasets.values(), strict=True):
        _panel(ax, [(histories[row], looks[named[row]]) for row in rows if row in named])
    entries = [(textwrap.fill(words(name, 60), 28), look) for name, look in looks.items()]
    legend(panels.top_right(axes), entries)
    is_pooled = any(row.runs[1:] for row in named)
    caption = "The mean, and one standard deviation to each side" if is_pooled else "One run each"
    if len(named) < len(table.rows):
        caption += f"; {len(named)} of the table's {len(table.rows):,} rows"
    return sheet.png(caption)


def _panel(ax: Axes, lines: Sequence[tuple[Histories, dict[str, Any]]]) -> None:
    ends = [max(run[-1][0] for run in runs) for runs, _ in lines] or [0]
    is_log = max(ends) >= 5 * min(ends) > 0  # or the short runs would be squeezed out of sight
    lowest = 1.0
    for runs, look in lines:
        steps = np.unique([step for run in runs for step, _ in run if step or not is_log])
        # A run that stopped early keeps its last accuracy.
        heights = np.array([np.interp(steps, *np.transpose(run)) for run in runs])
        mean, std = heights.mean(axis=0), heights.std(axis=0, ddof=int(len(runs) > 1))
        ax.plot(steps, mean, **look, markevery=[len(steps) - 1])
        top = np.minimum(mean + std, 1)
        ax.fill_between(steps, mean - std, top, color=look["color"], alpha=0.18, lw=0)
        lowest = min(lowest, mean[1:].min(initial=mean[-1]))
    if is_log:
        ax.set_xscale("log")
        ax.set_xticks([], minor=True)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    floor = accuracy_floor(lowest)
    ax.set(xlabel="examples seen", ylabel="training accuracy", ylim=(floor, 1 + 0.02 * (1 - floor)))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
