"""A run's plots as Matplotlib figures."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.text import Annotation, Text
from sklearn.decomposition import PCA

from pipeline.learners.training import Point
from pipeline.plots import RUN_PLOTS
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.plots.looking import FRUIT, PAIR, pixels, tick_labels
from tests.support import result


@pytest.fixture(scope="module")
def flat():
    return result()


@pytest.fixture(scope="module")
def fruit():
    return result(*FRUIT, "train.iterations=1")


def saved(figure, kind):
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def blurred(png):
    """Returns the means of 16 × 16 blocks, in which a letter that moved by a pixel is lost."""
    return pixels(png).reshape(45, 16, 80, 16, 3).mean(axis=(1, 3))


@pytest.mark.system
@pytest.mark.parametrize(
    "keys",
    [
        ("report.separability=true", "train=kernel"),
        PAIR,
        (*PAIR, "train=kernel"),
        (*FRUIT[:2], "train=kernel"),
        (*FRUIT[:2], "train=mlp"),
    ],
)
def test_a_figure_looks_like_the_stored_file(keys):
    run = result(*keys)
    for file, png in RUN_PLOTS.png_files(run, Memo()).items():
        figure = RUN_PLOTS.figure(run, file.removesuffix(".png"))
        difference = np.abs(blurred(saved(figure, "png")) - blurred(png))
        assert difference[7:].max() < 48, file  # below the subtitle, whose letters drift


def test_the_pca_figure_holds_the_rows_and_the_mistakes(fruit):
    *classes, rings = RUN_PLOTS.figure(fruit, "pca").axes[0].lines
    xy, y = PCA(2).fit_transform(fruit.data.train.x), fruit.data.train.y
    expected = [*(xy[y == k] for k in range(3)), xy[fruit.training.wrong]]
    for line, rows in zip([*classes, rings], expected, strict=True):
        assert np.sort(line.get_xydata(), axis=0) == pytest.approx(np.sort(rows, axis=0))


def test_the_confusion_figure_holds_the_counts_as_values_and_as_text(fruit):
    figure = RUN_PLOTS.figure(fruit, "confusion_matrix")
    assert np.array_equal(figure.axes[0].images[0].get_array(), fruit.evaluation.confusion)
    written = {text.xy: text.get_text() for text in figure.findobj(Annotation)}
    for (row, column), count in np.ndenumerate(fruit.evaluation.confusion):
        assert written[column, row] == str(count)


def test_a_saved_scatter_has_vector_marks_and_text(fruit):
    figure = RUN_PLOTS.figure(fruit, "pca")
    figure.axes[0].lines[0].set_gid("apples")
    with rc_context({"svg.fonttype": "none"}):
        svg = ElementTree.fromstring(saved(figure, "svg"))
    assert not svg.findall(".//{*}image")
    assert len(svg.findall(".//*[@id='apples']//{*}use")) == (fruit.data.train.y == 0).sum()
    assert any(text.text.startswith("48 training rows") for text in svg.findall(".//{*}text"))
    assert b"/Subtype /Image" not in saved(figure, "pdf")


def test_a_figure_names_the_run_only_if_asked(flat):
    named, plain = (texts(RUN_PLOTS.figure(flat, "data", *name)) for name in (["$my run$"], []))
    assert set(named) - set(plain) == {"$my run$"}


def test_changing_a_figure_changes_no_other_plot(fruit):
    memo = Memo()
    before = RUN_PLOTS.png_files(fruit, memo)
    figure = RUN_PLOTS.figure(fruit, "confusion_matrix")
    first = saved(figure, "png")
    figure.axes[0].images[0].set_clim(0, 1000)
    figure.axes[0].images[0].get_array()[:] = 0
    figure.clear()
    assert RUN_PLOTS.png_files(fruit, memo) == before
    assert saved(RUN_PLOTS.figure(fruit, "confusion_matrix"), "png") == first


def test_a_figure_keeps_its_look_under_other_settings(flat):
    figure = RUN_PLOTS.figure(flat, "data")
    usual = saved(figure, "png")
    with rc_context({"font.size": 30, "font.family": "serif"}):
        assert saved(figure, "png") == usual


@pytest.mark.parametrize("name", ["weights", "nonsense"])
def test_a_plot_that_the_run_lacks_is_refused_with_the_choices(flat, name):
    with pytest.raises(BadInput, match=f"no plot '{name}'.*data, learning_curve, boundary"):
        RUN_PLOTS.figure(flat, name)


def curve_axes(run, accuracies):
    curve = [Point(10 * n, {"train/accuracy": a}, np.full(2, a)) for n, a in enumerate(accuracies)]
    run = replace(run, training=replace(run.training, curve=curve))
    return RUN_PLOTS.figure(run, "learning_curve").axes[0]


def height(ax, accuracy):
    """Returns the place of an accuracy as a share of the axes' height."""
    return (ax.transData - ax.transAxes).transform((0, accuracy))[1]


@pytest.mark.parametrize("later", [(1, 1, 1), (0.99, 0.995, 1), (0.6, 0.8, 1)])
def test_a_rise_from_chance_is_in_sight(flat, later):
    ax = curve_axes(flat, [0.5, *later])
    assert 0 < height(ax, 0.5) < 0.2
    assert 0.9 < height(ax, 1) < 1


def test_small_changes_after_a_leap_stay_visible_and_the_axis_says_how(flat):
    ax = curve_axes(flat, [0.5, 0.985, 0.998, 0.99])
    assert height(ax, 0.998) - height(ax, 0.985) > 0.08
    assert "stretched" in ax.get_ylabel()
    assert {"50%", "99%", "100%"} <= set(tick_labels(ax.yaxis))


@pytest.mark.parametrize("accuracies", [(0.5, 0.6, 0.9), (0.985, 0.99, 1)])
def test_a_gradual_curve_fills_a_linear_axis(flat, accuracies):
    ax = curve_axes(flat, accuracies)
    assert ax.get_yscale() == "linear"
    assert height(ax, accuracies[-1]) - height(ax, accuracies[0]) > 0.6
