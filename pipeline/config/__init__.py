"""A run's config as frozen, validated values. Today's defaults live in `conf/`, and only there."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from pipeline.config import steps, tuning
from pipeline.config.data import DataConfig
from pipeline.config.keys import Count, Meaning, Section, Seed, Text
from pipeline.config.learner import Learner
from pipeline.config.steps import Arguments, Names
from pipeline.config.tags import Tags
from pipeline.runtime.errors import PASSWORD_IN_CONFIG, BadInput
from pipeline.runtime.secrets import PASSWORD

MAX_POINTS = 10_000  # on a learning curve
ShortText = Annotated[Text, Field(max_length=200)]
FunctionName = Annotated[str, Field(pattern=r"^\w{1,100}$")]


class Features(Section):
    """The table of transforms, in the order in which they are applied.

    The code for the key `KEY` is in `model/transform_KEY.py`. At its default here, a key is off.
    """

    # Free text is encoded with the other columns, before all these transforms: see model/text.py.
    ngrams: Annotated[Count, Field(le=5)] = 2
    deskew: bool = False
    steps: Names = ()
    degree: Annotated[Count, Field(le=100)] = 1
    # These two belong to `steps`, and are no transforms.
    params: Arguments = Field(default_factory=dict)
    in_plugin: Names = ()  # those that are the plugin's, though scikit-learn has their names

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def unused_keys(self) -> list[str]:
        return [key for key in ("params", "in_plugin") if not getattr(self, key)]

    @property
    def uses_plugin(self) -> bool:
        return any(step.uses_plugin for step in steps.of(self))

    @property
    def uses_seed(self) -> bool:
        return any(step.uses_seed for step in steps.of(self))

    def in_use(self) -> dict[str, Any]:
        """Returns the keys that are switched on, with their values as plain data."""
        others = {"ngrams", "params", "in_plugin"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=others)


class Report(Section):
    plots: Annotated[bool, Meaning.DISPLAY]
    model: Annotated[bool, Meaning.DISPLAY]
    replay: Annotated[bool, Meaning.DISPLAY]
    separability: Annotated[bool, Meaning.DISPLAY]
    metric: Annotated[str, Meaning.DISPLAY] = "auto"  # `validation.py` looks it up in the table
    metrics: Annotated[tuple[Text, ...], Meaning.DISPLAY] = ()  # functions in the plugin
    figures: Annotated[tuple[FunctionName, ...], Meaning.DISPLAY] = ()

    @property
    def uses_plugin(self) -> bool:
        return bool(self.metrics or self.figures)


class Config(Section):
    """All the settings of a run. The run stores them, and a rerun replays them."""

    dataset: SerializeAsAny[DataConfig]
    features: Features
    train: SerializeAsAny[Learner]
    seed: Seed
    report: Report

    @model_validator(mode="after")
    def _bounded_curve(self) -> Self:
        if (every := self.train.log_every) and self.train.length > every * MAX_POINTS:
            raise ValueError(
                f"train.log_every={every} gives a curve of more than {MAX_POINTS:,} points. "
                "Raise it, or leave it out"
            )
        return self

    def ineffective_keys(self) -> dict[str, str]:
        """Returns each dotted key that has no effect in this config, with the reason."""
        sections = {name: section for name, section in self if isinstance(section, Section)}
        found = flatten({name: section.ineffective_keys() for name, section in sections.items()})
        found = {key: why for key, why in found.items() if not key.startswith("train.")}
        found |= flatten(tuning.ineffective_keys(self.train), "train.")
        if not self.uses_seed:
            found["seed"] = "this learner draws no random numbers. dataset.seed changes the split"
        if "source" not in type(self.dataset).model_fields:
            found["dataset.source"] = "only the MNIST datasets have a source"
        if "text" not in type(self.dataset).model_fields:
            found["features.ngrams"] = "this dataset has no free text"
        return found

    @property
    def uses_seed(self) -> bool:
        """Whether `seed` can change the result."""
        return self.features.uses_seed or any(c.uses_seed for c in tuning.candidates(self.train))

    @property
    def is_exact(self) -> bool:
        """Whether every machine gives the same bits, which only our own code promises."""
        return self.train.is_exact and not self.features.steps

    @property
    def uses_plugin(self) -> bool:
        return any(section.uses_plugin for _, section in self if isinstance(section, Section))

    def plain(self) -> dict[str, Any]:
        """Returns the config as nested dictionaries, which JSON can hold."""
        return self.model_dump(mode="json")

    def dotted(self) -> dict[str, Any]:
        """Returns the value of each dotted key, such as `train.epochs`."""
        return flatten(self.plain())

    def params(self) -> dict[str, str]:
        """Returns the config as MLflow's params."""
        return as_params(self.plain())

    @property
    def run_name(self) -> str:
        """The default name of the run, such as `mnist-2v5-deskew-degree2-lesson-s0`."""
        transforms = [
            f"{key}{value}" if type(value) in (int, float, str) else key
            for key, value in self.features.in_use().items()
        ]
        transforms = ["-".join(self.features.steps) if t == "steps" else t for t in transforms]
        if self.features.ngrams != Features().ngrams:
            transforms.insert(0, f"ngrams{self.features.ngrams}")
        return "-".join([self.dataset.title, *transforms, self.train.title, f"s{self.seed}"])


class Tracking(Section):
    """The store, and the experiment, name and tags of a run. Its stored config lacks these."""

    uri: Annotated[Text | None, Meaning.LITERAL] = None
    experiment: Annotated[ShortText | None, Meaning.NAME] = None
    name: Annotated[ShortText | None, Meaning.NAME] = None
    tags: Annotated[Tags, Meaning.NAME] = Field(default_factory=dict)

    @field_validator("uri")
    @classmethod
    def _no_password(cls, uri: str | None) -> str | None:
        if uri and PASSWORD.search(uri):
            raise BadInput(PASSWORD_IN_CONFIG)
        return uri


def as_params(plain: Mapping[str, Any]) -> dict[str, str]:
    """Returns each dotted key's value as typed in an override, cut to MLflow's length limit."""
    return {
        key: (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:6000]
        for key, value in flatten(plain).items()
    }


def is_config_key(key: str) -> bool:
    """Whether a param lies in a section of the config. Users may log others of their own."""
    return key.partition(".")[0] in Config.model_fields


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns nested dictionaries as one dictionary with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
