"""A sweep's scores against what was swept, and its learning curves."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from pipeline.model import Array
from pipeline.plots.canvas import Canvas, Drawing
from pipeline.plots.scores import AccuracyAxis
from pipeline.plots.style import (
    COLOURS,
    LineStyle,
    colour,
    label_text,
    legend,
    marker,
    point_style,
    set_log_ticks,
)
from pipeline.reports.charts import panels
from pipeline.reports.charts.panels import SweepResults
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.runtime.memo import Memo

MAX_NAMED_CONFIGS = 50  # along an axis
MAX_SEEDS = 30  # in the band of one learning curve
SUBTITLE = "The mean, and its 95% interval"
PARTS = ("val", "test", "train")  # the place of a part in this list decides its colour

Curves = list[list[tuple[int, float]]]  # for each run: pairs of examples seen and accuracy


def scores(sweep: SweepResults, memo: Memo) -> Drawing:
    """Shows the scores against a swept number if that makes a few lines, or else by config."""
    table, datasets = sweep.table, panels.by_dataset(sweep.table)
    for key in sorted(table.keys, key=lambda key: -len(panels.numbers(table.rows, key))):
        names = {_line_name(table, rows, row, key) for rows in datasets.values() for row in rows}
        longest = max(map(len, datasets.values()))
        if panels.numbers(table.rows, key)[1:] and len(names) <= min(len(COLOURS), longest / 2):
            return _against_number(table, key, sorted(names))
    counts = [len(panels.numbers(table.rows, key)) for key in table.keys]
    if counts[1:] and all(counts) and max(counts) == len(table.rows):
        return _by_trial(table)
    return _by_config(table)


def _line_name(table: Comparison, rows: Sequence[Row], row: Row, key: str) -> str:
    return table.label(row, [other for other in panels.varying_keys(table, rows) if other != key])


def _means_and_errors(table: Comparison, rows: Sequence[Row], name: str) -> tuple[Array, Array]:
    """Returns the mean scores, and how far their intervals reach down and up."""
    means = np.array([row.mean(name) if panels.is_held_out(row, name) else np.nan for row in rows])
    ends = np.array([table.interval(row, name) or (np.nan, np.nan) for row in rows])
    return means, np.abs(ends.T - means)


def _suits_log_axis(values: Sequence[float]) -> bool:
    """Returns whether sorted values span a factor of ten, and their logarithms are more even."""
    if values[0] <= 0 or values[-1] < 10 * values[0]:
        return False

    def unevenness(places: Array) -> float:
        shares = (places - places[0]) / (places[-1] - places[0])
        return float(np.abs(shares - np.linspace(0, 1, len(shares))).mean())

    return unevenness(np.log(values)) <= unevenness(np.array(values))


def _set_up_number_axis(ax: Axes, values: Sequence[float], key: str) -> None:
    if _suits_log_axis(values):
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis, *ax.get_xlim())
        ax.xaxis.set_major_formatter("{x:g}")
    if len(values) <= 8 and all(value == float(f"{value:.3g}") for value in values):
        ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.set_xlabel(label_text(key, 40))
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _against_number(table: Comparison, key: str, names: list[str]) -> Drawing:
    """One dataset gets a validation panel and a test panel. Several datasets get one panel each."""
    canvas, datasets = Canvas(f"Scores against {label_text(key, 40)}"), panels.by_dataset(table)
    if len(datasets) == 1:
        shown = [("", table.rows, name) for name in panels.score_names(table, table.rows)]
    else:
        shown = [
            (title, rows, panels.score_names(table, rows)[0]) for title, rows in datasets.items()
        ]
    axes = panels.add_panels(canvas, [title for title, _, _ in shown], share_y=len(datasets) == 1)
    for ax, (_, rows, name) in zip(axes, shown, strict=True):
        lines = defaultdict(list)
        for row in sorted(rows, key=lambda row: panels.number(row, key)):
            lines[names.index(_line_name(table, rows, row, key))].append(row)
        for k, line in lines.items():
            x = [panels.number(row, key) for row in line]
            ax.errorbar(
                x,
                *_means_and_errors(table, line, name),
                color=colour(k),
                marker=marker(k),
                capsize=3,
            )
        _set_up_number_axis(ax, panels.numbers(rows, key), key)
        ax.set_ylabel(name)
    if len(names) > 1:
        entries = [
            (textwrap.fill(label_text(name, 60), 26), point_style(k))
            for k, name in enumerate(names)
        ]
        legend(panels.top_right(axes), entries)
    return Drawing(canvas, SUBTITLE + panels.left_out_note(table))


def _by_trial(table: Comparison) -> Drawing:
    """Shows a point for each trial of a search, in which every trial differs in every number."""
    canvas, keys = Canvas("Scores against what was searched"), table.keys[:3]
    axes, names = (
        panels.add_panels(canvas, [""] * len(keys), True),
        panels.score_names(table, table.rows),
    )
    for ax, key in zip(axes, keys, strict=True):
        x = [panels.number(row, key) for row in table.rows]
        for name in names:
            ax.plot(x, [row.mean(name) for row in table.rows], **_part_style(name), markersize=7)
        _set_up_number_axis(ax, panels.numbers(table.rows, key), key)
    axes[0].set_ylabel(names[0].partition("/")[2])
    legend(axes[-1], [(name, _part_style(name)) for name in names])
    return Drawing(canvas, "One point for each trial")


def _part_style(name: str) -> LineStyle:
    return point_style(PARTS.index(name.partition("/")[0]))


def _by_config(table: Comparison) -> Drawing:
    """Shows the configs one below the other, so that their names can be read."""
    canvas, datasets = Canvas("The score of each config"), panels.by_dataset(table)
    named = {row: panels.row_name(table, rows, row) for rows in datasets.values() for row in rows}
    names = list(dict.fromkeys(named.values()))
    axes = panels.add_panels(canvas, list(datasets), share_y=True)
    parts: dict[str, str] = {}
    for ax, rows in zip(axes, datasets.values(), strict=True):
        places = np.array([names.index(named[row]) for row in rows])
        shown = panels.score_names(table, rows)
        if any(row.tested_on_training for row in rows):
            shown = list(dict.fromkeys([*shown, "train/accuracy"]))
        for k, name in enumerate(shown):
            means, reach = _means_and_errors(table, rows, name)
            y = places + 0.2 * (k - (len(shown) - 1) / 2)
            ax.errorbar(
                means, y, xerr=reach, **_part_style(name), markersize=8 if len(names) < 15 else 4
            )
            parts[name.partition("/")[0]] = name
        ax.set_xlabel(shown[0].partition("/")[2].replace("_", " "))
        ax.xaxis.set_major_locator(MaxNLocator(8 if len(axes) == 1 else 4, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    if len(names) <= MAX_NAMED_CONFIGS:
        axes[0].set_yticks(range(len(names)), [label_text(name, 50) for name in names])
        for ax in axes:
            ax.tick_params(axis="y", labelsize=min(11, 300 / len(names) / (1 + len(axes) // 4)))
    else:
        axes[0].set_ylabel("row of the table")
    axes[0].set_ylim(len(names) - 0.4, -0.6)
    part_names = {"val": "validation", "test": "test", "train": "training"}
    legend(
        panels.top_right(axes),
        [(part_names[part], _part_style(name)) for part, name in parts.items()],
    )
    return Drawing(canvas, SUBTITLE + panels.left_out_note(table))


def _curve_names(table: Comparison) -> dict[Row, str]:
    """Chooses as many configs as there are colours, from all over the table, and names them."""
    datasets = panels.by_dataset(table).values()
    named = {row: panels.row_name(table, rows, row) for rows in datasets for row in rows}
    names = list(dict.fromkeys(named.values()))
    places = np.linspace(0, len(names) - 1, min(len(names), len(COLOURS)))
    kept = {names[round(place)] for place in places}
    return {row: name for row, name in named.items() if name in kept}


def learning_curves(sweep: SweepResults, memo: Memo) -> Drawing:
    table = sweep.table
    canvas, datasets, named = (
        Canvas("Learning curves"),
        panels.by_dataset(table),
        _curve_names(table),
    )
    curves = {
        row: [sweep.history(run.id, "train/accuracy") for run in row.runs[:MAX_SEEDS]]
        for row in named
    }
    styles = {
        name: {"color": colour(k), "marker": marker(k), "markersize": 6}
        for k, name in enumerate(dict.fromkeys(named.values()))
    }
    axes = panels.add_panels(canvas, list(datasets))
    for ax, rows in zip(axes, datasets.values(), strict=True):
        _draw_curves(ax, [(curves[row], styles[named[row]]) for row in rows if row in named])
    entries = [(textwrap.fill(label_text(name, 60), 28), style) for name, style in styles.items()]
    legend(panels.top_right(axes), entries)
    is_pooled = any(row.runs[1:] for row in named)
    subtitle = "The mean, and one standard deviation to each side" if is_pooled else "One run each"
    if len(named) < len(table.rows):
        subtitle += f"; {len(named)} of the table's {len(table.rows):,} rows"
    return Drawing(canvas, subtitle)


def _draw_curves(ax: Axes, lines: Sequence[tuple[Curves, LineStyle]]) -> None:
    ends = [max(run[-1][0] for run in runs) for runs, _ in lines] or [0]
    is_log = max(ends) >= 5 * min(ends) > 0  # a linear axis would leave short runs no room
    start = lowest = 1.0
    for runs, style in lines:
        steps = np.unique([step for run in runs for step, _ in run if step or not is_log])
        # A run that stopped early keeps its last accuracy.
        heights = np.array([np.interp(steps, *np.transpose(run)) for run in runs])
        mean, std = heights.mean(axis=0), heights.std(axis=0, ddof=int(len(runs) > 1))
        ax.plot(steps, mean, **style, markevery=[len(steps) - 1])
        top = np.minimum(mean + std, 1)
        ax.fill_between(steps, mean - std, top, color=style["color"], alpha=0.18, lw=0)
        start, lowest = min(start, mean[0]), min(lowest, mean[1:].min(initial=mean[-1]))
    if is_log:
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis, *ax.get_xlim())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel("examples seen")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    AccuracyAxis.covering(start, lowest).apply(ax)


def search(sweep: SweepResults, memo: Memo) -> Drawing:
    assert sweep.search
    return sweep.search.drawing()
