"""The training loop: which examples a learner sees in which order, and when it stops.

A training is a series of checkpoints. `Trainer` makes them from passes over the data, and
`random_pairs` makes them for `train=lesson`. Either hands rows to a family's training state, whose
`learn` changes the weights (see `fast.py` in each family's folder). `train` runs such a series to
its end, and `train_with_curve` also measures the learning curve on the way.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np

from pipeline.config.learner import EpochLearner, Keep, Learner
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.jitter import shifts, with_shifted_copies
from pipeline.model import Array
from pipeline.model.predictor import Predictor, decide
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import Failure

MAX_AUTOMATIC_POINTS = 100  # on a learning curve
MAX_FRAMES = 30  # in a replay

Item = TypeVar("Item")
Scorer = Callable[[Predictor, Examples], Array]


def predictor_scores(predictor: Predictor, examples: Examples) -> Array:
    return predictor.scores(examples.x)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A training after some iterations or passes, with the predictor that it would keep."""

    position: int  # the number of iterations or passes so far
    seen: int  # the number of examples so far
    updates: int | None  # None if the learner does not count its updates
    predictor: Predictor
    stop_reason: str | None = None  # only the last checkpoint has one
    scorer: Scorer = predictor_scores  # a learner may know a cheaper way to score for the curve


def report_progress(done: int, total: int) -> None:
    interrupts.check()  # Numba can swallow a Ctrl-C while it loads compiled code
    progress.report(progress.TRAINING, done, total)


def checked_finite(numbers: Array) -> Array:
    """Returns the weights or scores unchanged, or fails the run if any has overflowed."""
    if not np.isfinite(numbers).all():
        raise Failure(
            "The weights or their scores overflowed. Bring train.learning_rate nearer to 1, "
            "lower features.degree, or scale the data."
        )
    return numbers


# Passes over the data, for every learner of ours but `lesson`.


class TrainingState(Protocol):
    """The weights while they are being trained. Each family has its own in its `fast.py`."""

    examples: Examples  # `partial_fit` and `train.jitter` replace them between calls of `learn`
    rows_per_call: int  # `learn` gets at most this many, so that progress shows and Ctrl-C works
    seen: int
    updates: int

    def learn(self, rows: Array) -> None:
        """Applies the learning rule to the examples with these numbers, one after another."""

    def last(self) -> Predictor:
        """Returns a copy of the current weights. A state that averages also has `average()`."""


class Trainer:
    """Makes passes over the data, until a pass makes no update or the epochs are used up."""

    def __init__(
        self,
        learner: EpochLearner,
        state: TrainingState,
        seed: int,
        keep: Keep,
        scorer: Scorer = predictor_scores,
    ) -> None:
        self.learner, self.state, self.keep, self.scorer = learner, state, keep, scorer
        self.stream = random_stream(seed, "order")
        self.epoch, self.kept, self.best_score = 0, state.last(), -1.0

    def checkpoints(self, keeps_each_pass: bool = True) -> Iterator[Checkpoint]:
        """Yields a checkpoint before the first pass, and another after each pass.

        Without `keeps_each_pass`, only the last one has its own weights, which saves copying them.
        """
        length = pass_length(self.learner, self.state.examples.y)
        epochs = self.learner.max_epochs(length)
        now = self._checkpoint(None if epochs else "max_epochs")
        yield now
        while not now.stop_reason:
            now = self.make_pass(epochs * length, self.epoch + 1 == epochs, keeps_each_pass)
            yield now

    def make_pass(self, planned: int, is_last: bool, keeps: bool = True) -> Checkpoint:
        """`planned` is the number of examples in the whole training, for the progress bar."""
        state, updates_before = self.state, self.state.updates
        for examples in with_shifted_copies(state.examples, self.learner.jitter):
            if examples is not state.examples:
                state.examples = examples
            order = pass_order(self.learner, examples.y, self.stream)
            for start in range(0, len(order), state.rows_per_call):
                state.learn(order[start : start + state.rows_per_call])
                report_progress(state.seen, planned)
        self.epoch += 1

        reason = "max_epochs" if is_last else None
        if state.updates == updates_before:
            reason = "converged"
        if self.keep == "best":
            self._keep_if_best(state.last())
        elif reason or keeps:
            self.kept = getattr(state, self.keep)()  # `last` or `average`
        return self._checkpoint(reason)

    def _keep_if_best(self, last: Predictor) -> None:
        """The pocket rule keeps the first weights that reach the highest training accuracy."""
        y = self.state.examples.y
        is_right = decide(checked_finite(self.scorer(last, self.state.examples))) == y
        sizes = np.maximum(np.bincount(y), 1) if self.learner.balance else 1
        score = float((np.bincount(y, is_right) / sizes).sum())
        if score > self.best_score:
            self.kept, self.best_score = last, score

    def _checkpoint(self, reason: str | None) -> Checkpoint:
        state = self.state
        return Checkpoint(self.epoch, state.seen, state.updates, self.kept, reason, self.scorer)


