"""BLAS decides only those rows whose class the sum in the fixed order would give too."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from pipeline.model import Model, maths
from pipeline.model.encoding import Encoding
from pipeline.model.estimates import UNDECIDED
from pipeline.model.linear import Linear
from pipeline.model.network import TANH_ERROR, Network
from pipeline.model.predictor import decide
from pipeline.model.sklearn_predictor import SklearnPredictor

SCALES = [1e-320, 1e-160, 1e-42, 1e-22, 1, 1, 1, 1, 1e18, 1e37, 1e153, 1e307]


def awkward(random, shape, scales=SCALES):
    """Tenths tie but for rounding. Some arrays have one scale, and others mix them."""
    scale = random.choice(scales, shape if random.random() < 0.2 else None)
    return random.integers(-3, 4, shape) / 10 * scale


def awkward_rows(random, width):
    kind = random.choice(["u1", "f4", "f8", "f8"])
    if kind == "u1":
        return random.choice([0, 1, 255], (40, width)).astype(kind)
    x = awkward(random, (40, width), SCALES[2:-2] if kind == "f4" else SCALES)
    return x.astype(kind, order=random.choice(["C", "F"]))


def plane(random, width):
    direction = awkward(random, (random.choice([1, 3]), width + 1))
    return Linear(direction, 1.0, random.choice([1.0, 255.0]))


def network(random, width):
    sizes = [width, *random.choice([1, 5, 20], random.integers(1, 3)), random.choice([2, 3])]
    shapes = zip(np.add(sizes[:-1], 1), sizes[1:], strict=True)
    layers = tuple(awkward(random, shape, SCALES[2:-2]).astype("f4") for shape in shapes)
    return Network(layers, bool(random.integers(2)), random.choice([1, 1 / 255]))


@pytest.mark.parametrize("make", [plane, network])
def test_classes_are_those_of_the_exact_scores_with_ties_and_huge_and_tiny_values(make):
    random, sure, misleading = np.random.default_rng(0), 0, 0
    for _ in range(400):
        width = random.choice([1, 3, 16, 70])
        predictor, x = make(random, width), awkward_rows(random, width)
        with np.errstate(over="ignore", invalid="ignore"):
            z, estimate = predictor.scores(x), predictor.estimate(x)
            sums = predictor.outputs(x) if make is network else z
            expected = np.where(np.isfinite(z).all(axis=1), decide(z), UNDECIDED)
            assert predictor.classes(x).tolist() == expected.tolist()
            winners, is_finite = predictor.winners(x), expected != UNDECIDED
            assert winners[:, 0].tolist() == expected.tolist()
            assert winners[is_finite, 1].tobytes() == z.max(axis=1)[is_finite].tobytes()
            is_within = np.abs(estimate.z - sums).max(axis=1) <= estimate.error
            assert is_within[np.isfinite(estimate.error)].all()
            sure += np.count_nonzero(estimate.classes() != UNDECIDED)
        misleading += np.count_nonzero((decide(estimate.z) != expected) & (expected != UNDECIDED))
    assert sure > 3000
    assert misleading > 10  # BLAS alone would have got these rows wrong


def test_nearly_all_ordinary_rows_are_decided_by_the_estimate():
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (500, 784), np.uint8)
    estimate = Linear(random.normal(size=(10, 785)), 1.0, 255.0).estimate(x)
    assert np.mean(estimate.classes() == UNDECIDED) < 0.02


def test_both_kinds_of_tanh_are_well_within_the_allowance():
    z = np.concatenate([np.linspace(-12, 12, 50_001), np.geomspace(1e-44, 1e38, 5000)]).astype("f4")
    for tanh in (np.tanh, maths.tanh):
        assert np.abs(tanh(z) - np.tanh(z.astype(float))).max() < TANH_ERROR / 16


def test_a_product_has_the_same_bits_for_few_rows_as_for_many():
    random = np.random.default_rng(0)
    x, w = (random.normal(size=shape).astype("f4") for shape in ((30, 200), (200, 7)))
    x[x < 0], x[1] = 0, 0
    assert maths.product(x[:3], w).tobytes() == maths.product(x, w)[:3].tobytes()


@pytest.mark.parametrize("classifier", [LogisticRegression, DecisionTreeClassifier])
@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], [0, 2]])
def test_a_stored_classifier_predicts_what_its_scores_say(classifier, labels):
    random = np.random.default_rng(0)
    x, count = random.integers(0, 256, (200, 4), np.uint8), max(labels) + 1
    fitted = classifier().fit(x[:50] / 255, random.choice(labels, 50))
    model = Model(Encoding([*"abcd"]), tuple("012"[:count]), SklearnPredictor(fitted, count, 255.0))
    assert model.predict(x).tolist() == model.classify(x)[0].tolist()


@pytest.mark.parametrize(("value", "words"), [(1e308, "too large"), (np.nan, "missing")])
def test_a_row_that_cannot_be_computed_is_named(value, words):
    model = Model(Encoding(["a"]), ("yes", "no"), Linear(np.array([[10.0, 0.0]]), 1.0))
    with pytest.raises(ValueError, match=f"Row 3 has a .*{words}"):
        model.predict([[0], [1], [value]])
