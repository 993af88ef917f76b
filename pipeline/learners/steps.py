"""A training, example by example: for `perceptron steps`, and for the frames of a short replay.

The rule is not written out a second time here. The learner trains as it always does, and a
`Recorder` hands its training state the examples one at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config.learner import EpochLearner, Learner
from pipeline.datasets.data import Examples
from pipeline.learners.linear.learner import Lesson
from pipeline.learners.training import Checkpoint, Training
from pipeline.model import Array

# A replay has a frame for each update if the training is within both limits.
MAX_UPDATE_FRAMES = 40
MAX_REPLAYED_EXAMPLES = 200_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(Checkpoint):
    """A training after one more example. Its predictor has the current weights, not an average."""

    index: int  # of the example, in the training part
    x: Array  # the example as the learner saw it, as a matrix of one row
    is_update: bool


class Recorder:
    """Stands in for a learner's training state, and records the first `count` steps.

    Iterate over `checkpoints` to train. Once it has enough steps, it trains at full speed.
    """

    def __init__(
        self,
        learner: Lesson | EpochLearner,
        examples: Examples,
        n_classes: int,
        seed: int,
        count: int,
        only_updates: bool,
    ) -> None:
        self.count, self.only_updates = count, only_updates
        self.steps: list[Step] = []
        self.seen, self.perceptrons = 0, 1
        self.state: Any
        self.checkpoints: Iterator[Checkpoint]
        self.position: Callable[[], int]  # the number of the current iteration or pass
        if isinstance(learner, Lesson):
            self.state = learner.initial_state(examples, n_classes, seed)
            self.checkpoints = learner.train(self, seed)
            self.position = lambda: (self.seen + 1) // 2  # an iteration sees two examples
        else:
            trainer = learner.begin(examples, n_classes, seed)
            self.state, trainer.state = trainer.state, self
            self.checkpoints = trainer.checkpoints()
            self.position = lambda: trainer.epoch + 1
        self.rows_per_call, self.updates = self.state.rows_per_call, 0
        self.first = self.current = self.state.last()

    @property
    def is_full(self) -> bool:
        return len(self.steps) == self.count

    def train_until_full(self) -> None:
        for _ in self.checkpoints:
            if self.is_full:
                return

    def learn(self, rows: Array) -> None:
        done = 0
        while done < len(rows) and not self.is_full:
            self._learn_one(rows[done : done + 1])
            done += 1
        if done < len(rows):
            self.state.learn(rows[done:])
            self.seen, self.updates = self.seen + len(rows) - done, self.state.updates

    def _learn_one(self, row: Array) -> None:
        self.state.learn(row)
        is_update = self.state.updates > self.updates
        self.seen, self.updates = self.seen + 1, self.state.updates
        if is_update:
            self.current = self.state.last()
        if is_update or not self.only_updates:
            now = (self.position(), self.seen, self.updates, self.current)
            x = self.examples.x[row]
            self.steps.append(Step(*now, index=int(row[0]), x=x, is_update=is_update))

    # The rest of a training state's interface is passed on.

    @property
    def examples(self) -> Examples:
        return self.state.examples  # type: ignore[no-any-return]

    @examples.setter
    def examples(self, examples: Examples) -> None:
        self.state.examples = examples

    def learn_class(self, k: int, rows: Array) -> None:
        self.learn(rows)  # `train=lesson` is recorded only on two classes, with one perceptron

    def last(self) -> Any:
        return self.state.last()

    def average(self) -> Any:
        return self.state.average()


def with_frame_for_each_update(
    training: Training, learner: Learner, examples: Examples, n_classes: int, seed: int
) -> Training:
    """Returns a short training with its start, each update and its end as the replay's frames."""
    last = training.last
    if not last.updates or last.updates > MAX_UPDATE_FRAMES or last.seen > MAX_REPLAYED_EXAMPLES:
        return training
    if not (isinstance(learner, EpochLearner) or (isinstance(learner, Lesson) and n_classes == 2)):
        return training
    recorder = Recorder(learner, examples, n_classes, seed, last.updates, only_updates=True)
    recorder.train_until_full()
    return replace(training, frames=[training.frames[0], *recorder.steps, last])
