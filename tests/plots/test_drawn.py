"""Each plot shows its data, in the right place."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

from pipeline.model.predictor import Support
from pipeline.plots import RUN_PLOTS, pca, samples
from pipeline.plots.boundary import HIDDEN_UNIT
from pipeline.plots.style import colour
from pipeline.runtime.memo import Memo
from tests.plots.looking import FRUIT, PAIR, is_picture_of, look, with_toy
from tests.support import SAMPLE, result

HALO = "#F4EB71"  # on white


@pytest.fixture(scope="module")
def flat():
    return result("report.separability=true")


@pytest.fixture(scope="module")
def pair():
    return result(*PAIR, "train.iterations=20", "dataset.val_fraction=0.2")


@pytest.fixture(scope="module")
def fruit():
    return result(*FRUIT, "train.iterations=1")


def share_shown(seen, xy, y):
    """A few points always lie under others."""
    return np.mean([seen.shows(colour(k), point) for point, k in zip(xy, y, strict=True)])


def redness(colours):
    return colours[:, 0] - colours[:, 2]


def test_the_data_as_points(flat):
    assert share_shown(look(flat, "data.png"), flat.data.train.x, flat.data.train.y) > 0.9


def test_the_data_as_images(pair):
    seen, train = look(pair, "data.png"), pair.data.train
    assert is_picture_of(seen.tile(3, 12, captioned=False), train.x[train.y == 0][3])
    assert is_picture_of(seen.tile(24, 12, captioned=False), train.x[train.y == 1][0])


def test_the_learning_curve(pair):
    seen = look(pair, "learning_curve.png")
    for point in pair.training.curve[1:]:
        for name in ("train/accuracy", "val/accuracy"):
            assert seen.shows("black", (point.step, point.metrics[name]), 4)
        for k, accuracy in enumerate(point.by_class):
            assert seen.shows(colour(k), (point.step, accuracy), 4)
    assert f"{pair.metrics['test/accuracy']:.1%} on the test rows" in seen.caption


def test_a_larger_count_is_darker_and_has_the_colour_of_its_scale(flat):
    counts = np.array([[900, 99], [2, 0]])
    test = replace(flat.data.test, y=np.repeat([0, 1], counts.sum(axis=1)))
    data, scored = replace(flat.data, test=test), replace(flat.evaluation, confusion=counts)
    seen = look(replace(flat, data=data, evaluation=scored), "confusion_matrix.png")
    cells = [seen.around((column + 0.4, row + 0.4))[0] for row, column in np.ndindex(2, 2)]
    assert (np.diff(np.sum(cells, axis=1)) > 0).all()
    for cell, count in zip(cells[:3], counts.flat, strict=False):
        assert np.abs(seen.around((0.5, count), ax=seen.figure.axes[1]) - cell).max() < 12
    assert {(t.y, t.x): t.text for t in seen.labels} == {
        place: str(count) for place, count in np.ndenumerate(counts)
    }
    assert seen.shows("white", (0, 0), 12) and seen.shows("black", (1, 0), 12)


def test_the_pca_plot_rings_the_mistakes_alone(fruit):
    train, wrong = fruit.data.train, fruit.training.wrong
    xy, seen = PCA(2).fit_transform(train.x), look(fruit, "pca.png")
    assert share_shown(seen, xy, train.y) > 0.8 and 0 < wrong.sum() < len(wrong)
    ringed = np.array([seen.shows("black", point, 10) for point in xy])
    assert ringed[wrong].all() and ringed[~wrong].mean() < 0.5


def test_the_boundary(flat):
    seen, (a, b, bias), train = look(flat, "boundary.png"), flat.model.weights[0], flat.data.train
    assert share_shown(seen, train.x, train.y) > 0.85
    xs = np.linspace(*seen.ax.get_xlim(), 400)[5:-5]
    line = np.column_stack([xs, -(a * xs + bias) / b])
    line = line[(line[:, 1] > train.x[:, 1].min()) & (line[:, 1] < train.x[:, 1].max())]
    assert np.mean([seen.shows("black", point) for point in line]) > 0.9
    for side in (1, -1):
        beside = line + side * 0.3 * np.array([a, b]) / np.hypot(a, b)
        assert side * np.median([redness(seen.around(point)) for point in beside]) > 10
    wrong = train.x[flat.training.wrong]
    assert len(wrong) and all(seen.shows("black", point, 12) for point in wrong)


def test_a_boundary_scores_few_rows_and_misses_no_island(flat):
    row = flat.data.train.x[flat.data.train.x[:, 0].argmax()]

    def score(x):
        island = np.hypot(*(x - row).T) < 0.03
        return np.where(island, -1.0, 1 + x[:, 0])[:, None]

    toy = with_toy(flat, score)
    seen = look(toy, "boundary.png")
    assert sum(toy.model.predictor.scored) < 5000
    assert seen.shows("black", (-1, seen.ax.get_ylim()[1] - 0.1), 4)
    without = look(with_toy(flat, lambda x: 1 + x[:, :1]), "boundary.png")
    assert not np.array_equal(seen.around(row, 6), without.around(row, 6))


def test_each_hidden_unit_has_its_line():
    units = np.array([[1, 1, -0.5], [2, 0, -1.5], [0, 0, 1.0]])
    xor = with_toy(result("dataset=xor"), lambda x: np.ones((len(x), 1)), hidden=units)
    seen = look(xor, "boundary.png")
    assert seen.shows(HIDDEN_UNIT["color"], (0.2, 0.3), 6) and seen.shows(
        HIDDEN_UNIT["color"], (0.75, 0.6), 6
    )
    assert not seen.shows(HIDDEN_UNIT["color"], (0.4, 0.7), 6)


def test_support_vectors_in_the_plane_and_of_a_table(flat, fruit):
    table = PCA(2).fit_transform(fruit.data.train.x)
    for found, file, xy in (
        (flat, "boundary.png", flat.data.train.x),
        (fruit, "support_vectors.png", table),
    ):
        ends = [xy[:, 0].argmin(), xy[:, 0].argmax()]
        toy = with_toy(found, vectors=Support(found.data.train.x[ends[:1]], np.ones(1)))
        seen = look(toy, file)
        assert [seen.shows(HALO, point, 14) for point in xy[ends]] == [True, False]
        assert "1 support vector" in seen.caption


def test_the_heaviest_support_vectors_of_images(pair):
    x = pair.data.train.x[:40]
    seen = look(with_toy(pair, vectors=Support(x, np.arange(40.0))), "support_vectors.png")
    assert is_picture_of(seen.tile(0, 10), x[39]) and is_picture_of(seen.tile(29, 10), x[10])
    assert seen.labels[0].text == "5.00%" and "30 heaviest of 40" in seen.caption


def test_weights_as_pictures(pair):
    drawn = redness(look(pair, "weights.png").tile(0, 1, captioned=False))
    assert np.corrcoef(drawn, pair.model.weights[0, :-1])[0, 1] > 0.98
    ten = result("dataset=mnist", SAMPLE, "train.epochs=1")
    drawn = redness(look(ten, "weights.png").tile(7, 5))
    assert np.corrcoef(drawn, ten.model.weights[7, :-1])[0, 1] > 0.98


def test_the_weights_of_a_table(fruit):
    seen, w = look(fruit, "weights.png"), fruit.model.weights[:, :-1]
    assert len(seen.labels) == w.shape[1]
    for label in seen.labels:
        shares = w[:, fruit.data.encoding.features.index(label.text)] / np.abs(w).max()
        assert seen.shows(colour(len(w) - 1), (shares[-1], label.y))  # the last lies on top


def test_a_hidden_layer_of_images_and_of_a_table(pair, fruit):
    units = np.random.default_rng(0).normal(size=(50, 785))
    units[17] *= 1.5
    seen = look(with_toy(pair, hidden=units), "weights.png")
    assert np.corrcoef(redness(seen.tile(0, 8, captioned=False)), units[17, :-1])[0, 1] > 0.95
    assert "40 strongest of 50" in seen.caption
    units = np.zeros((2, fruit.data.train.x.shape[1] + 1))
    units[0, 0], units[1, 1] = 1, -2
    seen = look(with_toy(fruit, hidden=units), "weights.png")
    assert seen.labels[0].text == fruit.data.encoding.features[1]
    assert seen.shows(colour(1), (-0.5, 0)) and seen.shows("#E4A97A", (0.5, 1))


def test_the_worst_mistakes(pair):
    test, seen = pair.data.test, look(pair, "mistakes.png")
    behind = pair.model.classify(test.x)[1][:, 0] * np.where(test.y == 0, -1, 1)
    worst = behind.argmax()
    assert is_picture_of(seen.tile(0, 8), test.x[worst])
    assert seen.labels[0].text == ["2 → 5", "5 → 2"][test.y[worst]]


def test_a_plot_of_no_mistakes_says_so():
    perfect = result(*PAIR, "dataset.pair=0v1", "train=averaged")
    assert [label.text for label in look(perfect, "mistakes.png").labels] == ["No mistakes"]


def test_the_proofs(flat):
    assert look(flat, "separability.png").shows("black", flat.proof.point)
    xor = result("dataset=xor", "features.degree=2", "report.separability=true")
    seen, w = look(xor, "separability.png"), xor.proof.vector
    distance = xor.examples.train.x @ w[:-1] + w[-1]
    height = xor.data.train.x @ pca.project(xor.data).components[0]
    assert share_shown(seen, np.column_stack([distance, height]), xor.data.train.y) == 1


def test_the_proof_for_images_shows_two_equal_mixes():
    x = np.random.default_rng(0).integers(256, size=(12, 28, 28), dtype=np.uint8)
    x[1] = x[0]
    np.savez("twins.npz", x_train=x, y_train=np.arange(12) % 2, x_test=x[2:], y_test=[0, 1] * 5)
    found = result("dataset=file", "dataset.path=twins.npz", "report.separability=true")
    seen = look(found, "separability.png")
    assert is_picture_of(seen.tile(7, 8), x[0].ravel())
    assert is_picture_of(seen.tile(15, 8), x[0].ravel())


def test_training_rows_are_never_called_test_rows(pair):
    data = replace(pair.data, tested_on_training=True)
    for found, files in (
        (result("dataset=xor"), ["boundary", "confusion_matrix", "learning_curve"]),
        (replace(pair, data=data), ["data", "mistakes"]),
    ):
        for file in files:
            words = look(found, f"{file}.png").words
            assert "test" not in words and "training" in words


def test_users_words_are_drawn_as_they_are():
    rows = [f"{k * k},{k % 7},{['$x^2$', '_жук'][k % 2]}" for k in range(30)]
    Path("odd.csv").write_text("\n".join(["a,b,class", *rows]), encoding="utf-8")
    found = result("dataset=file", "dataset.path=odd.csv")
    seen = look(found, "data.png")
    assert "$x^2$" in seen.words and "_жук" in seen.words
    own = samples.in_original_units(found.data, found.data.train.x)
    assert own.max() > 20 and share_shown(seen, own, found.data.train.y) == 1


@pytest.mark.parametrize("name", ["boundary", "pca"])
def test_a_legend_lists_a_mistake_only_if_one_is_ringed(name, fruit):
    if name == "pca":
        wrong = fruit
        none = replace(fruit.training, wrong=np.zeros_like(fruit.training.wrong))
        right = replace(fruit, training=none)
    else:
        wrong = result("dataset=xor")
        right = with_toy(wrong, lambda x: 0.5 - (x[:, :1] == x[:, 1:]))
    memo, listed = Memo(), []
    for run in (wrong, right, wrong):  # as the jobs of a sweep, they share canvases
        legend = RUN_PLOTS.plots[name].describe(run, memo).canvas.figure.axes[0].get_legend()
        listed.append("mistake" in [text.get_text() for text in legend.get_texts()])
    assert listed == [True, False, True]


@pytest.mark.parametrize(
    ("words", "separator"), [((), "line"), (("features.degree=2",), "hyperplane")]
)
def test_only_two_features_are_separated_by_a_line(words, separator):
    xor = result("dataset=xor", "report.separability=true", *words)
    assert f" {separator}" in look(xor, "separability.png").words


def test_a_title_leaves_out_the_name_data(flat):
    assert samples.title_with_name("The data", replace(flat.data, name="data")) == "The data"


def test_the_subtitle_gives_way_to_a_title_of_the_user(flat):
    figure = RUN_PLOTS.figure(flat, "data")

    def has_subtitle():
        figure.canvas.draw()
        row = round(0.774 * figure.dpi)
        return np.asarray(figure.canvas.buffer_rgba())[row - 3 : row + 3, :100].min() < 200

    assert has_subtitle()
    figure.axes[0].set_title("Mine")
    assert not has_subtitle()
