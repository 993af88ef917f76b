"""The `train` section of a config. A learner holds its own keys, and says how it trains.

The learners themselves, and the table of their names, are in `pipeline/learners/`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from pipeline.config.keys import Amount, Count, Meaning, Section, Text, Whole, flatten, nested
from pipeline.runtime.errors import BadInput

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


Epochs = Annotated[Whole | Literal["auto"], should_be("auto, or a whole number that is 0 or more")]
Keep = Literal["last", "average", "best"]
Margin = Annotated[Amount | Literal["auto"], should_be("auto, or a number that is 0 or more")]


class ByData(NamedTuple):
    """What `auto` means for a key whose automatic value depends on the data."""

    usual: float
    for_text: float

    def value(self, has_text: bool) -> float:
        return self.for_text if has_text else self.usual


class Learner(Section):
    """A subclass adds its keys as fields, and implements `checkpoints`."""

    counter: ClassVar[str] = "epoch"  # what a checkpoint's position counts: "epoch" or "iteration"
    is_exact: ClassVar[bool] = True  # whether a training gives the same bits on every machine
    by_data: ClassVar[Mapping[str, ByData]] = {}  # the keys whose `auto` depends on the data

    name: str
    """The kind of learner, which `train=NAME` sets."""
    log_every: Annotated[Count | None, Meaning.DISPLAY]
    """The number of iterations or epochs between two points of the learning curve. `null` gives at
    most about 100 points. The limit is 10,000 points."""
    tune: dict[str, Any] | None = None
    """Hyperparameter tuning: for a key of the learner, a list of values to choose from by
    cross-validation inside the training set, as in `"train.tune.margin=[0,1,5]"` or
    `"train.tune.params.C=[1,10]"`. In a rerun, `"~train.tune.KEY"` removes one list, and
    `train.tune=null` all. See tuning.md."""
    tune_folds: Annotated[Whole, Field(ge=2, le=100)] = 3
    """The number of folds of the cross-validation for `train.tune`."""
    tune_metric: Text | None = None  # `validation.py` fills it in from `report.metric`
    """The metric by which `train.tune` chooses. It takes the values of `report.metric`, and `null`
    copies that key. The run stores the copy, so a rerun with another `report.metric` trains the
    same model."""

    @field_validator("tune", mode="before")
    @classmethod
    def _lists_of_values(cls, tune: Any) -> Any:
        if tune is not None and not isinstance(tune, dict):
            raise ValueError('should name a key, as in "train.tune.margin=[0,1,5]"')
        lists = {key: values for key, values in flatten(tune or {}).items() if values is not None}
        for key, values in lists.items():
            if not isinstance(values, list) or not values:
                raise ValueError(
                    f'train.tune.{key} should be a list in brackets: "train.tune.{key}=[A,B,C]"'
                )
        return nested(dict(sorted(lists.items()))) or None

    def unused_keys(self) -> list[str]:
        return [] if self.tune else ["tune", "tune_folds", "tune_metric"]

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def dotted(self) -> dict[str, Any]:
        """Returns the value of each key, such as `margin` or `params.C`."""
        return flatten(self.model_dump(mode="json"))

    @property
    def tuning_grid(self) -> dict[str, list[Any]]:
        """The values to try for each tuned key, such as `margin` or `params.C`."""
        return flatten(self.tune or {})

    def with_values(self, values: Mapping[str, Any], without: Collection[str] = ()) -> Self:
        """Returns a tuned learner with these values, such as a run's `tuned`, and no tuning."""
        if not self.tune:
            return self
        keys = flatten(dict(self) | {"tune": None}) | dict(values)
        return self.model_validate(nested({k: v for k, v in keys.items() if k not in without}))

    @abstractmethod
    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        """Trains, and yields a checkpoint now and then. Only the last has a `stop_reason`."""

    def check(self) -> None:
        """Raises BadInput for keys that can't be trained with. Opening a stored run skips this."""

    def check_data(self, n_classes: int, count_features: Callable[[], int], is_image: bool) -> None:
        """Raises BadInput for keys that don't suit the data.

        `count_features` may be slow, as it fits the transforms. `is_image` says whether the
        features are still the pixels of an image.
        """

    def checkpoints_without_curve(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        """Trains as `checkpoints` does, but only the last checkpoint needs to hold its weights."""
        return self.checkpoints(examples, n_classes, seed)

    def for_data(self, has_text: bool) -> Self:
        """Returns the learner with values for the keys whose `auto` depends on the data."""
        keys = self.by_data.keys() - self.unused_keys()
        values = {k: self.by_data[k].value(has_text) for k in keys if getattr(self, k) == "auto"}
        return self.model_copy(update=values) if values else self

    @property
    def takes_sparse(self) -> bool:
        """Whether the learner takes sparse rows as they are. If not, it is given dense ones."""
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
    """Whether each epoch shows the examples in a new random order. `false` keeps the order of the
    data."""
    balance: bool = False
    """Whether each epoch repeats rows of the smaller classes until every class comes equally often
    (oversampling). It helps if a class is rare."""
    jitter: Annotated[Whole, Field(le=5)] = 0
    """For images: each epoch also shows copies that are shifted by up to this many pixels (data
    augmentation). 1 makes an epoch 5 times as long, and 2 makes it 13 times."""
    epochs: Epochs
    """The maximum number of epochs, which are passes over the training set. Training stops early
    after an epoch with no update."""

    @abstractmethod
    def begin(self, examples: "Examples", n_classes: int, seed: int) -> "Trainer":
        """Returns a trainer that holds the initial weights."""

    def checkpoints(
        self, examples: "Examples", n_classes: int, seed: int
    ) -> Iterator["Checkpoint"]:
        return self.begin(examples, n_classes, seed).checkpoints()

    def check_data(self, n_classes: int, count_features: Callable[[], int], is_image: bool) -> None:
        if self.jitter and not is_image:
            raise BadInput(
                "train.jitter moves images, but these features are not pixels. It can't be "
                "combined with features.degree or features.steps. For a file whose rows are "
                "square images, add dataset.scale=pixels."
            )

    def max_epochs(self, pass_length: int) -> int:
        """Returns the highest number of passes, if each pass has this many examples."""
        if self.epochs == "auto":
            return min(math.ceil(self.auto_examples / pass_length), self.auto_epochs)
        return self.epochs

    @property
    def length(self) -> int:
        return self.max_epochs(pass_length=1)
