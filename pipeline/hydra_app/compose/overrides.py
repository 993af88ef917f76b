"""Expands overrides into a grid of jobs, and applies them to a config's plain dictionaries."""

import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.types import Override, RangeSweep

from pipeline.config import Config, steps, tuning
from pipeline.config.keys import flatten
from pipeline.hydra_app.compose import ranges
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind
from pipeline.runtime.text import shortened
from pipeline.validation import validate


def words_of(override: Override) -> list[str]:
    """Returns one `key=value` word for each of the override's values."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    key, sweep = override.get_key_element(), override.value()
    if override.is_interval_sweep():
        raise BadInput(
            f"interval() is for a search. List values of {key}, or add hydra/sweeper=optuna."
        )
    if isinstance(sweep, RangeSweep):
        values = [str(number) for number in ranges.ExactRange.of(sweep)]
        if sweep.shuffle:
            random.Random().shuffle(values)
    else:
        values = list(override.sweep_string_iterator())
    if not values:
        raise BadInput(f"This sweep has no jobs: the range of {key} is empty.")
    return [f"{key}={value}" for value in values]


def grid(overrides: Sequence[Override]) -> list[tuple[str, ...]]:
    """Returns the words of each job: every combination of the overrides' values."""
    axes = [words_of(override) for override in overrides]
    ranges.check_job_count(math.prod(map(len, axes)))
    return list(itertools.product(*axes))


def apply(plain: dict[str, Any], override: Override, literal: bool = False) -> None:
    """Sets or deletes a value in `plain`. Validation later refuses any unknown key.

    `literal` is for values that OmegaConf will not resolve, so their escapes are removed here.
    """
    for key, item in flatten({override.key_or_group: override.value()}).items():
        if key in ("train.name", "dataset.name") and not override.is_delete():
            _check_name(plain, key, item)
        if override.is_delete():
            _section(plain, key).pop(key.rpartition(".")[2], None)
        elif literal and isinstance(item, str):
            put(plain, key, item.replace(r"\${", "${"))
        else:
            put(plain, key, item)


def _check_name(plain: dict[str, Any], key: str, name: Any) -> None:
    """Refuses `train.name=mlp` and the like, which would keep the earlier choice's other keys."""
    if _section(plain, key).get("name", name) != name:
        choice = f"{key.removesuffix('.name')}={shortened(str(name))}"
        raise BadInput(f"{key} can't be set by itself. In its place, write {choice}.")


def put(plain: dict[str, Any], key: str, value: Any) -> None:
    _section(plain, key)[key.rpartition(".")[2]] = value


def _section(plain: dict[str, Any], key: str) -> dict[str, Any]:
    """Returns the dictionary that holds a dotted key, and makes it if there is none."""
    for name in key.split(".")[:-1]:
        plain = plain.setdefault(name, {})
        if not isinstance(plain, dict):
            raise BadInput(f"There is no key {shortened(key)}.")
    return plain


class JobValidator:
    """Validates a sweep's jobs. A key applies to the jobs that have it, and some job must."""

    def __init__(self) -> None:
        self._dropped: dict[str, KeyOfAnotherKind] = {}

    def validate(self, plain: dict[str, Any]) -> Config:
        """Returns one job's config, without the keys that only other jobs have."""
        while True:
            try:
                config = validate(plain)
                config.dataset.check()
                tuning.check(config.train)
                steps.check(config.features)
                return config
            except KeyOfAnotherKind as error:
                section, _, name = error.key.rpartition(".")
                node = _value_at(plain, section)
                if not isinstance(node, dict) or name not in node:
                    raise
                del node[name]
                self._dropped.setdefault(error.key, error)

    def refuse_unused_keys(
        self, configs: Sequence[Config], among: Sequence[str] | None = None
    ) -> None:
        """Refuses a key that no job has. With `among`, only those keys are looked at."""
        for key, error in self._dropped.items():
            if among is not None and not any(_overlap(key, typed) for typed in among):
                continue
            section, _, name = key.rpartition(".")
            if not any(name in (_value_at(config.plain(), section) or {}) for config in configs):
                raise error


def _overlap(one: str, other: str) -> bool:
    """Whether two dotted keys are the same, or one lies within the other."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _value_at(plain: Any, key: str) -> Any:
    """Returns the value of a dotted key, or None if there is none."""
    for name in key.split("."):
        plain = plain.get(name) if isinstance(plain, dict) else None
    return plain
