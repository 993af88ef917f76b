"""`train=kernel`: the averaged perceptron in its dual form. `textbook_kernel.py` has the rule."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pipeline.config.values import Amount, Count, Positive
from pipeline.datasets.data import Examples
from pipeline.learners.course import Course, InPasses, Keep
from pipeline.learners.keys import Epochs, Gamma
from pipeline.learners.rule import perceptron_curves
from pipeline.model import Array
from pipeline.model.kernel import Kernel
from pipeline.model.maths import squares
from pipeline.model.predictor import Predictor

# What `auto` means. Other numbers would change the weights of stored runs.
AUTO_EXAMPLES, AUTO_PASSES = 180_000, 20
AUTO_GAMMA = 2


class KernelRule(InPasses):
    kernel: Literal["poly", "rbf"]
    degree: Annotated[Count, Field(le=100)]
    gamma: Gamma
    margin: Amount
    learning_rate: Positive
    epochs: Epochs
    keep: Keep

    @property
    def length(self) -> int:
        return self.passes(1)

    @property
    def uses_seed(self) -> bool:
        return self.shuffle

    def passes(self, rows: int) -> int:
        if self.epochs == "auto":
            return min(math.ceil(AUTO_EXAMPLES / rows), AUTO_PASSES)
        return self.epochs

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Course:
        from pipeline.learners.ledger import Ledger

        degree = self.degree if self.kernel == "poly" else 0
        kernel = Kernel(degree, self._gamma(examples), examples.bias**2)
        planned = self.planned(examples.y)
        ledger = Ledger(kernel, examples, n_classes, self.learning_rate, self.margin, planned)
        return Course(self, ledger, seed, self.keep, ledger.scores)

    def measure(self, predictor: Predictor, z: Array, y: Array) -> dict[str, float]:
        support = predictor.support()
        assert support is not None
        return perceptron_curves(predictor, z, y) | {"train/support_vectors": len(support.x)}

    def _gamma(self, examples: Examples) -> float:
        if self.gamma != "auto":
            return self.gamma
        if self.kernel == "poly":
            return 1.0
        x = examples.x[:: len(examples) // 2000 + 1].astype(np.float64)
        with np.errstate(over="ignore", invalid="ignore"):  # the scores are checked
            variance = float(squares(x - x.mean(axis=0)).mean()) / examples.bias**2
        return AUTO_GAMMA / variance if variance else 1.0
