"""From plain data to a config, or to a message that names the key and the way out."""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

from pydantic import ValidationError

from pipeline import learners
from pipeline.config import Config, Features, Report, Tracking
from pipeline.config.keys import Meaning, Section, flatten
from pipeline.config.learner import Learner
from pipeline.datasets.sources import SOURCES
from pipeline.evaluation import metrics
from pipeline.runtime.errors import PASSWORD_IN_CONFIG, BadInput, KeyOfAnotherKind
from pipeline.runtime.text import listed, shortened

AnySection = TypeVar("AnySection", bound=Section)
# The sections that are chosen by name: the names, and the function that gives each one's class.
CHOICES: dict[str, tuple[Collection[str], Callable[[str], type[Section]]]] = {
    "train": (learners.LEARNERS, learners.named),
    "dataset": (SOURCES, lambda name: SOURCES[name].keys),
}
PLAINER = {  # these take the place of pydantic's own messages
    "int_from_float": "should be a whole number (in a search, use range() for it)",
    "bool_parsing": "should be true or false",
}


def validate(plain: Any) -> Config:
    """Returns the config of plain data. Nothing in that is interpolated, imported or called."""
    if not isinstance(plain, dict):
        raise BadInput("A config should be a mapping, with lines such as `key: value`.")
    chosen = {section: _chosen_section(section, plain) for section in CHOICES}
    config = _validated(Config, plain | chosen, [], plain)
    metrics.check_plugin_names(config.report.metrics)
    metrics.check_choice("report.metric", config.report.metric, config.report.metrics)
    if getattr(config.dataset, "text", ()) == ():  # otherwise only the data can tell
        config = config.model_copy(update={"train": config.train.for_data(has_text=False)})
    return _with_tune_metric(config) if config.train.tune else config


def _with_tune_metric(config: Config) -> Config:
    """Records the metric that tuning chooses by, so that `report.metric` never changes a model."""
    metric = config.train.tune_metric or config.report.metric
    metrics.check_choice("train.tune_metric", metric, config.report.metrics)
    train = config.train.model_copy(update={"tune_metric": metric})
    return config.model_copy(update={"train": train})


def _chosen_section(section: str, plain: dict[str, Any]) -> Section:
    """The `train` or `dataset` section, whose `name` says which keys it has."""
    keys = plain.get(section)
    if not isinstance(keys, dict) or "name" not in keys:
        raise BadInput(f"{section}.name has no value. Add {section}=…, or `name: …` to your YAML.")
    name, (names, class_of) = str(keys["name"]), CHOICES[section]
    if name not in names:
        raise BadInput(f"{section}.name is {shortened(name)}. Choose from: {listed(names, 20)}.")
    kind = class_of(name)
    if section == "dataset" and "source" not in kind.model_fields:
        # Every dataset accepts `source`, so that one sweep can mix MNIST with the others.
        keys = dict(keys)
        if keys.pop("source", "mnist") not in ("mnist", "fashion", "sample"):
            raise BadInput("dataset.source should be mnist, fashion or sample.")
    return _validated(kind, keys, [section], plain)


@cache
def keys_with(meaning: Meaning) -> tuple[str, ...]:
    """The dotted keys that have this meaning, in any dataset and in what all learners share.

    >>> keys_with(Meaning.SEED), keys_with(Meaning.PATH)
    (('seed', 'dataset.seed'), ('dataset.path', 'dataset.test_path'))
    """
    sections: list[tuple[str, type[Section]]] = [
        ("", Config),
        *(("dataset.", source.keys) for source in SOURCES.values()),
        ("features.", Features),
        ("train.", Learner),
        ("report.", Report),
        ("tracking.", Tracking),
    ]
    keys = (prefix + key for prefix, kind in sections for key in kind.keys_with(meaning))
    return tuple(dict.fromkeys(keys))


@cache
def has_meaning(key: str, meaning: Meaning) -> bool:
    """Whether a key has this meaning. `dataset.read_as.quote` has that of `dataset.read_as`."""
    return ".".join(key.split(".")[:2]) in keys_with(meaning)


def can_change_model(key: str) -> bool:
    """Whether a key can change the trained model. A path can't, if its data is the same."""
    return not has_meaning(key, Meaning.DISPLAY | Meaning.PATH)


def validate_tracking(plain: Any) -> Tracking:
    return validate_section(Tracking, "tracking", plain or {})


def validate_section(kind: type[AnySection], name: str, plain: Any) -> AnySection:
    return _validated(kind, plain, [name], {name: dict.fromkeys(kind.model_fields)})


def _validated(kind: type[AnySection], keys: Any, path: list[str], plain: Any) -> AnySection:
    """`keys` lie at `path` in the config `plain`, whose keys are offered for a mistyped one."""
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _explain(problem, [*path, *problem["loc"]], plain) from None


def _explain(problem: Mapping[str, Any], path: list[str | int], plain: Any) -> BadInput:
    key, value, kind = ".".join(map(str, path[:2])), problem["input"], problem["type"]
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = PLAINER.get(kind, reason.partition(", unable to")[0])
    if PASSWORD_IN_CONFIG in problem["msg"]:  # the usual message would show the password
        return BadInput(PASSWORD_IN_CONFIG)
    if kind == "extra_forbidden":
        return _unknown_key(key, plain)
    if key == "dataset.path" and value is None:
        return BadInput("dataset=file needs a file: add dataset.path=…")
    if key == "dataset.loader" and value is None:
        return BadInput("dataset=plugin needs a function of your plugin: add dataset.loader=NAME.")
    if key == "dataset.sha256" and kind == "missing":
        return BadInput("dataset=python is for data= in pipeline.run. Use dataset=file or plugin.")
    if key == "dataset.pair" and kind != "value_error":
        return BadInput('dataset.pair should be two classes: 2v5, or "dataset.pair=[cat,dog]".')
    if kind == "missing" or value == "":
        return BadInput(f"{key} has no value. Give it one.")
    if isinstance(value, dict):
        return BadInput(f"{reason}." if kind == "value_error" else f"{key}: {reason}.")
    return BadInput(f"{key} is {shortened(str(value))}, but {reason}.")


def _unknown_key(key: str, plain: Any) -> BadInput:
    section, _, field = key.rpartition(".")
    names, class_of = CHOICES.get(section, ((), learners.named))
    owners = [name for name in names if field in class_of(name).model_fields]
    if owners:
        chosen = plain[section]["name"]
        message = f"{section}={chosen} has no {key}. It is for {section}={', '.join(owners)}."
        other = {"epochs": "iterations", "iterations": "epochs"}.get(field)
        if other in plain[section]:
            message += f" Here, set train.{other}."
        return KeyOfAnotherKind(message, key)
    known = [name for name in flatten(plain) if not f"{name}.".startswith(f"{key}.")]
    field = {"lr": "learning_rate", "rate": "learning_rate"}.get(field, field)
    near = [name for name in known if name.endswith(f".{field}")]
    near = near or get_close_matches(key, known, 1, cutoff=0.75)
    hint = f"Did you mean {listed(near)}?" if near else "`perceptron --help` lists the keys."
    return BadInput(f"There is no key {shortened(key)}. {hint}")
