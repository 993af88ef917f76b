"""The learning curve: how good the predictor was, all through its training."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from pipeline.config.learner import Learner
from pipeline.datasets.data import Examples
from pipeline.learners.checkpoint import Checkpoint, finite
from pipeline.model import Array
from pipeline.model.predictor import Predictor, decide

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
    wrong: Array  # for each training row, at the end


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
    learner: Learner,
    train: Examples,
    val: Examples | None,
    replay: bool = False,
) -> Training:
    """Run a training to its end, and measure it on the way."""
    curve = Thinned[Point](learner.length + 1 if learner.log_every else MAX_AUTOMATIC_POINTS)
    frames = Thinned[Checkpoint](MAX_FRAMES - 2)
    measured: Predictor | None = None
    for now in checkpoints:
        due = now.position % (learner.log_every or 1) == 0 and curve.wants_next()
        if not (due or now.stop_reason):
            continue
        if now.predictor is not measured:
            measured = now.predictor
            metrics, right = _measure(learner, now, train, val)
            by_class = np.bincount(train.y, right) / np.bincount(train.y)
        counts = {f"train/{learner.counter}": float(now.position)}
        if now.updates is not None:
            counts["train/updates"] = float(now.updates)
        curve.items.append(Point(now.seen, metrics | counts, by_class))
        if replay and (frames.wants_next() or now.stop_reason):
            frames.items.append(now)
    return Training(now, curve.items, frames.items, ~right)


def _measure(
    learner: Learner, now: Checkpoint, train: Examples, val: Examples | None
) -> tuple[dict[str, float], Array]:
    """The metrics, and for each training row whether it is right."""
    z = finite(now.scorer(now.predictor, train))
    right = decide(z) == train.y
    metrics = {"train/accuracy": float(right.mean()), **learner.measure(now.predictor, z, train.y)}
    if val is not None:
        predicted = decide(finite(now.scorer(now.predictor, val)))
        metrics["val/accuracy"] = float((predicted == val.y).mean())
    return metrics, right
