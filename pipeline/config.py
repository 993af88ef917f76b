"""A run's config as frozen, validated values. The defaults live in `conf/`, and only there."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from pipeline.errors import PASSWORD, BadInput
from pipeline.text import shortened

MAX_POINTS = 10_000  # on a learning curve
PASSWORD_IN_CONFIG = (
    "tracking.uri holds a password, and configs get printed and saved. Put the URI in the "
    "environment variable MLFLOW_TRACKING_URI instead."
)


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Whole = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, le=10**15)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[int, BeforeValidator(_no_bool), Field(ge=0, lt=2**32)]
Amount = Annotated[float, BeforeValidator(_no_bool), Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, BeforeValidator(_no_bool), Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[Amount, Field(lt=1)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
FilePath = Annotated[Text, AfterValidator(lambda path: str(Path(path).expanduser().absolute()))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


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


class Rule(Section):
    learning_rate: Positive
    margin: Amount
    init: Literal["zeros", "random"]
    init_scale: Positive
    log_every: Count | None

    @property
    def rate_matters(self) -> bool:
        return self.init == "random" or self.margin > 0


class Lesson(Rule):
    name: Literal["lesson"]
    iterations: Whole

    @property
    def length(self) -> int:
        return self.iterations


class Passes(Rule):
    name: Literal["classic", "averaged", "pocket"]
    epochs: Whole
    shuffle: bool
    keep: Literal["last", "average", "best"]

    @property
    def length(self) -> int:
        return self.epochs


class Features(Section):
    degree: Annotated[Count, Field(le=100)]


class Report(Section):
    plots: bool
    model: bool
    replay: bool
    separability: bool


DataConfig = Synthetic | Xor | Mnist | MnistPair | File


class Config(Section):
    """All that a run stores and a rerun replays."""

    dataset: Annotated[DataConfig, Field(discriminator="name")]
    features: Features
    train: Annotated[Lesson | Passes, Field(discriminator="name")]
    seed: Seed
    report: Report

    @field_validator("dataset", mode="before")
    @classmethod
    def _source_is_for_mnist(cls, value: Any) -> Any:
        """Every dataset accepts `source`, so that one sweep can mix them."""
        if not isinstance(value, dict) or value.get("name") in ("mnist", "mnist_pair"):
            return value
        if value.get("source", "mnist") not in ("mnist", "fashion", "sample"):
            raise ValueError("dataset.source should be mnist, fashion or sample")
        return {key: item for key, item in value.items() if key != "source"}

    @model_validator(mode="after")
    def _bounded_curve(self) -> Self:
        if (every := self.train.log_every) and self.train.length > every * MAX_POINTS:
            raise ValueError(
                f"train.log_every={every} gives a curve of more than {MAX_POINTS:,} points. "
                "Raise it, or leave it out"
            )
        return self

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def dotted(self) -> dict[str, Any]:
        return flatten(self.plain())

    @property
    def run_name(self) -> str:
        """Such as `mnist-2v5-lesson-s0`."""
        data = self.dataset
        if isinstance(data, File):
            subject = shortened(Path(data.path).name.lstrip(".").partition(".")[0])
        elif isinstance(data, Mnist | MnistPair):
            subject = data.source + (f"-{data.pair}" if isinstance(data, MnistPair) else "")
        else:
            subject = data.name
        degree = f"-degree{self.features.degree}" if self.features.degree > 1 else ""
        return f"{subject}{degree}-{self.train.name}-s{self.seed}"


class Tracking(Section):
    """Where a run goes. It is no part of what the run stores."""

    uri: Text | None = None
    experiment: Annotated[Text, Field(max_length=200)] | None = None
    name: Annotated[Text, Field(max_length=200)] | None = None

    @field_validator("uri")
    @classmethod
    def _no_password(cls, uri: str | None) -> str | None:
        if uri and PASSWORD.search(uri):
            raise BadInput(PASSWORD_IN_CONFIG)
        return uri


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        nested = isinstance(value, dict)
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat
