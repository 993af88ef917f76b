"""The keys of each dataset."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    field_validator,
)

from pipeline.config.values import (
    Amount,
    FilePath,
    Fraction,
    Positive,
    Section,
    Seed,
    Text,
    Whole,
)


class Data(Section):
    seed: Seed
    val_fraction: Fraction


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
    scale: Literal["auto", "standard", "pixels", "none"]
    merge_case: bool | None

    @field_validator("drop", "categorical", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else () if value is None else (value,)


DataConfig = Synthetic | Xor | Mnist | MnistPair | File
