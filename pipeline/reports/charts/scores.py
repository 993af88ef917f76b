"""A sweep's scores against what was swept, its learning curves, and the progress of a search."""

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence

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
    is_narrow,
    label_text,
    legend,
    marker,
    point_style,
    set_log_ticks,
)
from pipeline.reports.charts import SweepResults, panels
from pipeline.reports.charts.search import FEW_TRIALS
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.runtime.memo import Memo

MAX_NAMED_CONFIGS = 50  # along an axis
MAX_SEEDS = 30  # in the band of one learning curve
MAX_SEARCHED_KEYS = 10  # in the bar chart of how much each key mattered
SUBTITLE = "The mean, and its 95% interval"
PARTS = ("val", "test", "train")  # the place of a part in this list decides its colour

Curves = list[list[tuple[int, float]]]  # for each run: pairs of examples seen and accuracy


def scores(sweep: SweepResults, memo: Memo) -> Drawing:
    """Shows the scores against a swept number if that makes a few lines, or else by config."""
    table = sweep.table
    counts = {key: len(panels.numbers(table.rows, key)) for key in table.keys}
    largest_panel = max(map(len, panels.by_dataset(table).values()))
    for key in sorted(table.keys, key=counts.__getitem__, reverse=True):
        line_names = _line_names(table, key)
        n_lines = len(set(line_names.values()))
        if counts[key] > 1 and n_lines <= min(len(COLOURS), largest_panel / 2):
            return _against_number(table, key, line_names)
    if len(counts) > 1 and all(counts.values()) and max(counts.values()) == len(table.rows):
        return _by_trial(table)
    return _by_config(table)


def _line_names(table: Comparison, x_key: str) -> dict[Row, str]:
    """Returns the name of each row's line. The rows of a line differ only in `x_key`."""
    return {
        row: table.label(row, [key for key in keys if key != x_key])
        for row, keys in panels.varying_keys(table).items()
    }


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


def _set_up_axes(ax: Axes, values: Sequence[float], key: str, score: str) -> None:
    """The ticks stand at the swept values themselves, if those are few, short and far apart."""
    if _suits_log_axis(values):
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis, *ax.get_xlim())
        ax.xaxis.set_major_formatter("{x:g}")
    places = ax.xaxis.get_transform().transform(np.array(values))
    are_apart = np.all(np.diff(places) >= np.ptp(places) / 12)
    if len(values) <= 8 and are_apart and all(value == float(f"{value:.3g}") for value in values):
        ax.set_xticks(values, [f"{value:g}" for value in values])
    ax.set_xlabel(label_text(key, 40))
    ax.yaxis.set_major_formatter(panels.score_format(score))


def _against_number(table: Comparison, key: str, line_names: Mapping[Row, str]) -> Drawing:
    """One dataset gets a validation panel and a test panel. Several datasets get one panel each."""
    canvas, datasets = Canvas(f"Scores against {label_text(key, 40)}"), panels.by_dataset(table)
    names = sorted(set(line_names.values()))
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
            lines[names.index(line_names[row])].append(row)
        for k, line in lines.items():
            x = [panels.number(row, key) for row in line]
            ax.errorbar(
                x,
                *_means_and_errors(table, line, name),
                color=colour(k),
                marker=marker(k),
                capsize=3,
            )
        _set_up_axes(ax, panels.numbers(rows, key), key, name)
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
    axes = panels.add_panels(canvas, [""] * len(keys), share_y=True)
    names = panels.score_names(table, table.rows)
    for ax, key in zip(axes, keys, strict=True):
        x = [panels.number(row, key) for row in table.rows]
        for name in names:
            ax.plot(x, [row.mean(name) for row in table.rows], **_part_style(name), markersize=7)
        _set_up_axes(ax, panels.numbers(table.rows, key), key, names[0])
    axes[0].set_ylabel(names[0].partition("/")[2])
    legend(axes[-1], [(name, _part_style(name)) for name in names])
    return Drawing(canvas, "One point for each trial")


def _part_style(name: str) -> LineStyle:
    return point_style(PARTS.index(name.partition("/")[0]))