def pass_order(learner: EpochLearner, y: Array, stream: np.random.RandomState) -> Array:
    """Returns the rows of one pass. In a balanced pass, the rows of the smaller classes repeat.

    No row is left out, so a pass with no update still proves that every row is predicted right.
    """
    rows = _permutation(stream, len(y)) if learner.shuffle else np.arange(len(y))
    if not learner.balance:
        return rows
    largest = np.bincount(y).max()
    by_class = [np.resize(rows[y[rows] == k], largest) for k in np.unique(y)]
    rows = np.column_stack(by_class).ravel()  # the classes take turns
    return stream.permutation(rows) if learner.shuffle else rows


def _permutation(stream: np.random.RandomState, count: int) -> Array:
    if count < 2000:  # the compiled twin would not repay its loading
        return stream.permutation(count)
    from pipeline.learners import shuffling

    return shuffling.permutation(stream, count)


def pass_length(learner: EpochLearner, y: Array) -> int:
    """Returns the number of examples in one pass, with any repeats and shifted copies."""
    sizes = np.bincount(y)
    rows = int(sizes.max() * np.count_nonzero(sizes)) if learner.balance else len(y)
    return rows * (1 + len(shifts(learner.jitter)))


def planned_examples(learner: EpochLearner, y: Array) -> int:
    """Returns the number of examples that the learner sees, unless it stops early."""
    length = pass_length(learner, y)
    return length * learner.max_epochs(length)


# Random pairs of examples, for `train=lesson`.


class OneVsRestState(TrainingState, Protocol):
    """A state whose perceptrons can each be given examples of their own."""

    perceptrons: int

    def learn_class(self, k: int, rows: Array) -> None: ...


def random_pairs(
    state: OneVsRestState, iterations: int, every: int, seed: int
) -> Iterator[Checkpoint]:
    """In each iteration, each perceptron learns from one positive row and then one negative row.

    Yields a checkpoint after `every` iterations, and at the start and the end.
    """
    y, stream = state.examples.y, random_stream(seed, "order")
    by_class, sizes = np.argsort(y, kind="stable"), np.bincount(y)
    starts = np.cumsum(sizes) - sizes
    done, kept, kept_updates = 0, state.last(), 0
    while True:
        reason = "max_iterations" if done == iterations else None
        if reason or done % every == 0:
            if state.updates > kept_updates:
                kept, kept_updates = state.last(), state.updates
            yield Checkpoint(done, 2 * done, state.updates, kept, reason)
        if reason:
            return
        count = min(every - done % every, iterations - done, state.rows_per_call)
        draws = stream.random_sample((count, state.perceptrons, 2))
        for k in range(state.perceptrons):
            positive = starts[k] + (draws[:, k, 0] * sizes[k]).astype(np.int64)
            negative = (draws[:, k, 1] * (len(y) - sizes[k])).astype(np.int64)
            negative += sizes[k] * (negative >= starts[k])  # this skips the rows of class k
            state.learn_class(k, by_class[np.column_stack([positive, negative]).ravel()])
        done += count
        report_progress(done, iterations)


# Running a training to its end, with or without its learning curve.


@dataclass(frozen=True, eq=False)
class Point:
    """A point of the learning curve."""

    step: int  # the number of examples seen
    metrics: dict[str, float]
    by_class: Array  # the training accuracy in each class


