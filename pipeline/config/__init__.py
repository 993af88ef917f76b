"""A run's config as frozen, validated values. Today's defaults live in `conf/`, and only there."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from pipeline.config import steps, tuning
from pipeline.config.data import DataConfig
from pipeline.config.keys import Count, Meaning, Section, Seed, Text, flatten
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
    """The longest sequence of words in free text that becomes one feature. 1 uses single words, and
    2 adds pairs of neighbouring words. See text.md."""
    deskew: bool = False
    """Whether each image is sheared upright and centred before training. See learners.md."""
    steps: Names = ()
    """Preprocessing steps, in order: the names of transformers of scikit-learn or of your plugin,
    as in `"features.steps=[PCA]"`. See classifiers.md."""
    degree: Annotated[Count, Field(le=100)] = 1
    """Adds the powers and products of the features up to this degree (polynomial features). With 2,
    `a` and `b` gain `a²`, `ab` and `b²`, and a linear model can solve XOR."""
    # These two belong to `steps`, and are not transforms themselves.
    params: Arguments = Field(default_factory=dict)
    """The arguments of each step, as in `features.params.PCA.n_components=20`."""
    in_plugin: Names = ()
    """The steps that are your plugin's, although scikit-learn has classes of the same names."""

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
    """Whether the run draws and stores its plots. See figures.md."""
    model: Annotated[bool, Meaning.DISPLAY]
    """Whether the run stores an MLflow model, which MLflow can load and serve. `perceptron predict`
    works without it. See models.md."""
    replay: Annotated[bool, Meaning.DISPLAY]
    """Whether the run stores an animation of its training. It has a frame for each update if there
    are up to 40, and otherwise at most 30 frames. `replay.gif` plays by itself. `replay.html` can
    be stepped through, also in the UI's preview, and needs no network."""
    separability: Annotated[bool, Meaning.DISPLAY]
    """Whether the run checks if its training set is linearly separable. It needs two classes. See
    [below](#the-proof-of-separability)."""
    metric: Annotated[str, Meaning.DISPLAY] = "auto"  # `validation.py` looks it up in the table
    """The validation metric by which a comparison or a search chooses: `accuracy`,
    `balanced_accuracy`, `f1`, `auc`, or one of `report.metrics`. `auto` is balanced accuracy if one
    class has more than twice the rows of another, and otherwise accuracy. See statistics.md."""
    metrics: Annotated[tuple[Text, ...], Meaning.DISPLAY] = ()
    """Your own metrics: the names of functions `f(y_true, y_pred)` in your plugin. Each returns a
    number, where higher is better, which is stored as `val/NAME` and `test/NAME`."""
    figures: Annotated[tuple[FunctionName, ...], Meaning.DISPLAY] = ()
    """Your own figures: the names of functions `f(run)` in your plugin. Each returns a Matplotlib
    figure, which is stored as `NAME.png`. See figures.md."""

    @property
    def uses_plugin(self) -> bool:
        return bool(self.metrics or self.figures)


class Config(Section):
    """All the settings of a run. The run stores them, and a rerun replays them."""

    dataset: SerializeAsAny[DataConfig]
    features: Features
    train: SerializeAsAny[Learner]
    seed: Seed
    """The random seed of the training: the initial weights, the order of the examples, and the
    `random_state` of classifiers and steps. It never changes the data or the split, which follow
    `dataset.seed`."""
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
        by_section = {name: section.ineffective_keys() for name, section in sections.items()}
        found = flatten(by_section | {"train": tuning.ineffective_keys(self.train)})
        if not self.uses_seed:
            found["seed"] = "this learner uses no random numbers. dataset.seed changes the split"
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
        words = [self.dataset.title]
        if self.features.ngrams != Features().ngrams:
            words.append(f"ngrams{self.features.ngrams}")
        for key, value in self.features.in_use().items():
            if key == "steps":
                words += value
            else:
                words.append(f"{key}{value}" if type(value) in (int, float, str) else key)
        return "-".join([*words, self.train.title, f"s{self.seed}"])


class Tracking(Section):
    """The store, and the experiment, name and tags of a run. Its stored config lacks these."""

    uri: Annotated[Text | None, Meaning.LITERAL] = None
    """The MLflow store, such as `sqlite:///other.db` or a server's address. `null` means
    `MLFLOW_TRACKING_URI`, or else `mlflow.db` in the current folder. A URI with a password must
    come from that variable. See store.md."""
    experiment: Annotated[ShortText | None, Meaning.NAME] = None
    """The MLflow experiment, which is a named group of runs. `null` means `MLFLOW_EXPERIMENT_NAME`
    or `MLFLOW_EXPERIMENT_ID`, or else `perceptron-lab`. Subcommands look in all experiments unless
    one is named."""
    name: Annotated[ShortText | None, Meaning.NAME] = None
    """The name of the run or the sweep. `null` makes one from the config, such as
    `mnist-2v5-lesson-s0`."""
    tags: Annotated[Tags, Meaning.NAME] = Field(default_factory=dict)
    """Your own tags for a run, or for a sweep and its jobs, as in `tracking.tags.team=vision`. The
    names that a run sets itself are refused. See format.md."""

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
