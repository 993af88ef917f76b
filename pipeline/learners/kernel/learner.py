"""`train=kernel`: the averaged perceptron in its dual form. `textbook.py` has the rule."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr

from pipeline.config.keys import Count, Positive
from pipeline.config.learner import ByData, EpochLearner, Epochs, Keep, Margin, should_be
from pipeline.datasets.data import Examples
from pipeline.learners.linear.learner import TEXT_MARGIN, perceptron_curves
from pipeline.learners.training import Trainer, planned_examples
from pipeline.model import Array
from pipeline.model.kernel import Kernel, SupportVectors
from pipeline.model.maths import squares
from pipeline.model.predictor import Predictor
from pipeline.runtime.errors import KeyOfAnotherKind

# What `auto` means, here and in the class. Other numbers would change the weights of stored runs.
AUTO_GAMMA = ByData(2, for_text=0.5)  # for `rbf`, before it is divided by the variance

MIN_WORK_TO_COMPILE = 2**30  # multiplications. Loading the compiled code takes about a second

Degree = Annotated[
    Annotated[Count, Field(le=100)] | Literal["auto"],
    should_be("auto, or a whole number from 1 to 100"),
]
Gamma = Annotated[Positive | Literal["auto"], should_be("auto, or a number above 0")]


class KernelLearner(EpochLearner):
    """The kernel perceptron: the rows that it got wrong vote on each new row, by similarity."""

    auto_examples = 180_000
    auto_epochs = 20
    # Two texts share few terms, so at a high degree each text is similar only to itself.
    by_data: ClassVar[Mapping[str, ByData]] = {
        "degree": ByData(7, for_text=2),
        "margin": ByData(0.3, for_text=TEXT_MARGIN),
    }

    epochs: Epochs
    """The maximum number of epochs, which are passes over the training set. `auto` is enough to see
    180,000 examples, and at most 20."""
    kernel: Literal["poly", "rbf"]
    """The measure of similarity between two rows. `poly` is `(gamma · x·y + 1)^degree`, scaled so
    that a row and itself give 1. `rbf` is `exp(−gamma · ‖x − y‖²)`."""
    degree: Degree = "auto"  # `rbf` keeps "auto", and its stored config omits the key
    """The degree of the `poly` kernel. `auto` is 7, or 2 for free text. Degree 1 is the plain dot
    product, and is not scaled. `rbf` refuses a degree, but in a sweep over both kernels it runs
    once for all degrees."""
    gamma: Gamma
    """The factor `gamma` in the kernel. `auto` is 1 for `poly`. For `rbf` it is 2, or 0.5 for
    free text, divided by the sum of the features' variances. Larger values let the boundary bend
    more."""
    margin: Margin
    """An example that is classified correctly still makes an update if its score times its label
    (+1 or −1) is below this. `auto` is 0.3, or 2 for free text."""
    learning_rate: Positive
    """How much an update adds to the vote of its example."""
    keep: Keep
    """Which votes become the model: the `last`, their `average`, or those of the `best` epoch, as
    for the linear learners."""

    _auto_gamma: float = PrivateAttr(AUTO_GAMMA.usual)

    def for_data(self, has_text: bool) -> Self:
        """`gamma` stays `auto`, because each fold works it out from its own rows."""
        learner = super().for_data(has_text).model_copy()
        learner._auto_gamma = AUTO_GAMMA.value(has_text)
        return learner

    def unused_keys(self) -> list[str]:
        is_poly = self.kernel == "poly" and "poly" in self.tuning_grid.get("kernel", ["poly"])
        has_degree = is_poly or self.degree != "auto"
        return [*super().unused_keys(), *([] if has_degree else ["degree"])]

    def check(self) -> None:
        if self.kernel == "rbf" and self.degree != "auto":
            message = "train.kernel=rbf has no train.degree. It is for train.kernel=poly."
            raise KeyOfAnotherKind(message, "train.degree")

    @property
    def uses_seed(self) -> bool:
        return self.shuffle

    def begin(self, examples: Examples, n_classes: int, seed: int) -> Trainer:
        from pipeline.learners.kernel.fast import KernelState

        degree = int(self.degree) if self.kernel == "poly" else 0
        kernel = Kernel(degree, self._gamma(examples), examples.bias**2)
        planned = planned_examples(self, examples.y)
        margin = float(self.margin)
        state = KernelState(kernel, examples, n_classes, self.learning_rate, margin, planned)
        return Trainer(self, state, seed, self.keep, state.scores)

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
        with np.errstate(over="ignore", invalid="ignore"):  # overflow is found later, in the scores
            variance = float(squares(x - x.mean(axis=0)).mean()) / examples.bias**2
        return self._auto_gamma / variance if variance else 1.0


class StoredSupportVectors(SupportVectors):
    """A loaded model that switches to the compiled twin when it has many rows to score."""

    def scores(self, x: Array) -> Array:
        if len(x) * len(self.vectors) * (x.shape[1] + 20) < MIN_WORK_TO_COMPILE:
            return super().scores(x)
        from pipeline.learners.kernel.fast import CompiledSupportVectors

        return CompiledSupportVectors(self.kernel, self.vectors, self.votes, self.scale).scores(x)