@dataclass(frozen=True, eq=False)
class Training:
    """A finished training. Only `train_with_curve` fills in the fields after the first."""

    last: Checkpoint
    curve: list[Point] = field(default_factory=list)
    frames: list[Checkpoint] = field(default_factory=list)  # for a replay, if one was asked for
    wrong: Array = field(default_factory=lambda: np.empty(0, bool))  # for each training row


def train(checkpoints: Iterable[Checkpoint]) -> Training:
    return Training(deque(checkpoints, maxlen=1)[0])


def train_with_curve(
    checkpoints: Iterable[Checkpoint],
    learner: Learner,
    examples: Examples,
    val: Examples | None,
    replay: bool = False,
) -> Training:
    """Runs a training to its end, and measures some checkpoints on `examples` and on `val`.

    Checkpoints that share a predictor are measured once, and predictors are scored in batches.
    """
    limit = learner.length + 1 if learner.log_every else MAX_AUTOMATIC_POINTS
    curve = EvenSample[tuple[int, dict[str, float], int]](limit)  # step, counts, predictor's number
    frames = EvenSample[Checkpoint](MAX_FRAMES - 2)
    measured: list[tuple[dict[str, float], Array]] = []
    batch: list[Predictor] = []
    latest: Predictor | None = None
    for now in checkpoints:
        is_due = now.position % (learner.log_every or 1) == 0 and curve.wants_next()
        if not (is_due or now.stop_reason):
            continue
        if now.predictor is not latest:
            latest = now.predictor
            batch.append(latest)
        if batch and (now.stop_reason or len(batch) >= latest.batch_size(len(examples))):
            measurements, is_right = _measure(learner, batch, now.scorer, examples, val)
            measured += measurements
            batch = []
        counts = {f"train/{learner.counter}": float(now.position)}
        if now.updates is not None:
            counts["train/updates"] = float(now.updates)
        curve.items.append((now.seen, counts, len(measured) + len(batch) - 1))
        if replay and (frames.wants_next() or now.stop_reason):
            frames.items.append(now)
    points = []
    for step, counts, number in curve.items:
        metrics, by_class = measured[number]
        points.append(Point(step, metrics | counts, by_class))
    return Training(now, points, frames.items, ~is_right)


def _measure(
    learner: Learner,
    predictors: list[Predictor],
    scorer: Scorer,
    examples: Examples,
    val: Examples | None,
) -> tuple[list[tuple[dict[str, float], Array]], Array]:
    """Returns each predictor's metrics and accuracy by class, and the last one's right rows."""

    def scores(part: Examples) -> list[Array]:
        if len(predictors) == 1:
            return [scorer(predictors[0], part)]
        return predictors[0].scores_of_each(predictors, part.x)

    found, y, sizes = [], examples.y, np.bincount(examples.y)
    for predictor, z in zip(predictors, scores(examples), strict=True):
        is_right = decide(checked_finite(z)) == y
        right = sizes - np.bincount(y[~is_right], minlength=len(sizes))  # most rows are right
        metrics = {"train/accuracy": int(right.sum()) / len(y), **learner.measure(predictor, z, y)}
        found.append((metrics, right / sizes))
    if val is not None:
        for (metrics, _), z in zip(found, scores(val), strict=True):
            metrics["val/accuracy"] = float((decide(checked_finite(z)) == val.y).mean())
    return found, is_right


class EvenSample(Generic[Item]):
    """Keeps at most about `limit` evenly spaced items of a series whose length is not yet known.

    Whenever the sample is full, it drops every other item and doubles its stride.
    """

    def __init__(self, limit: int) -> None:
        self.items: list[Item] = []
        self.limit, self.stride, self.offered = limit, 1, 0

    def wants_next(self) -> bool:
        """Counts one more item of the series, and returns whether to append it to `items`."""
        if len(self.items) > self.limit and self.offered % self.stride == 0:
            self.items, self.stride = self.items[::2], self.stride * 2
        self.offered += 1
        return (self.offered - 1) % self.stride == 0
