"""The updates that the perceptron rule made, beside Novikoff's bound on them, by the margin."""

from collections import defaultdict

import numpy as np
from matplotlib.ticker import EngFormatter

from pipeline.plots.canvas import Canvas, Drawing
from pipeline.plots.samples import HOLLOW
from pipeline.plots.style import LineStyle, legend, point_style, set_log_ticks
from pipeline.reports.charts import SweepResults, panels
from pipeline.reports.comparison import labels
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted

MARGIN, BOUND, UPDATES = "data/max_margin", "data/mistake_bound", "train/updates"
MIN_MARGINS = 3
BOUND_ENTRY = "Novikoff's bound,\n(radius / margin)²"
CONVERGED, STOPPED = "updates until\nnone was wrong", "updates until\nit was stopped"
STYLES: dict[str, LineStyle] = {
    BOUND_ENTRY: point_style(0) | {"marker": "v", "markersize": 9},
    CONVERGED: point_style(1) | {"marker": "o", "markersize": 7},
    STOPPED: point_style(1) | HOLLOW | {"marker": "o", "markersize": 7},
}


def _covered_runs(sweep: SweepResults) -> list[StoredRun]:
    """The theorem covers separable data, and the plain rule from zero weights."""
    return [
        run
        for row in sweep.table.rows
        for run in row.runs
        if labels.has_novikoff_bound(run.params)
        and all(run.metrics.get(name, 0) > 0 for name in (MARGIN, BOUND, UPDATES))
    ]


def applies(sweep: SweepResults) -> bool:
    return len({run.metrics[MARGIN] for run in _covered_runs(sweep)}) >= MIN_MARGINS


def plot(sweep: SweepResults, memo: Memo) -> Drawing:
    runs, canvas = _covered_runs(sweep), Canvas("Updates and Novikoff's bound")
    points = defaultdict(list)
    for run in runs:
        kind = CONVERGED if run.tags.get("stop_reason") == "converged" else STOPPED
        points[BOUND_ENTRY].append((run.metrics[MARGIN], run.metrics[BOUND]))
        points[kind].append((run.metrics[MARGIN], run.metrics[UPDATES]))
    [ax] = panels.add_panels(canvas, [""])
    for kind, found in points.items():
        ax.plot(*np.unique(found, axis=0).T, **STYLES[kind], alpha=0.85)
    ax.set(xscale="log", yscale="log", xlabel="the widest margin of the data", ylabel="updates")
    set_log_ticks(ax.xaxis, *ax.get_xlim())
    set_log_ticks(ax.yaxis, *ax.get_ylim())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_formatter(EngFormatter(sep="") if ax.get_ylim()[1] > 1000 else "{x:g}")
    legend(ax, [(kind, style) for kind, style in STYLES.items() if kind in points])
    subtitle = f"{counted(len(runs), 'run')} on separable data, from zero weights"
    if others := sum(len(row.runs) for row in sweep.table.rows) - len(runs):
        subtitle += f"; {counted(others, 'other run')} left out"
    return Drawing(canvas, subtitle)
