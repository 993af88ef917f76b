"""Passes over the data, until one makes no update: what all learners but the lesson share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np

from pipeline.config.learner import Learner
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.checkpoint import Checkpoint, Scorer, finite, plainly, report
from pipeline.model import Array
from pipeline.model.predictor import Predictor, decide

Keep = Literal["last", "average", "best"]


class TrainingState(Protocol):
    """What changes while a learner trains. Only one that keeps an average needs `average`."""

    examples: Examples  # may be replaced between two passes
    rows_per_call: int
    seen: int
    updates: int

    def show(self, rows: Array) -> None: ...

    def last(self) -> Predictor: ...


class EpochLearner(Learner):
    shuffle: bool
    balance: bool = False

    @abstractmethod
    def passes(self, rows: int) -> int:
        """How many it makes at most, if each shows so many rows."""

    @abstractmethod
    def begin(self, examples: Examples, n_classes: int, seed: int) -> "Trainer": ...

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        return self.begin(examples, n_classes, seed).checkpoints()

    def pass_length(self, y: Array) -> int:
        sizes = np.bincount(y)
        return int(sizes.max() * np.count_nonzero(sizes)) if self.balance else len(y)

    def planned(self, y: Array) -> int:
        """The examples that it sees, if it does not stop early."""
        length = self.pass_length(y)
        return length * self.passes(length)

    def order(self, y: Array, stream: np.random.RandomState) -> Array:
        """The rows of one pass. To balance it, the classes take turns and the small ones repeat.

        No row is left out, so a pass with no update still proves that all are right.
        """
        rows = stream.permutation(len(y)) if self.shuffle else np.arange(len(y))
        if not self.balance:
            return rows
        largest = np.bincount(y).max()
        turns = [np.resize(rows[y[rows] == k], largest) for k in np.unique(y)]
        rows = np.column_stack(turns).ravel()
        return stream.permutation(rows) if self.shuffle else rows


class Trainer:
    """A training under way."""

    def __init__(
        self,
        learner: EpochLearner,
        state: TrainingState,
        seed: int,
        keep: Keep,
        scorer: Scorer = plainly,
    ) -> None:
        self.learner, self.state, self.keep, self.scorer = learner, state, keep, scorer
        self.stream = random_stream(seed, "order")
        self.epoch, self.kept, self.most_right = 0, state.last(), -1.0

    def checkpoints(self) -> Iterator[Checkpoint]:
        passes = self.learner.passes(self.learner.pass_length(self.state.examples.y))
        planned = self.learner.planned(self.state.examples.y)
        now = self._checkpoint(None if passes else "max_epochs")
        yield now
        while not now.stop_reason:
            now = self.make_pass(planned, is_last=self.epoch + 1 == passes)
            yield now

    def make_pass(self, planned: int, is_last: bool) -> Checkpoint:
        state, updates_before = self.state, self.state.updates
        order = self.learner.order(state.examples.y, self.stream)
        for start in range(0, len(order), state.rows_per_call):
            state.show(order[start : start + state.rows_per_call])
            report(state.seen, planned)
        self.epoch += 1

        if self.keep == "last":
            self.kept = state.last()
        elif self.keep == "average":
            self.kept = state.average()  # type: ignore[attr-defined]
        else:
            self._keep_if_best(state.last())

        if state.updates == updates_before:
            return self._checkpoint("converged")
        return self._checkpoint("max_epochs" if is_last else None)

    def _keep_if_best(self, last: Predictor) -> None:
        y = self.state.examples.y
        is_right = decide(finite(self.scorer(last, self.state.examples))) == y
        sizes = np.maximum(np.bincount(y), 1) if self.learner.balance else 1
        right = float((np.bincount(y, is_right) / sizes).sum())
        if right > self.most_right:
            self.kept, self.most_right = last, right

    def _checkpoint(self, reason: str | None) -> Checkpoint:
        state = self.state
        return Checkpoint(self.epoch, state.seen, state.updates, self.kept, reason, self.scorer)
