"""The keys of each dataset."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    StrictInt,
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
        """A stored config whose keys `changed` (such as `dataset.label`) have just got new values.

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

    encoding: Text | None = None
    delimiter: str | None = None
    quote: Literal["double", "single", "both", "none"] | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip_rows: Whole | None = None
    sheet: Text | None = None

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = {"tab": "\t", r"\t": "\t", "space": " "}.get(value or "", value)
        if value not in (None, "tabs") and not re.fullmatch(r'[^"\r\n]', value):
            raise ValueError("should be one character, or the word tab, tabs or space")
        return value

    def completed_by(self, other: "Reading") -> Self:
        open_keys = [key for key in Reading.model_fields if getattr(self, key) is None]
        return self.model_copy(update={key: getattr(other, key) for key in open_keys})


class Layout(Reading):
    """How a run read one file. Without a digest, it holds for whichever file is there."""

    sha256: str | None = None  # the start of the digest of its bytes
    names_sha256: str | None = None  # and of that of its columns' names


Columns = tuple[Text, ...]  # each a name, or else a number from 1
AUTOMATIC = {  # the value with which each of these is guessed
    **dict.fromkeys(("label", "left_out", "missing", "keep_na", "group_copies")),
    **dict.fromkeys(("group", "scale"), "auto"),
}


class File(Reading, Data):
    name: Literal["file"]
    path: FilePath
    test_path: FilePath | None
    test_fraction: Fraction
    label: Text | None
    pair: tuple[Text, Text] | Text | None
    drop: Columns
    categorical: Columns
    scale: Literal["auto", "standard", "sparse", "pixels", "none"]
    merge_case: bool | None
    left_out: tuple[StrictInt | Text, ...] | None = None
    missing: tuple[Text, ...] | None = None
    keep_na: Columns | None = None
    group: Text | Columns = "auto"
    group_copies: bool | None = None
    # A run's record, which `settled` writes.
    guessed: tuple[str, ...] = ()  # the keys above whose values the user did not give
    read_as: Layout | None = None
    test_read_as: Layout | None = None

    @field_validator("drop", "categorical", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)

    @field_validator("left_out", "missing", "keep_na", mode="before")
    @classmethod
    def _automatic_or_many(cls, value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        if value is None or list(items) == ["auto"]:
            return None
        return [item for item in items if item != ""]

    @field_validator("group", mode="before")
    @classmethod
    def _word_or_columns(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return cls.as_group(tuple(value))
        return "none" if value is None else value

    @staticmethod
    def as_group(columns: tuple[str, ...]) -> str | tuple[str, ...]:
        return columns[0] if len(columns) == 1 else columns

    @property
    def group_columns(self) -> tuple[str, ...]:
        if isinstance(self.group, tuple):
            return self.group
        return () if self.group in ("auto", "none") else (self.group,)

    def unsplit(self) -> Self:
        guessed = tuple(key for key in self.guessed if key != "scale")
        group = "auto" if self.group == "none" else self.group
        return super().unsplit().model_copy(update={"guessed": guessed, "group": group})

    def settled(self, choices: Mapping[str, Any]) -> Self:
        """With the values that reading and fitting chose."""
        if self.group == "none":
            choices = {key: value for key, value in choices.items() if not key.startswith("group")}
        were_open = {key for key in choices if (key, getattr(self, key)) in AUTOMATIC.items()}
        guessed = tuple(key for key in AUTOMATIC if key in were_open or key in self.guessed)
        return self.model_copy(update={**choices, "guessed": guessed})

    def reopened(self, keys: Iterable[str]) -> Self:
        return self.model_copy(update={key: AUTOMATIC[key] for key in keys if key in AUTOMATIC})

    def unsettled(self, changed: Iterable[str]) -> Self:
        keys = {key.removeprefix("dataset.") for key in changed}
        guessed = tuple(key for key in self.guessed if key not in keys)
        config = self.model_copy(update={"guessed": guessed})
        if keys & set(Reading.model_fields):
            return config.reopened(guessed).model_copy(
                update={"read_as": None, "test_read_as": None}
            )
        if "path" in keys and self.read_as and not self.read_as.sha256:
            config = config.model_copy(update={"read_as": Layout()})
        if keys & {
            "label",
            "pair",
            "drop",
            "categorical",
            "left_out",
            "missing",
            "group",
            "merge_case",
        }:
            return config.reopened(key for key in guessed if key != "label")
        return config


DataConfig = Synthetic | Xor | Shapes | Mnist | MnistPair | File
