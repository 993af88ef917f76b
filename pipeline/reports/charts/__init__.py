"""The table of a sweep's plots. They have the interface of a run's plots: see `pipeline.plots`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pipeline import plots
from pipeline.plots import RUN_PLOTS, Plot, PlotTable
from pipeline.reports.charts.search import History
from pipeline.reports.comparison.comparison import Comparison
from pipeline.runtime.memo import Memo

lazy = partial(plots.lazy, package=__name__)

# Takes a run's id and a metric's name, and returns the metric's curve as pairs of step and value.
MetricHistory = Callable[[str, str], list[tuple[int, float]]]


@dataclass(frozen=True)
class SweepResults:
    """What the plots of a sweep are drawn from."""

    table: Comparison
    history: MetricHistory
    search: History | None = None


def _user_texts(sweep: SweepResults) -> list[str]:
    return [value for row in sweep.table.rows for value in row.settings.values()]


SWEEP_PLOTS: PlotTable[SweepResults] = PlotTable(
    {
        "pairs_accuracy": Plot(
            "The accuracy on each pair of classes",
            lazy("heat_maps:pair_accuracies"),
            lazy("heat_maps:has_pairs"),
        ),
        "pairs_margin": Plot(
            "The margin of each pair of classes",
            lazy("heat_maps:pair_margins"),
            lazy("heat_maps:has_margins"),
        ),
        "ranks": Plot(
            "The mean ranks over the datasets", lazy("ranks:plot"), lazy("ranks:applies")
        ),
        "novikoff": Plot(
            "The updates and Novikoff's bound", lazy("novikoff:plot"), lazy("novikoff:applies")
        ),
        "accuracy": Plot("The scores", lazy("scores:scores")),
        "search": Plot(
            "How the search went", lazy("scores:search"), lambda sweep: bool(sweep.search)
        ),
        "heat_map": Plot(
            "The score over two settings",
            lazy("heat_maps:two_numbers"),
            lazy("heat_maps:has_two_numbers"),
        ),
        "learning_curves": Plot("Learning curves", lazy("scores:learning_curves")),
    },
    _user_texts,
)


# These plots show a whole sweep at a glance, so a report has them before its table.
OVERVIEWS = ("pairs_accuracy.png", "pairs_margin.png", "ranks.png", "novikoff.png")


def captions() -> dict[str, str]:
    """Returns the caption of every plot of a sweep or a run, by file name, in a report's order."""
    return SWEEP_PLOTS.captions() | RUN_PLOTS.captions()


def draw(
    table: Comparison, history: MetricHistory, search: History | None = None
) -> dict[str, bytes]:
    """Returns the PNG files of a comparison, by name."""
    results = SweepResults(table, history, search)
    return SWEEP_PLOTS.png_files(results, Memo()) if table.rows else {}