def _by_config(table: Comparison) -> Drawing:
    """Shows the configs one below the other, so that their names can be read."""
    datasets, named = panels.by_dataset(table), panels.row_names(table)
    names = list(dict.fromkeys(named.values()))
    texts = [label_text(name, 50) for name in names] if len(names) <= MAX_NAMED_CONFIGS else []
    is_wide = max(map(len, texts), default=0) > 20
    down, _ = panels.grid_shape(len(datasets), is_wide)
    canvas = Canvas("The score of each config", height=1.3 + down * (0.8 + 0.21 * len(texts)))
    axes = panels.add_panels(canvas, list(datasets), share_y=True, is_wide=is_wide)
    parts: dict[str, str] = {}
    ticks = (8 if len(axes) == 1 else 4) // (2 if is_narrow() else 1)
    for ax, rows in zip(axes, datasets.values(), strict=True):
        places = np.array([names.index(named[row]) for row in rows])
        shown = panels.score_names(table, rows)
        if any(row.tested_on_training for row in rows):
            shown = list(dict.fromkeys([*shown, "train/accuracy"]))
        for k, name in enumerate(shown):
            means, reach = _means_and_errors(table, rows, name)
            y = places + 0.2 * (k - (len(shown) - 1) / 2)
            ax.errorbar(
                means, y, xerr=reach, **_part_style(name), markersize=8 if len(names) < 15 else 6
            )
            parts[name.partition("/")[0]] = name
        ax.set_xlabel(shown[0].partition("/")[2].replace("_", " "))
        ax.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(panels.score_format(shown[0]))
    if texts:
        lines = [textwrap.fill(text, 26) if is_narrow() else text for text in texts]
        axes[0].set_yticks(range(len(names)), lines)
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
    named = panels.row_names(table)
    names = list(dict.fromkeys(named.values()))
    places = np.linspace(0, len(names) - 1, min(len(names), len(COLOURS)))
    kept = {names[round(place)] for place in places}
    return {row: name for row, name in named.items() if name in kept}


def learning_curves(sweep: SweepResults, memo: Memo) -> Drawing:
    table, canvas = sweep.table, Canvas("Learning curves")
    datasets, named = panels.by_dataset(table), _curve_names(table)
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
    # A logarithmic axis has no 0, so the start of training gets a place of its own on the left.
    first = min((step for runs, _ in lines for run in runs for step, _ in run if step), default=1)
    zero = first / max(2, (max(ends) / first) ** 0.2) if is_log else 0
    start = lowest = 1.0
    for runs, style in lines:
        steps = np.unique([step for run in runs for step, _ in run])
        # A run that stopped early keeps its last accuracy.
        heights = np.array([np.interp(steps, *np.transpose(run)) for run in runs])
        mean, std = heights.mean(axis=0), heights.std(axis=0, ddof=int(len(runs) > 1))
        steps = np.maximum(steps, zero)
        ax.plot(steps, mean, **style, markevery=[len(steps) - 1])
        top = np.minimum(mean + std, 1)
        ax.fill_between(steps, mean - std, top, color=style["color"], alpha=0.18, lw=0)
        start, lowest = min(start, mean[0]), min(lowest, mean[1:].min(initial=mean[-1]))
    if is_log:
        ax.set_xscale("log")
        set_log_ticks(ax.xaxis, 0.99 * first, ax.get_xlim()[1])
        ax.set_xticks(
            [zero, *(x for x in ax.get_xticks() if 0.99 * first <= x <= ax.get_xlim()[1])]
        )
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel("examples seen")
    short = EngFormatter(sep="")
    ax.xaxis.set_major_formatter(lambda step, _: "0" if step == zero else short(step))
    AccuracyAxis.covering(start, lowest).apply(ax)


def search(sweep: SweepResults, memo: Memo) -> Drawing:
    """Shows the score of each trial, and the importance of each key."""
    history = sweep.search
    assert history
    canvas = Canvas(
        f"The search reached {history.scores[history.leader]:.4f} in trial {history.leader + 1}"
    )
    ax, *beside = panels.add_panels(canvas, [""] * (2 if history.importance else 1), is_wide=True)
    highest = history.highest()
    trials = [job + 1 for job in highest]
    ax.plot(trials, [history.scores[job] for job in highest], **point_style(0), label="a trial")
    ax.step(trials, list(highest.values()), colour(1), where="post", label="highest so far")
    ax.set(xlabel="trial", ylabel=history.metric)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0.2)
    if history.importance:
        shares = dict(itertools.islice(history.importance.items(), MAX_SEARCHED_KEYS))
        [ax] = beside
        ax.grid(False)
        ax.barh(range(len(shares)), list(shares.values()), 0.4, color=colour(1))
        for row, (key, share) in enumerate(shares.items()):
            ax.text(0.02, row - 0.25, f"{label_text(key, 26)}  {share:.0%}", size=11)
        ax.set(xlim=(0, 1), ylim=(max(len(shares), 5) - 0.5, -0.7), yticks=[])
        ax.set_title("How much each key mattered", size=12)
        ax.set_xlabel("share of the score's variation")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    subtitle = f"{len(history.scores):,} finished trials. The highest score is partly luck."
    return Drawing(canvas, f"{subtitle} {FEW_TRIALS}" if history.is_short else subtitle)
