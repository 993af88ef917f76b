"""How good some weights are: the learning curve, and the result on the test part."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from pipeline.config import Lesson, Passes
from pipeline.datasets.data import Examples
from pipeline.learners.learners import Checkpoint, finite, scores
from pipeline.model import Array, decide

MAX_AUTOMATIC_POINTS = 100
MAX_FRAMES = 30

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Point:
    """A point of the learning curve. `step` counts the examples seen."""

    step: int
    metrics: dict[str, float]
    by_class: Array  # training accuracy


@dataclass(frozen=True, eq=False)
class Training:
    last: Checkpoint
    curve: list[Point]
    frames: list[Checkpoint]  # for a replay


@dataclass(frozen=True, eq=False)
class Evaluation:
    metrics: dict[str, float]
    confusion: Array  # of the test part: true classes down, predicted ones across
    predicted: Array  # for each test row
    wrongness: Array  # for each test row: how far its class is behind the winner
    train_wrong: Array  # for each training row


class Thinned(Generic[Item]):
    """At most about `limit` evenly spaced items of a series whose length is not known yet."""

    def __init__(self, limit: int) -> None:
        self.items: list[Item] = []
        self.limit, self.stride, self.offered = limit, 1, 0

    def wants_next(self) -> bool:
        if len(self.items) > self.limit and self.offered % self.stride == 0:
            self.items, self.stride = self.items[::2], self.stride * 2
        self.offered += 1
        return (self.offered - 1) % self.stride == 0


def follow(
    checkpoints: Iterable[Checkpoint],
    rule: Lesson | Passes,
    train: Examples,
    val: Examples | None,
    replay: bool = False,
) -> Training:
    """Run a training to its end, and measure it on the way."""
    curve = Thinned[Point](rule.length + 1 if rule.log_every else MAX_AUTOMATIC_POINTS)
    frames = Thinned[Checkpoint](MAX_FRAMES - 2)
    counter = "train/iteration" if isinstance(rule, Lesson) else "train/epoch"
    measured: Array | None = None
    for now in checkpoints:
        due = now.position % (rule.log_every or 1) == 0 and curve.wants_next()
        if not (due or now.stop_reason):
            continue
        if measured is None or not np.array_equal(measured, now.direction):
            measured = now.direction
            metrics, by_class = _measure(measured, rule.learning_rate, train, val)
        counts = {counter: float(now.position), "train/updates": float(now.updates)}
        curve.items.append(Point(now.seen, metrics | counts, by_class))
        if replay and (frames.wants_next() or now.stop_reason):
            frames.items.append(now)
    return Training(now, curve.items, frames.items)


def _measure(
    direction: Array, rate: float, train: Examples, val: Examples | None
) -> tuple[dict[str, float], Array]:
    z = scores(direction, train)
    own = train.y[:, None] == np.arange(len(direction))  # where t = +1
    mistakes = (z >= 0) != own
    right = decide(z) == train.y
    with np.errstate(over="ignore"):
        loss = finite(np.abs(z[mistakes]).sum() / train.bias**2 * rate)
    metrics = {
        "train/accuracy": float(right.mean()),
        "train/pos_accuracy": 1 - np.count_nonzero(mistakes & own) / np.count_nonzero(own),
        "train/neg_accuracy": 1 - np.count_nonzero(mistakes & ~own) / np.count_nonzero(~own),
        "train/loss": float(loss),
    }
    if val is not None:
        metrics["val/accuracy"] = float((decide(scores(direction, val)) == val.y).mean())
    by_class = np.bincount(train.y, right) / np.bincount(train.y)
    return {name: float(value) for name, value in metrics.items()}, by_class


def evaluate(direction: Array, n_classes: int, train: Examples, test: Examples) -> Evaluation:
    """Precision, recall and F1 are the positive class's, or with many the mean over classes."""
    z = scores(direction, test)
    predicted = decide(z)
    confusion = np.bincount(test.y * n_classes + predicted, minlength=n_classes**2)
    confusion = confusion.reshape(n_classes, n_classes)
    hits, truly, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    judged = [0] if n_classes == 2 else np.flatnonzero(truly + called)
    ratios = {
        "test/precision": hits / np.maximum(called, 1),
        "test/recall": hits / np.maximum(truly, 1),
        "test/f1": 2 * hits / np.maximum(truly + called, 1),
    }
    metrics = {"test/accuracy": float(hits.sum() / len(test))}
    metrics |= {name: float(ratio[judged].mean()) for name, ratio in ratios.items()}
    if n_classes == 2:
        z = np.hstack([z, np.zeros_like(z)])
    wrongness = z.max(axis=1) - z[np.arange(len(z)), test.y]
    train_wrong = decide(scores(direction, train)) != train.y
    return Evaluation(metrics, confusion, predicted, wrongness, train_wrong)
