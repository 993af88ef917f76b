"""`train.balance`: each pass shows every class equally often."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from pipeline import KernelPerceptron, MultilayerPerceptron, Perceptron
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.training import pass_length, pass_order
from tests.support import config


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_pass_has_every_row_and_even_classes(shuffle):
    y = np.array([0] * 7 + [1] * 30 + [2] * 4)
    learner = config("train=classic", "train.balance=true", f"train.shuffle={shuffle}").train
    order = pass_order(learner, y, random_stream(0, "order"))
    assert np.bincount(y[order]).tolist() == [30, 30, 30] and pass_length(learner, y) == 90
    times = np.bincount(order)
    assert [set(times[y == k]) for k in range(3)] == [{4, 5}, {1}, {7, 8}]
    assert (order[:6].tolist() == [0, 7, 37, 1, 8, 38]) != shuffle


@pytest.mark.parametrize(
    "model",
    [
        Perceptron(keep="average"),
        Perceptron(keep="best"),
        KernelPerceptron(degree=1, epochs=3),
        MultilayerPerceptron(hidden=8, epochs=3),
    ],
    ids=str,
)
def test_it_finds_a_rare_class(model):
    y = np.arange(2000) % 25 == 0
    x = np.random.default_rng(0).normal(size=(2000, 2)) + y[:, None]
    plain, balanced = (
        model.set_params(balance=balance).fit(x, y).predict(x[y]).mean()
        for balance in (False, True)
    )
    assert plain < 0.3 and balanced > 0.6


def test_a_balanced_pocket_keeps_the_pass_with_the_best_balanced_accuracy():
    y = (np.arange(300) % 10 > 0).astype(np.int32)
    examples = Examples(np.random.default_rng(0).normal(size=(300, 2)) + y[:, None], y, 1.0)
    (_, *passes), (*_, pocket) = (
        config(rule, "train.balance=true", "train.epochs=20").train.checkpoints(examples, 2, 0)
        for rule in ("train=classic", "train=pocket")
    )
    scores = [balanced_accuracy_score(y, p.predictor.scores(examples.x) < 0) for p in passes]
    assert pocket.predictor.sha256 == passes[np.argmax(scores)].predictor.sha256
