"""The plots of a sweep."""

import numpy as np
import pytest

from pipeline.reports import charts
from pipeline.reports.charts import SWEEP_PLOTS, SweepResults, panels
from pipeline.reports.charts.search import History
from pipeline.runs.stored_run import TESTED_ON, VALIDATED_ON
from tests.plots.looking import pixels, tick_labels
from tests.reports.made_up import job, table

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
