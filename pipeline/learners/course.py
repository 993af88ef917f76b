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


class Pupil(Protocol):
    """What changes while a learner trains. Only one that keeps an average needs `average`."""

    examples: Examples  # may be replaced between two passes
    rows_per_call: int
    seen: int
    updates: int

    def show(self, rows: Array) -> None: ...

    def last(self) -> Predictor: ...


class InPasses(Learner):
    shuffle: bool
    balance: bool = False

    @abstractmethod
    def passes(self, rows: int) -> int:
        """How many it makes at most, if each shows so many rows."""

    @abstractmethod
    def begin(self, examples: Examples, n_classes: int, seed: int) -> "Course": ...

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


class Course:
    """A training under way."""

    def __init__(
        self, learner: InPasses, pupil: Pupil, seed: int, keep: Keep, scorer: Scorer = plainly
    ) -> None:
        self.learner, self.pupil, self.keep, self.scorer = learner, pupil, keep, scorer
        self.stream = random_stream(seed, "order")
        self.epoch, self.kept, self.most_right = 0, pupil.last(), -1.0

    def checkpoints(self) -> Iterator[Checkpoint]:
        passes = self.learner.passes(self.learner.pass_length(self.pupil.examples.y))
        planned = self.learner.planned(self.pupil.examples.y)
        now = self._checkpoint(None if passes else "max_epochs")
        yield now
        while not now.stop_reason:
            now = self.make_pass(planned, is_last=self.epoch + 1 == passes)
            yield now

    def make_pass(self, planned: int, is_last: bool) -> Checkpoint:
        pupil, updates_before = self.pupil, self.pupil.updates
        order = self.learner.order(pupil.examples.y, self.stream)
        for start in range(0, len(order), pupil.rows_per_call):
            pupil.show(order[start : start + pupil.rows_per_call])
            report(pupil.seen, planned)
        self.epoch += 1

        if self.keep == "last":
            self.kept = pupil.last()
        elif self.keep == "average":
            self.kept = pupil.average()  # type: ignore[attr-defined]
        else:
            self._keep_if_best(pupil.last())

        if pupil.updates == updates_before:
            return self._checkpoint("converged")
        return self._checkpoint("max_epochs" if is_last else None)

    def _keep_if_best(self, last: Predictor) -> None:
        y = self.pupil.examples.y
        is_right = decide(finite(self.scorer(last, self.pupil.examples))) == y
        sizes = np.maximum(np.bincount(y), 1) if self.learner.balance else 1
        right = float((np.bincount(y, is_right) / sizes).sum())
        if right > self.most_right:
            self.kept, self.most_right = last, right

    def _checkpoint(self, reason: str | None) -> Checkpoint:
        pupil = self.pupil
        return Checkpoint(self.epoch, pupil.seen, pupil.updates, self.kept, reason, self.scorer)
