"""The keys of the linear learners: `train=lesson`, `classic`, `averaged` and `pocket`.

Checking the default config imports this file, so NumPy and Numba are imported inside functions.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from pipeline.config.keys import Positive, Whole
from pipeline.config.learner import ByData, EpochLearner, Keep, Learner, Margin, should_be
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted

if TYPE_CHECKING:
    from pipeline.datasets.data import Examples
    from pipeline.learners.training import Checkpoint, OneVsRestState, Trainer
    from pipeline.model import Array
    from pipeline.model.predictor import Predictor

TEXT_MARGIN = 2.0  # for rows of length 1. docs/guides/text.md says how it was chosen
NAME_BY_KEEP = {"last": "classic", "average": "averaged", "best": "pocket"}

Weight = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Init = Annotated[
    Literal["zeros", "random"] | tuple[Weight, ...],
    should_be('zeros, random, or a list of weights with the bias last: "train.init=[1,-1,0]"'),
]


class LinearLearner(Learner):
    """The keys of the perceptron rule, which all four learners share."""

    by_data: ClassVar[Mapping[str, ByData]] = {"margin": ByData(0.0, for_text=TEXT_MARGIN)}

    learning_rate: Positive
    """The size of an update: the weights change by this number times `t·x`, where `x` is the
    example and `t` is its label, +1 or −1. From zero weights and with a margin of 0, it changes no
    prediction."""
    margin: Margin
    """An example that is classified correctly still makes an update if its score `w·x` times its
    label (+1 or −1) is below this. `auto` is 0, or 2 for free text."""
    init: Init
    """The initial weights. `random` draws them from a normal distribution. For two classes you can
    list them, with the bias last: `"train.init=[1,-1,0]"`. These are the weights of the scaled
    features, whatever the learning rate."""
    init_scale: Positive
    """The standard deviation of the initial weights, with `train.init=random`."""

    @property
    def takes_sparse(self) -> bool:
        return True

    def ineffective_keys(self) -> dict[str, str]:
        start = "at zero" if self.init == "zeros" else "as train.init lists them"
        reason = f"the weights start {start}. Add train.init=random"
        return {} if self.init == "random" else {"init_scale": reason}

    def check_data(self, n_classes: int, count_features: Callable[[], int], is_image: bool) -> None:
        super().check_data(n_classes, count_features, is_image)
        self._check_init(n_classes, count_features)

    def _check_init(self, n_classes: int, count_features: Callable[[], int]) -> None:
        if isinstance(self.init, str):
            return
        if n_classes > 2:
            raise BadInput(
                f"train.init lists the weights for two classes, but the data has {n_classes:,} "
                "classes. Choose two with dataset.pair, or use train.init=zeros or random."
            )
        if len(self.init) != (width := count_features()) + 1:
            raise BadInput(
                f"train.init has {counted(len(self.init), 'number')}, but needs {width + 1:,}: a "
                f"weight for each of the {counted(width, 'feature')}, and then the bias."
            )

    def initial_state(
        self, examples: "Examples", n_classes: int, seed: int, averaging: bool = False
    ) -> "OneVsRestState":
        """Two classes need one perceptron, and more classes need one each."""
        import numpy as np

        from pipeline.datasets.data import normal, random_stream
        from pipeline.learners.linear.exact import ExactState, common_denominator
        from pipeline.learners.linear.fast import LinearState
        from pipeline.learners.linear.fast_sparse import SparseLinearState
        from pipeline.model.sparse import is_sparse

        self._check_init(n_classes, lambda: examples.x.shape[1])  # a fold may have other features
        rate = self.learning_rate
        weights = np.zeros((1 if n_classes == 2 else n_classes, examples.x.shape[1] + 1))
        if self.init == "random":
            with np.errstate(over="ignore"):
                weights = normal(random_stream(seed, "init"), weights.shape) * self.init_scale
        elif isinstance(self.init, tuple):
            if factor := common_denominator(examples, self.init, rate):
                return ExactState(examples, self.init, rate, float(self.margin), averaging, factor)
            weights[0] = self.init
        state = SparseLinearState if is_sparse(examples.x) else LinearState
        return state(examples, weights, rate, float(self.margin), averaging)

    def measure(self, predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
        return perceptron_curves(predictor, z, y)


class Lesson(LinearLearner):
    """The perceptron rule, on a random positive example and then a random negative one, in turn."""

    counter = "iteration"

    iterations: Whole
    """The number of iterations. Each trains on one positive and one negative example."""

    @property
    def length(self) -> int:
        return self.iterations

    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        return self.train(self.initial_state(examples, n_classes, seed), seed)

    def train(self, state: "OneVsRestState", seed: int) -> Iterator["Checkpoint"]:
        from pipeline.learners.training import random_pairs

        every = self.log_every or max(10, math.ceil(self.iterations / 100))
        return random_pairs(state, self.iterations, every, seed)


class LinearEpochLearner(LinearLearner, EpochLearner):
    """The perceptron rule, in epochs. These three learners differ only in `train.keep`."""

    epochs: Whole
    keep: Keep
    """Which weights become the model: the `last`, their `average` over all examples seen, or those
    of the `best` epoch. That is the first epoch with the highest training accuracy, or balanced
    accuracy with `train.balance`."""

    @model_validator(mode="before")
    @classmethod
    def _named_for_what_it_keeps(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """For example, `train=pocket train.keep=last` is stored as `classic`."""
        if cls is not LinearEpochLearner:  # a subclass has a rule and a name of its own
            return keys
        return keys | {"name": NAME_BY_KEEP.get(str(keys.get("keep")), "classic")}

    @property
    def uses_seed(self) -> bool:
        return self.shuffle or self.init == "random"

    def checkpoints_without_curve(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        return self.begin(examples, n_classes, seed).checkpoints(keeps_each_pass=False)

    def begin(self, examples: "Examples", n_classes: int, seed: int) -> "Trainer":
        from pipeline.learners.training import Trainer

        state = self.initial_state(examples, n_classes, seed, averaging=self.keep == "average")
        return Trainer(self, state, seed, self.keep)


def perceptron_curves(predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
    """Returns the loss, and the accuracy on positive and on negative examples.

    With more than two classes, these pool the decisions of all the perceptrons.
    """
    import numpy as np

    from pipeline.learners.training import checked_finite

    positive = y[:, None] == np.arange(z.shape[1])  # where t = +1
    mistakes = (z >= 0) != positive
    with np.errstate(over="ignore"):
        loss = checked_finite(predictor.rescaled(np.abs(z[mistakes]).sum()))
    curves = {
        f"train/{name}_accuracy": 1 - np.count_nonzero(mistakes & side) / np.count_nonzero(side)
        for name, side in (("pos", positive), ("neg", ~positive))
    }
    return {name: float(value) for name, value in (curves | {"train/loss": loss}).items()}
