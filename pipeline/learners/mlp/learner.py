"""`train=mlp`: hidden layers and a softmax. `textbook_mlp.py` has the rule."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from pipeline.config.keys import Positive
from pipeline.datasets.data import Examples
from pipeline.learners.checkpoint import Checkpoint
from pipeline.learners.keys import Epochs, Widths
from pipeline.learners.training import EpochLearner, Trainer
from pipeline.model import Array
from pipeline.model.network import log_softmax
from pipeline.model.predictor import Predictor

# What `auto` means. Other numbers would change the weights of stored runs.
AUTO_EXAMPLES, AUTO_PASSES = 600_000, 200


class Mlp(EpochLearner):
    hidden: Widths
    activation: Literal["relu", "tanh"]
    learning_rate: Positive
    epochs: Epochs

    @property
    def widths(self) -> tuple[int, ...]:
        return self.hidden if isinstance(self.hidden, tuple) else (self.hidden,)

    @property
    def length(self) -> int:
        return self.passes(1)

    def passes(self, rows: int) -> int:
        if self.epochs == "auto":
            return min(math.ceil(AUTO_EXAMPLES / rows), AUTO_PASSES)
        return self.epochs

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Trainer:
        from pipeline.learners.mlp.state import NetworkState

        return Trainer(self, NetworkState(self, examples, n_classes, seed), seed, "last")

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        """A late pass is little more work than a point of the curve, so every other gets one."""
        from pipeline.learners.mlp.state import check_alive

        is_brief = self.length <= 4 and len(examples) <= 10_000
        every = 1 if self.log_every or is_brief else 2
        for now in super().checkpoints(examples, n_classes, seed):
            if now.stop_reason and now.position:
                check_alive(self, now.predictor, examples)
            if now.position % every == 0 or now.stop_reason:
                yield now

    def measure(self, predictor: Predictor, z: Array, y: Array) -> dict[str, float]:
        loss = -log_softmax(z)[np.arange(len(y)), y].mean()
        return {"train/loss": float(np.float32(loss))}  # hides the last bit of the system's `log`
