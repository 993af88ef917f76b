"""The plots of a sweep."""

import numpy as np
import pytest
from matplotlib.text import Text

from pipeline.reports import charts
from pipeline.reports.charts import SWEEP_PLOTS, SweepResults, panels
from pipeline.reports.charts.search import History
from pipeline.runs.stored_run import ROWS, TESTED_ON, VALIDATED_ON, StoredRun
from tests.plots.looking import pixels, tick_labels
from tests.reports.made_up import job, table
from tests.support import artifacts, children

RISING = [(0, 0.5), (100, 0.7), (200, 0.9)]


def scored(params, score=0.8, **metrics):
    scores = {"val/accuracy": score, "test/accuracy": 1 - score}
    return job({"dataset.val_fraction": "0.5"} | params, scores | metrics)


def axes(jobs, name, history=lambda run, metric: RISING, search=None):
    return SWEEP_PLOTS.figure(SweepResults(table(jobs), history, search), name).axes


def test_no_chart_shows_training_rows_as_validation():
    scores = dict.fromkeys(("train/accuracy", "val/accuracy", "test/accuracy"), 0.5)
    found = table([job({}, scores, **{VALIDATED_ON: "training", TESTED_ON: "training"})])
    assert panels.score_names(found, found.rows) == ["train/accuracy"]


def size_axes(rows_by_size):
    sizes = rows_by_size.items()
    jobs = [scored({"dataset.train_size": k}, **{"data/train_rows": n}) for k, n in sizes]
    return axes(jobs, "accuracy")[0]


def test_training_sizes_are_plotted_at_their_number_of_rows():
    assert list(size_axes({"20": 20, "0.5": 50, "null": 100}).lines[0].get_xdata()) == [20, 50, 100]


@pytest.mark.parametrize(
    "sizes",
    [
        {"10": 10, "30": 30, "100": 100, "300": 300},
        {"10": 10, "30": 30, "100": 100, "300": 300, "null": 1234},
        {"10": 31 / 3, "30": 30, "100": 100, "300": 300},  # the mean over several splits
    ],
)
def test_sizes_that_grow_by_factors_get_a_readable_logarithmic_axis(sizes):
    ax = size_axes(sizes)
    assert ax.get_xscale() == "log"
    assert len([float(label) for label in tick_labels(ax.xaxis)]) >= 3


@pytest.mark.parametrize("values", [(0, 1, 10, 100), (1, 2, 4), (5, 25, 50, 75, 100)])
def test_other_numbers_get_a_linear_axis(values):
    jobs = [scored({"train.margin": str(value)}) for value in values]
    assert axes(jobs, "accuracy")[0].get_xscale() == "linear"


def test_each_dataset_has_a_panel_that_shows_its_own_scores():
    scores = {"1v0": [0.5, 0.7], "2v5": [0.6, 0.8]}
    jobs = [
        scored({"dataset.pair": pair, "train.name": name}, score)
        for pair in scores
        for name, score in zip(("lesson", "averaged"), scores[pair], strict=True)
    ]
    shown = {ax.get_title()[-3:]: sorted(ax.lines[0].get_xdata()) for ax in axes(jobs, "accuracy")}
    assert shown == scores


def test_two_swept_numbers_get_a_heat_map_whose_brightest_cell_is_the_best():
    jobs = [
        scored({"train.margin": str(m), "train.epochs": str(e)}, 0.6 + 0.3 * (m and e == 5))
        for m in (0, 1)
        for e in (5, 10)
    ]
    picture = pixels(charts.draw(table(jobs), lambda *_: RISING)["heat_map.png"]).sum(axis=2)
    cells = [picture[int(720 * y), int(1280 * x)] for y in (0.3, 0.65) for x in (0.2, 0.6)]
    assert np.argmax(cells) == 3
    assert len(set(cells)) == 2


@pytest.mark.parametrize("ends", [(120, 900), (150, 4000), (100, 10**7)])
def test_learning_curves_of_very_different_lengths_get_a_readable_logarithmic_axis(ends):
    jobs = [scored({"train.epochs": str(end)}) for end in ends]
    curves = {run.id: [(0, 0.5), (end, 0.9)] for run, end in zip(jobs, ends, strict=True)}
    [ax] = axes(jobs, "learning_curves", lambda run, metric: curves[run])
    assert ax.get_xscale() == "log"
    assert 3 <= len(set(tick_labels(ax.xaxis))) <= 8


def test_the_learning_curves_show_their_rise_from_chance():
    curve = [(0, 0.5), (100, 0.99), (200, 1.0)]
    [ax] = axes([scored({})], "learning_curves", lambda run, metric: curve)
    assert np.array_equal(ax.lines[0].get_xydata(), curve)
    assert ax.get_ylim()[0] < 0.5


