"""The learning curve: how good the predictor was, all through its training."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pipeline.config.learner import Learner
from pipeline.datasets.data import Examples
from pipeline.learners.checkpoint import Checkpoint, Scorer, finite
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


class Measured(NamedTuple):
    """What a point says of its predictor, which several points can share."""

    metrics: dict[str, float]
    by_class: Array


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
    limit = learner.length + 1 if learner.log_every else MAX_AUTOMATIC_POINTS
    curve = Thinned[tuple[int, dict[str, float], int]](limit)  # step, counts, place in `measured`
    frames = Thinned[Checkpoint](MAX_FRAMES - 2)
    measured: list[Measured] = []
    waiting: list[Predictor] = []  # to be scored together
    latest: Predictor | None = None
    for now in checkpoints:
        due = now.position % (learner.log_every or 1) == 0 and curve.wants_next()
        if not (due or now.stop_reason):
            continue
        if now.predictor is not latest:
            latest = now.predictor
            waiting.append(latest)
        if waiting and (now.stop_reason or len(waiting) >= now.predictor.batch(len(train))):
            more, right = _measure(learner, waiting, now.scorer, train, val)
            measured += more
            waiting = []
        counts = {f"train/{learner.counter}": float(now.position)}
        if now.updates is not None:
            counts["train/updates"] = float(now.updates)
        curve.items.append((now.seen, counts, len(measured) + len(waiting) - 1))
        if replay and (frames.wants_next() or now.stop_reason):
            frames.items.append(now)
    points = [
        Point(step, measured[place].metrics | counts, measured[place].by_class)
        for step, counts, place in curve.items
    ]
    return Training(now, points, frames.items, ~right)


def _measure(
    learner: Learner,
    predictors: list[Predictor],
    scorer: Scorer,
    train: Examples,
    val: Examples | None,
) -> tuple[list[Measured], Array]:
    """Each of the predictors, and for each training row whether the last one gets it right."""

    def scores(examples: Examples) -> list[Array]:
        if len(predictors) == 1:
            return [scorer(predictors[0], examples)]
        return predictors[0].scores_of_each(predictors, examples.x)

    found, sizes = [], np.bincount(train.y)
    for predictor, z in zip(predictors, scores(train), strict=True):
        right = decide(finite(z)) == train.y
        metrics = {"train/accuracy": float(right.mean()), **learner.measure(predictor, z, train.y)}
        found.append(Measured(metrics, np.bincount(train.y, right) / sizes))
    if val is not None:
        for each, z in zip(found, scores(val), strict=True):
            each.metrics["val/accuracy"] = float((decide(finite(z)) == val.y).mean())
    return found, right
