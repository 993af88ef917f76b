"""Overrides and `conf/` become configs: one, a grid of them, or a variation of a stored one."""

import argparse
import copy
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.compose.guards import explained
from pipeline.compose.quoting import as_typed
from pipeline.config import Config, Tracking, flatten
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.validation import KeyOfAnotherKind, validate, validate_tracking

PACKAGE = "pkg://pipeline.conf"
MAX_JOBS = 20_000


@dataclass(frozen=True)
class Request:
    """What a command line asks for: one run, a grid of them, or a search."""

    configs: list[Config]  # for a search, only probes of the ends of its ranges
    tracking: Tracking
    is_sweep: bool
    is_search: bool
    recipe: str | None


class Composer:
    """Composes the jobs of one command.

    Hydra needs a tenth of a second to compose a config. So it is asked once for each choice of
    groups, and the values that differ from job to job are set on plain copies.
    """

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._plain: dict[tuple[str, ...], Any] = {}
        with explained():
            main = str(Path(flags.config_path).absolute()) if flags.config_path else PACKAGE
            search_path = create_config_search_path(main)
            if flags.config_dir:
                if not Path(flags.config_dir).is_dir():
                    raise BadInput(f"There is no folder {flags.config_dir}. Check --config-dir.")
                folder = f"file://{Path(flags.config_dir).absolute()}"
                search_path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
            self.loader = ConfigLoaderImpl(search_path)
            self._parser = OverridesParser.create(self.loader)
            self._parsed: dict[str, Override] = {}
            typed = [self._parse(as_typed(word, True)) for word in flags.overrides]
            fixed = [o for o in typed if self._for_hydra(o) and not o.is_sweep_override()]
            self.master = self._compose(fixed)
            hydra = self.master.hydra
            self.is_sweep = bool(
                flags.multirun or hydra.mode == RunMode.MULTIRUN or hydra.sweeper.get("params")
            )
            self.words = [as_typed(word, self.is_sweep) for word in flags.overrides]
            self.is_search = "BasicSweeper" not in self.master.hydra.sweeper._target_

    def request(self) -> Request:
        with explained():
            overrides = list(map(self._parse, self.words))
            for override in overrides:
                if override.is_hydra_override() and override.is_sweep_override():
                    raise BadInput(f"{override.key_or_group} can't be swept. Give it one value.")
                if not self.is_sweep and override.is_sweep_override():
                    raise BadInput(
                        f"{override.key_or_group} has several values. Add -m to sweep them."
                    )
            if not self.is_sweep and any(
                o.key_or_group in ("hydra/launcher", "hydra/sweeper") for o in overrides
            ):
                raise BadInput("A launcher or a sweeper is for sweeps. Add -m.")
            axes = {key: self._values(override) for key, override in self._with_recipe().items()}
        if self.is_search:  # one value at a time is enough to find a bad one
            first = {key: values[0] for key, values in axes.items()}
            lines = [[*(first | {key: v}).values()] for key in axes for v in axes[key]] or [[]]
        elif math.prod(map(len, axes.values())) > MAX_JOBS:
            raise BadInput(f"This sweep has more than the limit of {MAX_JOBS:,} jobs. Split it.")
        else:
            lines = list(map(list, itertools.product(*axes.values())))
        if not lines:
            raise BadInput("This sweep has no jobs: one of its ranges is empty.")
        try:
            configs, places = zip(*map(self.job, lines), strict=True)
        except KeyOfAnotherKind as error:
            if not self.is_sweep:
                raise
            raise BadInput(
                f"{error} Every job of a sweep must take each key, a recipe's too. To mix, run "
                "two sweeps, and `perceptron compare` both."
            ) from None
        if len({(place.uri, place.experiment) for place in places}) > 1:
            raise BadInput("The jobs of a sweep share one store and one experiment.")
        if self.is_search and not all(config.dataset.val_fraction for config in configs):
            raise BadInput(
                "A search maximises val/accuracy, so it needs a validation part. "
                "Add dataset.val_fraction=0.2."
            )
        recipe_name = self.master.hydra.runtime.choices.get("experiment")
        return Request(list(configs), places[0], self.is_sweep, self.is_search, recipe_name)

    def help(self) -> str:
        """Hydra's own takes a second, because it copies all its configs for every group."""
        with explained():
            options = self.loader.repository.get_group_options
            groups = [
                f"{g}: {', '.join(options(g.lstrip('+')))}\n"
                for g in ("dataset", "train", "+experiment")
            ]
            defaults = self._defaults(
                [
                    o
                    for o in map(self._parse, self.words)
                    if self._for_hydra(o) and not o.is_sweep_override()
                ]
            )
        return (
            str(self.master.hydra.help.template)
            .replace("$APP_CONFIG_GROUPS", "".join(groups))
            .replace("$CONFIG", OmegaConf.to_yaml(defaults))
        )

    def search_space(self) -> tuple[list[str], list[str]]:
        """The overrides that are fixed, and those that range."""
        overrides = self._with_recipe().values()
        ranges = []
        for override in (o for o in overrides if o.is_sweep_override()):
            value, line = override.value(), str(override.input_line)
            if override.key_or_group.endswith("seed"):
                raise BadInput(
                    "A search over seeds finds only luck. Sweep them afterwards, with -m."
                )
            if isinstance(value, RangeSweep):  # Optuna's range would include its end
                *_, last = value.range()
                line = f"{override.get_key_element()}=range({value.start},{last},{value.step})"
            ranges.append(line)
        return [str(o.input_line) for o in overrides if not o.is_sweep_override()], ranges

    def job(self, words: Sequence[str]) -> tuple[Config, Tracking]:
        with explained():
            overrides = list(map(self._parse, words))
            plain = self._defaults([o for o in overrides if self._for_hydra(o)])
            for override in overrides:
                if not self._for_hydra(override):
                    _set(plain, override)
            if "${" in repr(plain):
                plain = OmegaConf.to_container(OmegaConf.create(plain), resolve=True)
        tracking = validate_tracking(plain.pop("tracking", None))
        return validate(plain), tracking

    def vary(self, stored: Config) -> Config:
        """A stored config with this command's overrides. Its other values stay as they were."""
        plain = stored.plain()
        with explained():
            overrides = [o for o in map(self._parse, self.words) if not o.is_hydra_override()]
            for override in sorted(overrides, key=lambda o: not self._for_hydra(o)):
                key = override.key_or_group
                if override.is_sweep_override():
                    raise BadInput(f"A rerun takes one value for {key}.")
                if key in ("dataset", "train") and self._for_hydra(override):
                    fresh = self._defaults([override])[key]
                    old = {
                        k: v for k, v in plain[key].items() if k in fresh and k not in _OF_A_GROUP
                    }
                    if fresh["name"] != plain[key]["name"] and key == "dataset":
                        old = {
                            k: v for k, v in old.items() if k in ("seed", "val_fraction", "source")
                        }
                    plain[key] = fresh | old
                elif self._for_hydra(override):
                    raise BadInput(f"A rerun replays a stored config, so it takes no {key}.")
                elif not key.startswith("tracking"):
                    _set(plain, override, literal=True)
        return validate(plain)

    def _with_recipe(self) -> dict[str, Override]:
        """By key. The command line wins."""
        recipe = self.master.hydra.sweeper.get("params") if self.is_sweep else None
        words = [*(f"{key}={value}" for key, value in (recipe or {}).items()), *self.words]
        return {override.key_or_group: override for override in map(self._parse, words)}

    def _parse(self, word: str) -> Override:
        if word not in self._parsed:
            try:
                self._parsed[word] = self._parser.parse_overrides([word])[0]
            except HydraException:
                raise BadInput(
                    f"Can't read {shortened(word, 80)}. An override is key=value, and a value with "
                    """special characters needs quotes inside: "key='value'"."""
                ) from None
        return self._parsed[word]

    def _for_hydra(self, override: Override) -> bool:
        if override.is_hydra_override():
            return True
        key = override.key_or_group
        is_group = "." not in key and self.loader.repository.group_exists(key)
        return is_group and not isinstance(override.value(), dict)

    def _values(self, override: Override) -> list[str]:
        key, value = override.get_key_element(), override.value()
        if not override.is_sweep_override():
            return [str(override.input_line)]
        if not isinstance(value, IntervalSweep):
            values = itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1)
            return [f"{key}={item}" for item in values]
        if not self.is_search:
            raise BadInput(
                f"interval() is for a search. List values of {key}, or add hydra/sweeper=optuna."
            )
        # Unless it is int(interval()), a search will propose fractions.
        start, end = value.start or 0, value.end or 0
        probes = (start, end, *[start + (end - start) / math.pi] * isinstance(value.end, float))
        return [f"{key}={probe}" for probe in probes]

    def _compose(self, overrides: Sequence[Override]) -> DictConfig:
        if (lines := _lines(overrides)) not in self._composed:
            name = self.flags.config_name or "config"
            self._composed[lines] = self.loader.load_configuration(
                name, list(lines), RunMode.MULTIRUN
            )
        return self._composed[lines]

    def _defaults(self, overrides: Sequence[Override]) -> Any:
        if (lines := _lines(overrides)) not in self._plain:
            composed = self._compose(overrides)
            keys = [str(key) for key in composed if key != "hydra"]
            self._plain[lines] = OmegaConf.to_container(OmegaConf.masked_copy(composed, keys))
        return copy.deepcopy(self._plain[lines])


_OF_A_GROUP = ("name", "keep", "pair", "log_every")  # what choosing a group is meant to change


def _lines(overrides: Sequence[Override]) -> tuple[str, ...]:
    return tuple(str(override.input_line) for override in overrides)


def _set(plain: dict[str, Any], override: Override, literal: bool = False) -> None:
    """Apply an override of a value. Validation then refuses any key that we don't know."""
    value = override.value()
    for key, item in flatten({override.key_or_group: value}).items():
        *sections, last = key.split(".")
        node = plain
        for section in sections:
            node = node.setdefault(section, {})
            if not isinstance(node, dict):
                raise BadInput(f"There is no key {shortened(key)}.")
        if override.is_delete():
            node.pop(last, None)
        else:
            node[last] = item.replace(r"\${", "${") if literal and isinstance(item, str) else item
