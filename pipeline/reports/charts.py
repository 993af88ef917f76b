"""Plots of a sweep: accuracy against what was swept, and the learning curves."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter

from pipeline.plots.results import accuracy_floor
from pipeline.plots.sheet import COLOURS, Sheet, colour, dots, legend, marker, words
from pipeline.reports.comparison import Row, Table

MAX_NAMED = 50  # configs along an axis
SPREAD = "The mean over seeds, and one standard deviation to each side"


def accuracy(table: Table) -> bytes:
    """Along a swept number if there is one that makes a few lines, and else config by config."""
    for key in sorted(table.keys, key=lambda key: -len(_numbers(table, key))):
        lines = defaultdict(list)
        for row in table.rows:
            lines[table.label(row, [other for other in table.keys if other != key])].append(row)
        if _numbers(table, key) and len(lines) <= min(len(COLOURS), len(table.rows) / 2):
            return _along(table, key, lines)
    counts = [len(_numbers(table, key)) for key in table.keys]
    if counts[1:] and all(counts) and max(counts) == len(table.rows):
        return _scattered(table)
    return _by_config(table)


def _numbers(table: Table, key: str) -> set[float]:
    try:
        return {float(row.settings[key]) for row in table.rows} if key != "dataset.seed" else set()
    except (KeyError, ValueError):
        return set()


def _parts(table: Table) -> list[str]:
    return [metric for metric in ("val/accuracy", "test/accuracy") if table.has(metric)]


def _spreads(rows: Sequence[Row], metric: str) -> tuple[list[float], list[float]]:
    spreads = [row.spread(metric) for row in rows]
    return [row.mean(metric) for row in rows], [(s.std if s else 0) or 0 for s in spreads]


def _caption(table: Table) -> str:
    return SPREAD if any(row.runs[1:] for row in table.rows) else "One run for each config"


def _number_axis(ax: Axes, table: Table, key: str) -> None:
    values = sorted(_numbers(table, key))
    is_grid = len(values) <= 8 and all(value == float(f"{value:.3g}") for value in values)
    if values[0] > 0 and values[-1] >= (10 if is_grid else 300) * values[0]:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xticks([], minor=True)
    if is_grid:
        ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.set_xlabel(key)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#EEEEEE")


def _panels(sheet: Sheet, count: int, right: float) -> list[Axes]:
    box = {"left": 0.1, "right": right, "bottom": 0.12, "top": 0.8, "wspace": 0.12}
    return list(sheet.figure.subplots(1, count, sharey=True, squeeze=False, gridspec_kw=box)[0])


def _along(table: Table, key: str, lines: Mapping[str, list[Row]]) -> bytes:
    sheet = Sheet(f"Accuracy against {key}")
    panels = _panels(sheet, len(_parts(table)), 0.72 if len(lines) > 1 else 0.95)
    for ax, metric in zip(panels, _parts(table), strict=True):
        for k, rows in enumerate(lines.values()):
            rows = sorted(rows, key=lambda row: float(row.settings[key]))
            x = [float(row.settings[key]) for row in rows]
            ax.errorbar(x, *_spreads(rows, metric), color=colour(k), marker=marker(k), capsize=4)
        _number_axis(ax, table, key)
        ax.set_title(metric, size=12)
    panels[0].set_ylabel("accuracy")
    if len(lines) > 1:
        legend(panels[-1], [(words(name, 26), dots(k)) for k, name in enumerate(lines)])
    return sheet.png(_caption(table))


def _scattered(table: Table) -> bytes:
    """For a search, where every trial differs in every number."""
    sheet, keys = Sheet("Accuracy against what was searched"), table.keys[:3]
    panels = _panels(sheet, len(keys), 0.8)
    for ax, key in zip(panels, keys, strict=True):
        x = [float(row.settings[key]) for row in table.rows]
        for k, metric in enumerate(_parts(table)):
            ax.plot(x, _spreads(table.rows, metric)[0], **dots(k), markersize=7)
        _number_axis(ax, table, key)
    panels[0].set_ylabel("accuracy")
    legend(panels[-1], [(metric, dots(k)) for k, metric in enumerate(_parts(table))])
    return sheet.png(_caption(table))


def _by_config(table: Table) -> bytes:
    rows, sheet = table.rows, Sheet("Accuracy of each config")
    metrics, places = ["train/accuracy", *_parts(table)], np.arange(len(rows))
    room = 70 // len(rows)  # characters for each name
    names = [words(table.label(row), 60) for row in rows[: MAX_NAMED + 1]]
    upright = max(len(word) for name in names for word in name.split()) > room
    names = [words(name, 30) if upright else textwrap.fill(name, room) for name in names]
    depth = max(0.012 * len(name) if upright else 0.032 * name.count("\n") for name in names)
    below = 0.12 + depth * (len(rows) <= MAX_NAMED)
    ax = sheet.axes((0.1, below, 0.69, 0.83 - below))
    for k, metric in enumerate(metrics):
        x = places + 0.16 * (k - (len(metrics) - 1) / 2)
        ax.errorbar(x, *_spreads(rows, metric), **dots(k), markersize=9 if len(rows) < 15 else 5)
    if len(rows) <= MAX_NAMED:
        ax.set_xticks(places, names, rotation=90 * upright, size=9 if upright else 11)
    swept = words(", ".join(table.keys), 80) if len(rows) <= MAX_NAMED else "row of the table"
    ax.set(xlabel=swept or "config", ylabel="accuracy", xlim=(-0.6, len(rows) - 0.4))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#EEEEEE")
    legend(ax, [(metric, dots(k)) for k, metric in enumerate(metrics)])
    return sheet.png(_caption(table))


def with_curves(table: Table) -> list[Row]:
    """As many rows as there are colours, from all over the table."""
    count = min(len(table.rows), len(COLOURS))
    return [table.rows[round(at)] for at in np.linspace(0, len(table.rows) - 1, count)]


def curves(table: Table, histories: Mapping[Row, list[list[tuple[int, float]]]]) -> bytes:
    sheet = Sheet("Learning curves")
    ax = sheet.axes((0.1, 0.12, 0.55, 0.71))
    ends = [max(seed[-1][0] for seed in seeds) for seeds in histories.values()]
    is_log = max(ends) >= 10 * min(ends) > 0  # or the short runs would be squeezed out of sight
    entries, lowest = [], 1.0
    for k, (row, seeds) in enumerate(histories.items()):
        steps = np.unique([step for seed in seeds for step, _ in seed if step or not is_log])
        # A seed that stopped early keeps its last accuracy.
        heights = np.array([np.interp(steps, *np.transpose(seed)) for seed in seeds])
        mean, std = heights.mean(axis=0), heights.std(axis=0, ddof=int(len(seeds) > 1))
        look: dict[str, Any] = {"color": colour(k), "marker": marker(k), "markersize": 6}
        ax.plot(steps, mean, **look, markevery=[len(steps) - 1])
        ax.fill_between(
            steps, mean - std, np.minimum(mean + std, 1), color=colour(k), alpha=0.18, lw=0
        )
        entries.append((textwrap.fill(words(table.label(row), 60), 32), look))
        lowest = min(lowest, mean[1:].min(initial=mean[-1]))
    if is_log:
        ax.set_xscale("log")
        ax.set_xticks([], minor=True)
    floor = accuracy_floor(lowest)
    ax.set(xlabel="examples seen", ylabel="training accuracy", ylim=(floor, 1 + 0.02 * (1 - floor)))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#EEEEEE")
    legend(ax, entries)
    some = f"; {len(histories)} of the {len(table.rows):,} configs" * (
        len(histories) < len(table.rows)
    )
    return sheet.png(_caption(table) + some)
