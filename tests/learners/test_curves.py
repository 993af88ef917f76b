import pytest

from pipeline.learners.linear.fast import CompiledLinear
from tests.support import SAMPLE, result


@pytest.mark.parametrize(
    "words",
    [
        ("dataset=mnist_2v5", SAMPLE, "train.iterations=1000"),
        ("dataset=mnist", SAMPLE, "train.epochs=2", "train.init=random"),
        ("train=pocket", "train.epochs=250"),
    ],
)
def test_points_that_are_scored_together_are_those_scored_one_by_one(words, monkeypatch):
    def curve():
        training = result(*words, "dataset.val_fraction=0.2").training
        points = [(p.step, p.metrics, p.by_class.tolist()) for p in training.curve]
        return points, training.wrong.tolist()

    together = curve()
    monkeypatch.setattr(CompiledLinear, "batch_size", lambda *_: 1)
    assert together == curve()
