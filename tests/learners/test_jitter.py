"""`train.jitter`: passes over shifted copies of the training images."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from pipeline import stages
from pipeline.datasets.data import Examples
from pipeline.learners.jitter import shifts, with_shifted_copies
from pipeline.learners.training import train
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.support import SAMPLE, config, result


def images(count, shape=(5, 7)):
    x = np.random.default_rng(0).integers(0, 256, (count, np.prod(shape)), np.uint8)
    return Examples(x, np.arange(count, dtype=np.int32) % 3, 255.0, shape)


@pytest.mark.parametrize("jitter", [0, 1, 2])
def test_a_pass_has_each_image_once_with_each_shift(jitter):
    examples = images(9)
    copies = np.array([copy.x for copy in with_shifted_copies(examples, jitter)])
    for number, image in enumerate(examples.x.reshape(-1, 5, 7)):
        moves = [(0, 0), *shifts(jitter)]
        wanted = [ndimage.shift(image, move, order=0, mode="nearest") for move in moves]
        assert sorted(map(bytes, copies[:, number])) == sorted(map(bytes, wanted))


@pytest.mark.parametrize("learner", ["classic", "averaged", "kernel"])
def test_it_equals_training_on_all_the_copies(learner):
    examples, words = images(30), (f"train={learner}", "train.shuffle=false", "train.epochs=2")
    x = np.vstack([copy.x for copy in with_shifted_copies(examples, 1)])
    stacked = replace(examples, x=x, y=np.tile(examples.y, 5))
    ours = train(config(*words, "train.jitter=1").train.checkpoints(examples, 3, 0)).last
    plain = train(config(*words).train.checkpoints(stacked, 3, 0)).last
    assert (ours.seen, ours.updates) == (300, plain.updates)
    assert np.allclose(ours.predictor.scores(x), plain.predictor.scores(x))


def test_the_copies_are_not_all_in_memory():
    examples = images(2000, (28, 28))
    tracemalloc.start()
    copies = sum(1 for _ in with_shifted_copies(examples, 3))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert copies == 29
    assert peak < 3 * examples.x.nbytes


def test_scores_are_of_the_images_as_they_are():
    run = result(
        "dataset=mnist_2v5",
        SAMPLE,
        "dataset.val_fraction=0.2",
        "train=pocket",
        "train.jitter=1",
        "train.epochs=1",
    )
    last = run.training.curve[-1]
    assert last.step == 5 * len(run.data.train)
    scores = run.metrics | last.metrics
    for name in ("train", "val", "test"):
        part = getattr(run.data, name)
        assert scores[f"{name}/accuracy"] == (run.model.classify(part.x)[0] == part.y).mean()


@pytest.mark.parametrize(
    "words", [["dataset=moons"], ["dataset=mnist_2v5", SAMPLE, "features.degree=2"]]
)
def test_it_needs_pixels(words):
    with pytest.raises(BadInput, match=r"train\.jitter moves images"):
        stages.load(
            config(*words, "dataset.train_size=20", "train=averaged", "train.jitter=1"), Memo()
        )


@pytest.mark.parametrize(
    ("tuned", "error"),
    [("jitter=[0,1]", r"train\.jitter moves images"), ("init=[zeros,[1,2]]", "but needs 3")],
)
def test_tuned_values_are_checked_against_the_data_before_the_run(tuned, error):
    with pytest.raises(BadInput, match=error):
        stages.load(config("dataset=moons", "train=averaged", f"train.tune.{tuned}"), Memo())
