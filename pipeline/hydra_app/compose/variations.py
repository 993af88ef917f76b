"""Stored configs with other values. Nothing but what was typed comes from today's `conf/`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config import Config, flatten
from pipeline.config.data import DataConfig
from pipeline.hydra_app.compose import ranges
from pipeline.hydra_app.compose.hydra_errors import explained
from pipeline.hydra_app.compose.overrides import Keys, apply, grid
from pipeline.hydra_app.compose.reader import Reader
from pipeline.runtime.errors import BadInput

CHOSEN = ("name", "keep", "pair")  # what choosing from a group is meant to change
OF_ANY_PASS = ("epochs", "shuffle", "balance")

Section = dict[str, Any]


def varied(
    stored: Sequence[Config],
    changes: Sequence[Override],
    reader: Reader,
    defaults: Callable[[Sequence[Override]], Section],
) -> list[Config]:
    """Each stored config, with each job of the grid of `changes`."""
    keys, configs, typed = Keys(), [], set[str]()
    with explained():
        jobs = grid(changes)
        if len(stored) * len(jobs) > ranges.MAX_JOBS:
            raise ranges.too_many()
        for config, words in itertools.product(stored, jobs):
            plain, overrides = config.plain(), reader.read(words)
            for override in filter(reader.for_hydra, overrides):
                group = override.key_or_group
                if group not in ("dataset", "train"):
                    raise BadInput(f"A stored config is replayed, so it takes no {group}.")
                old = defaults(reader.read([f"{group}={plain[group]['name']}"]))[group]
                plain[group] = _switched(group, plain[group], old, defaults([override])[group])
            for override in itertools.filterfalse(reader.for_hydra, overrides):
                apply(plain, override, literal=True)
                typed.update(flatten({override.key_or_group: override.value()}))
            configs.append(keys.fitted(plain))
    keys.check(configs, among=list(typed))
    return configs


def _switched(group: str, stored: Section, old: Section, new: Section) -> Section:
    """`old` and `new` are the defaults of the stored choice and of the new one."""
    shared = [key for key in stored if key in new and key not in CHOSEN]
    if stored["name"] == new["name"]:
        kept = shared
    elif group == "dataset":
        kept = [key for key in shared if key in (*DataConfig.model_fields, "source")]
    else:
        changed = [key for key in shared if stored[key] != old.get(key)]
        kept = [key for key in changed if _means_the_same(key, old, new)]
    return new | {key: stored[key] for key in kept}


def _means_the_same(key: str, old: Section, new: Section) -> bool:
    """Another default tells of another scale, as with a perceptron's rate and a network's."""
    if key == "log_every":  # it counts passes or iterations
        return ("epochs" in old) == ("epochs" in new)
    return key in OF_ANY_PASS or old.get(key) == new[key]
