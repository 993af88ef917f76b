"""The keys of each dataset."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
)

from pipeline.config.values import (
    Amount,
    Count,
    FilePath,
    Fraction,
    Positive,
    Section,
    Seed,
    Text,
    Whole,
)

UNSPLIT = {
    **dict.fromkeys(("val_fraction", "test_fraction", "folds", "label_noise"), 0),
    **{"repeats": 1, "train_size": None, "scale": "auto"},
}


class Data(Section):
    seed: Seed
    val_fraction: Fraction
    folds: Annotated[Whole, Field(le=1000)] = 0
    repeats: Annotated[Count, Field(le=100)] = 1
    train_size: int | float | None = None  # a number of rows, or up to 1 a share
    label_noise: Annotated[Amount, Field(le=1)] = 0.0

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
            raise ValueError("only folds are repeated: add dataset.folds=5")
        return repeats

    @field_validator("train_size", mode="before")
    @classmethod
    def _count_or_share(cls, size: Any) -> Any:
        if size in (None, "all"):
            return None
        if type(size) not in (int, float) or not (0 < size <= 1 or (size > 1 and size % 1 == 0)):
            raise ValueError("should be a number of rows, a share up to 1, or all")
        return int(size) if size > 1 else float(size)

    def unsplit(self) -> Self:
        """The same for all configs that have the same rows, and differ in how they split them."""
        neutral = {key: value for key, value in UNSPLIT.items() if key in type(self).model_fields}
        if not isinstance(self, Synthetic | Xor | Shapes):  # whose seed makes the rows
            neutral["seed"] = 0
        return self.model_copy(update=neutral)

    def unsettled(self, changed: Iterable[str]) -> Self:
        """A stored config whose keys `changed` (such as `label`) have just got new values.

        The guesses that rested on their old values are open again.
        """
        return self


class Synthetic(Data):
    name: Literal["synthetic"]
    n_samples: Annotated[Whole, Field(ge=4, le=10**7)]
    class_sep: Annotated[Positive, Field(le=10**6)]
    flip_y: Annotated[Amount, Field(le=1)]
    test_fraction: Fraction


class Xor(Data):
    name: Literal["xor"]
    n_samples: Annotated[Whole, Field(ge=4, le=10**7)]
    noise: Annotated[Amount, Field(le=10**6)]
    test_fraction: Fraction


class Shapes(Data):
    name: Literal["moons", "circles"]
    n_samples: Annotated[Whole, Field(ge=4, le=10**7)]
    noise: Annotated[Amount, Field(le=10**6)]
    test_fraction: Fraction


class Mnist(Data):
    name: Literal["mnist"]
    source: Literal["mnist", "fashion", "sample"]


class MnistPair(Data):
    name: Literal["mnist_pair"]
    source: Literal["mnist", "fashion", "sample"]
    pair: str

    @field_validator("pair", mode="before")
    @classmethod
    def _two_digits(cls, value: Any) -> str:
        pair = "v".join(map(str, value)) if isinstance(value, list) else str(value).lower()
        if not re.fullmatch(r"[0-9]v[0-9]", pair) or pair[0] == pair[2]:
            raise ValueError("should be two different digits from 0 to 9, such as 2v5")
        return pair


class Reading(Section):
    """What settles a file's ambiguities. None is automatic."""

    encoding: Text | None
    delimiter: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    skip_rows: Whole | None
    sheet: Text | None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value or "", value)
        if value is not None and (len(value) != 1 or value in '"\r\n'):
            raise ValueError("should be one character, or the word tab or space")
        return value


class File(Reading, Data):
    name: Literal["file"]
    path: FilePath
    test_path: FilePath | None
    test_fraction: Fraction
    label: Text | None
    pair: tuple[Text, Text] | Text | None
    drop: tuple[Text, ...]
    categorical: tuple[Text, ...]
    scale: Literal["auto", "standard", "sparse", "pixels", "none"]
    merge_case: bool | None

    @field_validator("drop", "categorical", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)


DataConfig = Synthetic | Xor | Shapes | Mnist | MnistPair | File
