"""The `train` section of a config. A learner holds its own keys, and says how it trains.

The learners themselves, and the table of their names, are in `pipeline/learners/`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from pipeline.config.keys import Count, Meaning, Section, Whole

if TYPE_CHECKING:
    from pipeline.datasets.data import Examples
    from pipeline.learners.training import Checkpoint, Trainer
    from pipeline.model import Array
    from pipeline.model.predictor import Predictor


def should_be(words: str) -> WrapValidator:
    """Returns a validator for a key that takes two kinds of value. Its one error names both."""

    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"should be {words}") from None

    return WrapValidator(check)


Epochs = Annotated[Whole | Literal["auto"], should_be("auto, or a whole number from 0 on")]
Keep = Literal["last", "average", "best"]


class Learner(Section):
    """A subclass adds its keys as fields, and implements `checkpoints`."""

    counter: ClassVar[str] = "epoch"  # what a checkpoint's position counts: "epoch" or "iteration"
    is_exact: ClassVar[bool] = True  # whether a training gives the same bits on every machine

    name: str
    log_every: Annotated[Count | None, Meaning.DISPLAY]

    @abstractmethod
    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        """Trains, and yields a checkpoint now and then. Only the last has a `stop_reason`."""

    def check(self) -> None:
        """Raises BadInput for keys that can't be trained with. Opening a stored run skips this."""

    def check_data(self, n_classes: int, count_features: Callable[[], int]) -> None:
        """Raises BadInput for keys that don't suit the data. Counting fits the transforms."""

    @property
    def needs_images(self) -> bool:
        return False

    @property
    def takes_sparse(self) -> bool:
        """Whether it learns from sparse rows as they are. If not, it is given dense ones."""
        return False

    @property
    def title(self) -> str:
        """The learner's part of a run's name."""
        return self.name

    @property
    def length(self) -> int:
        """The highest position that a checkpoint can have."""
        return 1

    @property
    def uses_seed(self) -> bool:
        """Whether `seed` can change the result. If it can't, a comparison needs only one seed."""
        return True

    def measure(self, predictor: "Predictor", z: "Array", y: "Array") -> dict[str, float]:
        """Returns the learner's own curves, such as its loss, from the training rows' scores."""
        return {}


class EpochLearner(Learner):
    """A learner that makes passes over the data. A subclass implements `begin`."""

    # `epochs: auto` makes enough passes to see `auto_examples`, and at most `auto_epochs`.
    auto_examples: ClassVar[int]
    auto_epochs: ClassVar[int]

    shuffle: bool
    balance: bool = False
    jitter: Annotated[Whole, Field(le=5)] = 0
    epochs: Epochs

    @abstractmethod
    def begin(self, examples: "Examples", n_classes: int, seed: int) -> "Trainer":
        """Returns a trainer that holds the initial weights."""

    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        return self.begin(examples, n_classes, seed).checkpoints()

    @property
    def needs_images(self) -> bool:
        return self.jitter > 0

    def max_epochs(self, pass_length: int) -> int:
        """Returns the highest number of passes, if each pass has this many examples."""
        if self.epochs == "auto":
            return min(math.ceil(self.auto_examples / pass_length), self.auto_epochs)
        return self.epochs

    @property
    def length(self) -> int:
        return self.max_epochs(pass_length=1)
