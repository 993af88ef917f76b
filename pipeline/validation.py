"""From plain data to a config, or to a message that names the key and the way out."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import (
    ValidationError,
)

from pipeline.config import (
    PASSWORD_IN_CONFIG,
    Config,
    Passes,
    Tracking,
    flatten,
)
from pipeline.config.data import DataConfig
from pipeline.config.values import Section
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

AnySection = TypeVar("AnySection", bound=Section)
PLAINER = {  # than pydantic's words
    "int_from_float": "should be a whole number (in a search, use range() for it)",
    "bool_parsing": "should be true or false",
}


class KeyOfAnotherKind(BadInput):
    """The key is for another dataset or learner than the one chosen."""


def validate(plain: Any) -> Config:
    """Check plain data. Nothing in it is interpolated, imported or called."""
    try:
        return Config.model_validate(plain)
    except ValidationError as error:
        problem = error.errors()[0]
        path = list(problem["loc"])
        if path[:1] in (["dataset"], ["train"]):
            del path[1:2]  # pydantic's name for the kind of section
        raise _explain(problem, path, plain) from None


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
        return BadInput("dataset.pair should be two classes: 2v5, or 'dataset.pair=[cat,dog]'.")
    if kind in ("missing", "union_tag_not_found") or value == "":
        return BadInput(f"{key} has no value. Give it one.")
    if isinstance(value, dict):
        return BadInput(f"{reason}." if kind == "value_error" else f"{key}: {reason}.")
    return BadInput(f"{key} is {shortened(str(value))}, but {reason}.")


def _unknown_key(key: str, plain: Any) -> BadInput:
    section, _, field = key.rpartition(".")
    if key == "train.iterations":
        return KeyOfAnotherKind(
            f"train={plain['train']['name']} counts passes over the data: set train.epochs, not "
            "train.iterations (or choose train=lesson)."
        )
    if section == "train" and field in Passes.model_fields:
        instead = "set train.iterations, not" if field == "epochs" else "it has no"
        return KeyOfAnotherKind(
            f"train=lesson draws examples and makes no passes: {instead} {key} (or choose "
            "train=classic)."
        )
    kinds = get_args(DataConfig) if section == "dataset" else ()
    if owners := [kind for kind in kinds if field in kind.model_fields]:
        names = " or ".join(get_args(kind.model_fields["name"].annotation)[0] for kind in owners)
        return KeyOfAnotherKind(
            f"dataset={plain['dataset']['name']} has no {key}. It is for dataset={names}."
        )
    known = [name for name in flatten(plain) if not f"{name}.".startswith(f"{key}.")]
    field = {"lr": "learning_rate", "rate": "learning_rate"}.get(field, field)
    near = [name for name in known if name.endswith(f".{field}")]
    near = near or get_close_matches(key, known, 1, cutoff=0.75)
    hint = f"Did you mean {listed(near)}?" if near else "`perceptron --help` lists the keys."
    return BadInput(f"There is no key {shortened(key)}. {hint}")
