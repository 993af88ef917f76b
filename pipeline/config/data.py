"""The keys of the datasets. Those of `dataset=file` are in `file.py`."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
)

from pipeline.config.keys import (
    Amount,
    Count,
    Fraction,
    Meaning,
    Positive,
    Section,
    Seed,
    Whole,
)


class DataConfig(Section):
    """The keys that every dataset has. Each source adds its own in a subclass."""

    name: str
    """The kind of dataset, which `dataset=NAME` sets."""
    seed: Annotated[Seed, Meaning.SPLITS]
    """The random seed of the split into the training, validation and test sets, and of
    `dataset.train_size` and `dataset.label_noise`."""
    val_fraction: Annotated[Fraction, Meaning.SPLITS]
    """The share of the training rows that is held out as a validation set, for choosing between
    configs."""
    folds: Annotated[Whole, Field(le=1000), Meaning.SPLITS] = 0
    """The number of folds for cross-validation on the training rows: 2 or more, or 0 for none. With
    folds, `dataset.val_fraction` is ignored."""
    repeats: Annotated[Count, Field(le=100), Meaning.SPLITS] = 1
    """How many times the cross-validation is run, each time with newly shuffled folds."""
    train_size: Annotated[int | float | None, Meaning.SPLITS | Meaning.PREPARES] = None
    """How many of the training rows are used: a number of rows such as `100`, or a share such as
    `0.5`. `1`, `all` and `null` mean all of them."""
    label_noise: Annotated[Amount, Field(le=1), Meaning.SPLITS | Meaning.PREPARES] = 0.0
    """The share of the training labels that are made wrong on purpose. Validation and test labels
    stay as they are."""

    @field_validator("folds")
    @classmethod
    def _not_one(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("should be 2 or more, or 0 for none")
        return folds

    @field_validator("repeats")
    @classmethod
    def _of_folds(cls, repeats: int, info: ValidationInfo) -> int:
        if repeats > 1 and not info.data.get("folds"):
            raise ValueError("it repeats a cross-validation, so add dataset.folds=5")
        return repeats

    @field_validator("train_size", mode="before")
    @classmethod
    def _count_or_share(cls, size: Any) -> Any:
        if size in (None, "all"):
            return None
        if type(size) not in (int, float) or not (0 < size <= 1 or (size > 1 and size % 1 == 0)):
            raise ValueError("should be a number of rows, a share up to 1, or all")
        return int(size) if size > 1 else float(size)

    @property
    def title(self) -> str:
        """The dataset's part of a run's name."""
        return self.name

    def check(self) -> None:
        """Raises BadInput if the keys don't fit the code in the plugin that they name."""

    def unsplit(self) -> Self:
        """Returns the config without the keys of the split. Jobs that agree in it share rows."""
        return self.model_copy(update=dict.fromkeys(self.keys_with(Meaning.SPLITS)))

    def with_choices(self, choices: Mapping[str, Any]) -> Self:
        """The config with the values that loading and preprocessing chose, so that it replays."""
        return self

    def after_changing(self, changed: Iterable[str]) -> Self:
        """Returns a stored config with those guesses reset that depend on the `changed` keys."""
        return self


class Generated(DataConfig):
    seed: Seed  # without `Meaning.SPLITS`, as it also makes the rows
    """The random seed that generates the rows, and splits them."""
    n_samples: Annotated[Whole, Field(ge=4, le=10**7)]
    """The number of rows to generate."""
    test_fraction: Annotated[Fraction, Meaning.SPLITS]
    """The share of the rows, taken from the end, that is held out as the test set. With 0, the
    training rows are scored."""


class Synthetic(Generated):
    """Made-up tumours by age and size, from scikit-learn's `make_classification`."""

    class_sep: Annotated[Positive, Field(le=10**6)]
    """How far apart the two classes lie. Larger values make the task easier."""
    flip_y: Annotated[Amount, Field(le=1)]
    """The share of the labels that are drawn at random, in the test set too."""


class Shapes(Generated):
    """Two interleaved half circles, or one circle inside another, from scikit-learn."""

    noise: Annotated[Amount, Field(le=10**6)]
    """The standard deviation of the random noise that is added to each point."""


class Gate(Shapes):
    """The truth table of AND, OR or XOR.

    With `dataset.n_samples=4`, the four corners are both the training set and the test set. More
    rows give a cloud of points around each corner.
    """

    def ineffective_keys(self) -> dict[str, str]:
        reason = "the four corners are used as they are. For noisy points, raise dataset.n_samples"
        draws_rows = self.label_noise or self.val_fraction or self.folds or self.train_size
        keys = ("noise", "test_fraction") if draws_rows else ("noise", "test_fraction", "seed")
        return dict.fromkeys(keys, reason) if self.n_samples == 4 else {}


class Mnist(DataConfig):
    """Images of all ten digits. MNIST has a test set of its own."""

    source: Literal["mnist", "fashion", "sample"]
    """Which images to use: `mnist` for handwritten digits, `fashion` for Fashion-MNIST, or
    `sample`, which needs no download and has the first 500 training and 100 test images of each
    digit. Other datasets accept this key and ignore it."""

    @property
    def title(self) -> str:
        return self.source


class MnistPair(Mnist):
    """Images of two digits."""

    pair: str
    """Two different digits, the positive class first, as in `2v5`."""

    @property
    def title(self) -> str:
        return f"{self.source}-{self.pair}"

    @field_validator("pair", mode="before")
    @classmethod
    def _two_digits(cls, value: Any) -> str:
        pair = "v".join(map(str, value)) if isinstance(value, list) else str(value).lower()
        if not re.fullmatch(r"[0-9]v[0-9]", pair) or pair[0] == pair[2]:
            raise ValueError("should be two different digits from 0 to 9, such as 2v5")
        return pair
