import numpy as np
import pytest
from sklearn import metrics

from pipeline import stages
from pipeline.runtime.memo import Memo
from tests.support import SAMPLE, config, result


def test_the_synthetic_rows_are_the_lessons():
    data = stages.load(config(), Memo())
    rows = [(-1.7441838, -1.3952037), (2.5921783, -0.08124504), (0.9218062, 0.91789985)]
    assert np.array_equal(data.train.x[:3], np.float32(rows))
    assert [data.classes[k] for k in data.train.y[:3]] == ["benign", "benign", "malignant"]
    assert (len(data.train), len(data.test)) == (40, 10)


def test_seed_never_changes_the_data():
    words = ("dataset=xor", "dataset.n_samples=80", "dataset.val_fraction=0.25")
    digests = [
        stages.load(config(*words, w), Memo()).sha256
        for w in ("seed=0", "seed=1", "dataset.seed=2")
    ]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize("rule", ["lesson", "classic", "averaged", "pocket"])
def test_xor_needs_a_curve(rule):
    for seed in range(5):
        curve = result(
            "dataset=xor", f"train={rule}", f"seed={seed}", "train.log_every=1"
        ).training.curve
        assert max(point.metrics["train/accuracy"] for point in curve) <= 0.75
    assert result("dataset=xor", "features.degree=2").metrics["test/accuracy"] == 1


def test_zero_weights_call_everything_positive():
    start = result("train.iterations=0").training.curve[-1].metrics
    assert (start["train/pos_accuracy"], start["train/neg_accuracy"]) == (1, 0)


@pytest.mark.parametrize("dataset", ["mnist_2v5", "mnist"])
def test_metrics_agree_with_scikit_learn(dataset):
    found = result(f"dataset={dataset}", SAMPLE, "train=classic", "train.learning_rate=0.5")
    data, w = found.data, found.model.weights
    truth, said = np.array(data.classes, int)[data.test.y], found.model.predict(data.test.x)
    how = {"average": "macro"} if dataset == "mnist" else {"average": "binary", "pos_label": 2}
    expected = metrics.precision_recall_fscore_support(truth, said, **how)[:3]
    assert [
        found.metrics[f"test/{name}"] for name in ("precision", "recall", "f1")
    ] == pytest.approx(expected)
    assert found.metrics["test/accuracy"] == metrics.accuracy_score(truth, said)
    z = data.train.x / 255 @ w[:, :-1].T + w[:, -1]
    t = np.where(data.train.y[:, None] == np.arange(len(w)), 1, -1)
    assert found.training.curve[-1].metrics["train/loss"] == pytest.approx(
        -(t * z)[t * z < 0].sum()
    )


@pytest.mark.parametrize(
    "length", [("train.iterations=1e5",), ("train=classic", "train.epochs=3000")]
)
def test_the_curve_is_bounded_and_ends_at_the_end(length):
    training = result(*length).training
    assert 50 <= len(training.curve) <= 102
    assert training.curve[-1].step == training.last.seen
