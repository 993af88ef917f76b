"""`train=kernel`: the averaged perceptron in its dual form. `textbook_kernel.py` has the rule."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from pipeline.config.keys import Amount, Positive
from pipeline.datasets.data import Examples
from pipeline.learners.keys import Degree, Epochs, Gamma
from pipeline.learners.linear.rule import perceptron_curves
from pipeline.learners.training import EpochLearner, Keep, Trainer
from pipeline.model import Array
from pipeline.model.kernel import Kernel, SupportVectors
from pipeline.model.maths import squares
from pipeline.model.predictor import Predictor
from pipeline.runtime.errors import KeyOfAnotherKind

# What `auto` means. Other numbers would change the weights of stored runs.
AUTO_EXAMPLES, AUTO_PASSES = 180_000, 20
AUTO_GAMMA, AUTO_DEGREE = 2, 7

WORTH_COMPILED_CODE = 2**30  # multiplications. Loading that code takes about a second


class KernelRule(EpochLearner):
    kernel: Literal["poly", "rbf"]
    degree: Degree = "auto"  # stays so only for `rbf`, whose config then lacks the key
    gamma: Gamma
    margin: Amount
    learning_rate: Positive
    epochs: Epochs
    keep: Keep

    @model_validator(mode="before")
    @classmethod
    def _with_degree(cls, keys: dict[str, Any]) -> dict[str, Any]:
        if keys.get("kernel") == "poly" and keys.get("degree", "auto") == "auto":
            return keys | {"degree": AUTO_DEGREE}
        return keys

    @model_serializer(mode="wrap")
    def _without_degree(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        keys: dict[str, Any] = dump(self)
        if self.degree == "auto":
            del keys["degree"]
        return keys

    def check(self) -> None:
        if self.kernel == "rbf" and self.degree != "auto":
            message = "train.kernel=rbf has no train.degree. It is for train.kernel=poly."
            raise KeyOfAnotherKind(message, "train.degree")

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

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Trainer:
        from pipeline.learners.kernel.state import KernelState

        degree = int(self.degree) if self.kernel == "poly" else 0
        kernel = Kernel(degree, self._gamma(examples), examples.bias**2)
        planned = self.planned(examples.y)
        ledger = KernelState(kernel, examples, n_classes, self.learning_rate, self.margin, planned)
        return Trainer(self, ledger, seed, self.keep, ledger.scores)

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


class StoredSupportVectors(SupportVectors):
    """For our own commands: the compiled twin gives the same bits, and is used where it pays."""

    def scores(self, x: Array) -> Array:
        if len(x) * len(self.vectors) * (x.shape[1] + 20) < WORTH_COMPILED_CODE:
            return super().scores(x)
        from pipeline.learners.kernel.state import CompiledSupportVectors

        return CompiledSupportVectors(self.kernel, self.vectors, self.votes, self.scale).scores(x)