@pytest.mark.parametrize(("low", "high"), [(0.137, 1.2), (0.31, 0.38), (0.5, 0.5), (0.001, 2)])
def test_the_colour_bar_of_the_margins_has_numbers(low, high):
    digits = {"dataset.name": "mnist_pair", "dataset.source": "sample"}
    jobs = [
        scored(digits | {"dataset.pair": f"0v{k + 1}"}, **{"data/max_margin": margin})
        for k, margin in enumerate(np.linspace(low, high, 6).tolist())
    ]
    cells, bar = axes(jobs, "pairs_margin")
    assert cells.images[0].get_array()[6, 0] == high
    labels = [text.get_text() for text in bar.get_yticklabels(which="both") if text.get_text()]
    low, high = bar.get_ylim()
    assert sum(low <= float(label) <= high for label in labels) >= 3


def test_the_plot_of_a_search_shows_the_scores_their_highest_and_the_shares():
    scores = {0: 0.6, 1: 0.8, 3: 0.7, 4: 0.9}
    search = History("val/f1", scores, {4: ["a=1"]}, {"a": 0.75, "b": 0.25})
    left, right = axes([scored({})], "search", search=search)
    assert [line.get_xydata().tolist() for line in left.lines] == [
        [[1, 0.6], [2, 0.8], [4, 0.7], [5, 0.9]],
        [[1, 0.6], [2, 0.8], [4, 0.8], [5, 0.9]],
    ]
    assert [bar.get_width() for bar in right.patches] == [0.75, 0.25]


def test_the_rise_from_chance_is_in_sight_on_a_logarithmic_axis_too():
    jobs = [scored({"train.epochs": str(end)}) for end in (200, 9000)]
    curves = {jobs[0].id: [(0, 0.5), (200, 1.0)], jobs[1].id: [(0, 0.5), (900, 0.99), (9000, 1.0)]}
    [ax] = axes(jobs, "learning_curves", lambda run, metric: curves[run])
    x, y = ax.lines[0].get_xydata()[0]
    assert ax.get_xscale() == "log"
    assert ax.viewLim.contains(x, y)
    assert (ax.xaxis.get_major_formatter()(x), y) == ("0", 0.5)


def test_swept_values_that_lie_close_together_do_not_each_get_a_tick():
    jobs = [scored({"train.margin": str(value)}) for value in (1.6, 1.63, 2, 4)]
    assert "1.63" not in tick_labels(axes(jobs, "accuracy")[0].xaxis)


def ranked(datasets):
    """`kernel` wins everywhere, and the other two take turns."""
    jobs = []
    for n in range(datasets):
        scores = {"kernel": 0.9 + n / 1000, "mlp": 0.7 + n % 2 / 10, "averaged": 0.75}
        for name, score in scores.items():
            params = {"dataset.name": "file", "dataset.path": f"{n}.csv", "train.name": name}
            jobs.append(
                scored(params, score) | StoredRun(tags={ROWS: str(n), "data_sha256": str(n)})
            )
    return SWEEP_PLOTS.figure(SweepResults(table(jobs), lambda *_: RISING), "ranks")


def bars(figure):
    return [tuple(line.get_xdata()) for line in figure.axes[0].lines if len(line.get_xdata()) == 2]


def test_the_ranks_have_a_line_for_each_config_and_a_bar_for_those_that_do_not_differ():
    figure = ranked(10)
    assert [line.get_xdata()[0] for line in figure.axes[0].lines[:3]] == [1, 2.5, 2.5]
    assert tick_labels(figure.axes[0].yaxis)[0] == "kernel"
    assert bars(figure) == [pytest.approx((2.5, 2.5), abs=0.1)]


def test_with_too_few_datasets_one_bar_joins_all_and_the_plot_says_why():
    figure = ranked(2)
    assert bars(figure) == [pytest.approx((1, 2.5), abs=0.1)]
    assert any("too few for a test" in text.get_text() for text in figure.findobj(Text))


def test_novikoffs_plot_leaves_out_what_the_theorem_does_not_cover():
    def run(margin, stop_reason="converged", **params):
        plain = {"train.init": "zeros", "train.margin": "0.0", "dataset.class_sep": str(margin)}
        found = {"data/max_margin": margin, "data/mistake_bound": 64 / margin**2}
        one = scored(plain | params, **found, **{"train/updates": 8 / margin})
        return one | StoredRun(tags={"stop_reason": stop_reason})

    jobs = [run(1), run(2), run(4, "epochs"), run(0.5, **{"train.init": "random"})]
    bounds, converged, stopped = axes(jobs, "novikoff")[0].lines
    assert bounds.get_xydata().tolist() == [[1, 64], [2, 16], [4, 4]]
    assert converged.get_xydata().tolist() == [[1, 8], [2, 4]]
    assert stopped.get_xydata().tolist() == [[4, 2]]


@pytest.mark.system
def test_the_recipe_for_novikoffs_bound_converges_below_it(perceptron):
    sweep = perceptron("+experiment=novikoff", "report.model=false", "seed=0").id
    assert (artifacts(sweep) / "novikoff.png").exists()
    for run in children(sweep):
        assert run.data.tags["stop_reason"] == "converged"
        assert run.data.metrics["train/updates"] <= run.data.metrics["data/mistake_bound"]
