"""A run's config as frozen, validated values. Today's defaults live in `conf/`, and only there."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from pipeline.config.data import DataConfig, File, Mnist, MnistPair
from pipeline.config.learner import Learner
from pipeline.config.values import (
    Count,
    Section,
    Seed,
    Text,
)
from pipeline.runtime.errors import PASSWORD, PASSWORD_IN_CONFIG, BadInput
from pipeline.runtime.text import shortened

MAX_POINTS = 10_000  # on a learning curve


class Features(Section):
    degree: Annotated[Count, Field(le=100)]
    deskew: bool = False


class Report(Section):
    plots: bool
    model: bool
    replay: bool
    separability: bool
    metric: Literal["auto", "accuracy", "balanced_accuracy", "f1", "auc"] = "auto"


class Config(Section):
    """All that a run stores and a rerun replays."""

    dataset: Annotated[DataConfig, Field(discriminator="name")]
    features: Features
    train: SerializeAsAny[Learner]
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

    def params(self) -> dict[str, str]:
        """Each value as one would type it in an override, within MLflow's limit."""
        return {
            key: (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:6000]
            for key, value in self.dotted().items()
        }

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
        deskew = "-deskew" if self.features.deskew else ""
        return f"{subject}{deskew}{degree}-{self.train.title}-s{self.seed}"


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
