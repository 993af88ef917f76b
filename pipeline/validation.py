"""From plain data to a config, or to a message that names the key and the way out."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import (
    ValidationError,
)

from pipeline import learners
from pipeline.config import Config, Tracking, flatten
from pipeline.config.data import DataConfig
from pipeline.config.learner import Learner
from pipeline.config.values import Section
from pipeline.runtime.errors import PASSWORD_IN_CONFIG, BadInput, KeyOfAnotherKind
from pipeline.runtime.text import listed, shortened

AnySection = TypeVar("AnySection", bound=Section)
PLAINER = {  # than pydantic's words
    "int_from_float": "should be a whole number (in a search, use range() for it)",
    "bool_parsing": "should be true or false",
}


def validate(plain: Any) -> Config:
    """Check plain data. Nothing in it is interpolated, imported or called."""
    if not isinstance(plain, dict):
        raise BadInput("A config is made of keys and their values.")
    train = _learner(plain)
    try:
        return Config.model_validate(plain | {"train": train})
    except ValidationError as error:
        problem = error.errors()[0]
        path = list(problem["loc"])
        if path[:1] == ["dataset"]:
            del path[1:2]  # pydantic's name for the kind of section
        raise _explain(problem, path, plain) from None


def _learner(plain: dict[str, Any]) -> Learner:
    keys = plain.get("train")
    if not isinstance(keys, dict) or "name" not in keys:
        raise BadInput("train.name has no value. Add train=…, or `name: …` to your learner's YAML.")
    name = str(keys["name"])
    if name not in learners.LEARNERS:
        raise BadInput(
            f"train.name is {shortened(name)}. Choose from: {listed(learners.LEARNERS)}."
        )
    try:
        return learners.named(name).model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _explain(problem, ["train", *problem["loc"]], plain) from None


def validate_tracking(plain: Any) -> Tracking:
    return validate_section(Tracking, "tracking", plain or {})


def validate_section(kind: type[AnySection], name: str, plain: Any) -> AnySection:
    try:
        return kind.model_validate(plain)
    except ValidationError as error:
        problem = error.errors()[0]
        if PASSWORD_IN_CONFIG in problem["msg"]:
            raise BadInput(PASSWORD_IN_CONFIG) from None
        keys = {name: dict.fromkeys(kind.model_fields)}
        raise _explain(problem, [name, *problem["loc"]], keys) from None


def _explain(problem: Mapping[str, Any], path: list[str | int], plain: Any) -> BadInput:
    key, value, kind = ".".join(map(str, path[:2])), problem["input"], problem["type"]
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = PLAINER.get(kind, reason.partition(", unable to")[0])
    if kind == "extra_forbidden":
        return _unknown_key(key, plain)
    if key == "dataset.path" and value is None:
        return BadInput("dataset=file needs a file: add dataset.path=…")
    if key == "dataset.pair" and kind != "value_error":
        return BadInput('dataset.pair should be two classes: 2v5, or "dataset.pair=[cat,dog]".')
    if kind in ("missing", "union_tag_not_found") or value == "":
        return BadInput(f"{key} has no value. Give it one.")
    if isinstance(value, dict):
        return BadInput(f"{reason}." if kind == "value_error" else f"{key}: {reason}.")
    return BadInput(f"{key} is {shortened(str(value))}, but {reason}.")


def _unknown_key(key: str, plain: Any) -> BadInput:
    section, _, field = key.rpartition(".")
    owners = _owners(section, field)
    if owners:
        chosen = plain[section]["name"]
        message = f"{section}={chosen} has no {key}. It is for {section}={' or '.join(owners)}."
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


def _owners(section: str, field: str) -> list[str]:
    """The learners or the datasets that have this key."""
    if section == "train":
        return [name for name in learners.LEARNERS if field in learners.named(name).model_fields]
    kinds = get_args(DataConfig) if section == "dataset" else ()
    fitting = [kind for kind in kinds if field in kind.model_fields]
    return [name for kind in fitting for name in get_args(kind.model_fields["name"].annotation)]
