"""`train=mlp`: hidden layers and a softmax. `textbook.py` has the rule."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pipeline.config.keys import Count, Positive
from pipeline.config.learner import EpochLearner, Epochs, should_be
from pipeline.datasets.data import Examples
from pipeline.learners.training import Checkpoint, Trainer, planned_examples
from pipeline.model import Array
from pipeline.model.network import log_softmax
from pipeline.model.predictor import Predictor

Width = Annotated[Count, Field(le=100_000)]
Widths = Annotated[
    Width | Annotated[tuple[Width, ...], Field(min_length=1, max_length=20)],
    should_be("a whole number from 1 to 100,000, or a list of 1 to 20 such as [128,64]"),
]


class MlpLearner(EpochLearner):
    """The multilayer perceptron: hidden layers and a softmax, trained one example at a time."""

    # Other numbers would change the weights of stored runs.
    auto_examples = 600_000
    auto_epochs = 200

    epochs: Epochs
    """The maximum number of epochs, which are passes over the training set. `auto` is enough to see
    600,000 examples, and at most 200."""
    hidden: Widths
    """The number of units in the hidden layer, or a list with a number for each layer:
    `"train.hidden=[128,64]"`."""
    activation: Literal["relu", "tanh"]
    """The activation function of the hidden units."""
    learning_rate: Positive
    """The step size of gradient descent at the start. It falls linearly to 0 at the end of the last
    epoch."""

    @property
    def widths(self) -> tuple[int, ...]:
        return self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Trainer:
        from pipeline.learners.mlp.fast import NetworkState

        widths, is_tanh = (*self.widths, n_classes), self.activation == "tanh"
        planned = planned_examples(self, examples.y)
        state = NetworkState(examples, widths, is_tanh, self.learning_rate, planned, seed)
        return Trainer(self, state, seed, "last")

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        """Skips every other checkpoint, because measuring one costs about as much as a pass."""
        from pipeline.learners.mlp.fast import check_dead_units

        is_brief = self.length <= 4 and len(examples) <= 10_000
        every = 1 if self.log_every or is_brief else 2
        for now in super().checkpoints(examples, n_classes, seed):
            if now.stop_reason and now.position:
                check_dead_units(now.predictor, examples, self.learning_rate)
            if now.position % every == 0 or now.stop_reason:
                yield now

    def measure(self, predictor: Predictor, z: Array, y: Array) -> dict[str, float]:
        loss = -log_softmax(z)[np.arange(len(y)), y].mean()
        return {"train/loss": float(np.float32(loss))}  # hides the last bit of the system's `log`
