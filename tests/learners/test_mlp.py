"""The compiled multilayer perceptron against the textbook's, and that against a gradient."""

from itertools import pairwise

import numpy as np
import pytest

from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.mlp import fast, textbook
from pipeline.model.network import Network
from pipeline.runtime.progress import Notice
from tests.support import QUICK, all_runs, config, result

ACTIVATIONS = pytest.mark.parametrize("activation", ["relu", "tanh"])


def problem(n_classes, rows=30, width=19):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, width)) * (random.random((rows, width)) > 0.3)
    x[3] *= 9  # it takes a shorter step
    return Examples(x, (np.arange(rows) % n_classes).astype(np.int32), 1.0)


def rule(**keys):
    return config("train=mlp").train.model_copy(update=keys)


@ACTIVATIONS
def test_backpropagation_gives_the_numerical_gradient(activation):
    random = np.random.default_rng(0)
    weights = [random.normal(size=(a + 1, b)) for a, b in pairwise([3, 5, 4, 3])]
    example = (random.normal(size=3), 1, activation)
    for w, slopes in zip(weights, textbook.gradient(weights, *example), strict=True):
        assert slopes.any()
        for at in np.ndindex(w.shape):
            losses, middle = [], w[at]
            for w[at] in (middle + 1e-6, middle - 1e-6, middle):
                losses.append(textbook.loss(weights, *example))
            assert slopes[at] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-6)


@ACTIVATIONS
@pytest.mark.parametrize(("hidden", "n_classes"), [(37, 2), ((21, 9), 3)])
def test_it_follows_the_textbook(activation, hidden, n_classes):
    examples = problem(n_classes)
    learner = rule(hidden=hidden, activation=activation, epochs=8)
    first, *_, last = learner.checkpoints(examples, n_classes, 4)

    weights, stream = [w.astype(float) for w in first.predictor.layers], random_stream(4, "order")
    x, updates = examples.x * first.predictor.gain, 0
    squares = (x**2).sum(axis=1)
    assert squares.mean() == pytest.approx(fast.ROW_LENGTH**2)
    for seen, i in enumerate(np.concatenate([stream.permutation(30) for _ in range(8)])):
        rate = 0.02 * (1 - seen / 240) * min(1, fast.LONG_ROW * squares.mean() / squares[i])
        if textbook.forward(weights, x[i], activation)[-1][examples.y[i]] < fast.CONFIDENT:
            textbook.learn(weights, x[i], examples.y[i], rate, activation)
            updates += 1
    assert last.updates == updates
    for ours, theirs in zip(last.predictor.layers, weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    losses = [textbook.loss(weights, *pair, activation) for pair in zip(x, examples.y, strict=True)]
    measured = learner.measure(last.predictor, last.predictor.scores(examples.x), examples.y)
    assert measured["train/loss"] == pytest.approx(np.mean(losses), rel=1e-3)


@ACTIVATIONS
@pytest.mark.parametrize("hidden", [1, 70, (33, 8)])
def test_a_stored_model_sums_exactly_as_the_compiled_one(activation, hidden):
    examples = problem(3, rows=99)
    *_, last = rule(hidden=hidden, activation=activation, epochs=2).checkpoints(examples, 3, 0)
    stored = Network.from_arrays(last.predictor.arrays(), 1.0)
    assert np.array_equal(stored.scores(examples.x), last.predictor.scores(examples.x))


def test_hidden_weights_are_on_features_scaled_to_one():
    x = np.random.default_rng(0).integers(256, size=(20, 6), dtype=np.uint8)
    examples = Examples(x, np.arange(20, dtype=np.int32) % 3, 255.0)
    *_, last = rule(hidden=5, epochs=1).checkpoints(examples, 3, 0)
    w, out = last.predictor.hidden_weights(), last.predictor.layers[1]
    z = np.maximum(x / 255 @ w[:, :-1].T + w[:, -1], 0) @ out[:-1] + out[-1]
    np.testing.assert_allclose(last.predictor.scores(x), z, atol=1e-5)


def test_the_rate_matters():
    slow, good = (
        result("dataset=circles", "train=mlp", f"train.learning_rate={r}") for r in (1e-6, 0.02)
    )
    assert slow.metrics["test/accuracy"] < 0.7 and good.metrics["test/accuracy"] > 0.9


@pytest.mark.parametrize(("activation", "rate"), [("relu", 30), ("tanh", 1000), ("relu", 1e300)])
def test_weights_that_diverge_fail_the_run(perceptron, activation, rate):
    words = (f"train.activation={activation}", f"train.learning_rate={rate}")
    said = perceptron("dataset=moons", "train=mlp", *words, *QUICK, status=1)
    assert "diverged. Lower train.learning_rate" in said.err and "Warning" not in said.err
    assert [run.info.status for run in all_runs()] == ["FAILED"]


@pytest.mark.parametrize("hidden", ["0", "[]", "[8,0]", "2.5", "true"])
def test_a_wrong_width_is_refused(command, hidden):
    assert "or a list of" in command("train=mlp", f"train.hidden={hidden}", status=2).err


DIGITS = ("dataset=mnist", "dataset.source=sample", "train=mlp", "train.epochs=1")


def test_units_that_die_fail_the_run(perceptron):
    said = perceptron(*DIGITS, "train.hidden=32", "train.learning_rate=0.7", *QUICK, status=1)
    assert "Hidden units died" in said.err and "Lower train.learning_rate from 0.7" in said.err


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("train.hidden=64 train.learning_rate=0.3", "units died.*Lower train.learning_rate"),
        ("train.hidden=16 train.activation=tanh train.learning_rate=3", "a guess. Lower"),
    ],
)
def test_a_network_that_its_rate_has_ruined_gets_advice_once(words, advice):
    with pytest.warns(Notice, match=advice) as told:
        found = result(*DIGITS, *words.split(), "dataset.folds=2")
    assert found.metrics["test/accuracy"] < 0.7 and len(told) == 1
