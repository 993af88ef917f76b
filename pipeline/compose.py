"""From the words of a command line to validated configs. Hydra's objects go no further in."""

import argparse
import copy
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import _run_hydra, create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, Quote, QuotedString
from hydra.core.singleton import Singleton
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config import (
    PASSWORD_IN_CONFIG,
    Config,
    Tracking,
    flatten,
    validate,
    validate_tracking,
)
from pipeline.errors import PASSWORD, BadInput
from pipeline.text import listed, shortened

PACKAGE = "pkg://pipeline.conf"
MAX_JOBS = 20_000
# The values of these keys are users' own words, and are taken as typed.
MARKS = {"dataset.delimiter", "dataset.decimal", "tracking.uri"}
PATHS = {"dataset.path", "dataset.test_path"}
NAMES = {"dataset.label", "dataset.sheet", "tracking.name", "tracking.experiment"}
LISTS = {"dataset.pair", "dataset.drop", "dataset.categorical"}
EXTRAS = {"optuna": "optuna", "ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}


@dataclass(frozen=True)
class Request:
    """What a command line asks for: one run, a grid of them, or a search."""

    configs: list[Config]  # for a search, only probes of the ends of its ranges
    tracking: Tracking
    is_sweep: bool
    is_search: bool
    recipe: str | None


def parse_flags(words: Sequence[str]) -> argparse.Namespace:
    for word in words:
        if word.lstrip("+").startswith("tracking") and PASSWORD.search(word):
            raise BadInput(PASSWORD_IN_CONFIG)
    parser = get_args_parser()
    parser.error = _refuse  # type: ignore[method-assign]
    return parser.parse_intermixed_args(words)


def _refuse(message: str) -> NoReturn:
    raise BadInput(f"{message}. See `perceptron --help`.")


def only_asks(flags: argparse.Namespace) -> bool:
    return bool(flags.help or flags.hydra_help or flags.cfg or flags.info or flags.shell_completion)


def answer(flags: argparse.Namespace) -> None:
    """Let Hydra print its help, the config or completions."""
    if flags.help and not flags.shell_completion:
        print(Composer(flags).help())
        return
    if not flags.shell_completion:
        flags.overrides = [as_typed(word, flags.multirun) for word in flags.overrides]
    flags.multirun = False
    with _hydra():
        _run_hydra(flags, get_args_parser(), answer, PACKAGE, "config")


def as_typed(word: str, sweeping: bool = False) -> str:
    """Quote what Hydra's lexer would refuse or misread in a path or a name.

    >>> print(as_typed("dataset.path=~/é (2).csv"), as_typed("dataset.pair=[猫, 狗]"))
    dataset.path='~/é (2).csv' dataset.pair=['猫','狗']
    """
    key, equals, value = word.partition("=")
    name = key.lstrip("+")
    if name not in MARKS | PATHS | NAMES | LISTS or value in ("", "null") or not equals:
        return word
    if re.search(r"""(^|[\[,])\s*(['"]).*\2\s*($|[\],])""", value):  # quoted by the user
        return word

    def quoted(text: str) -> str:
        if name not in NAMES:  # a name may still use ${seed}
            text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
        return QuotedString(text=text, quote=Quote.single).with_quotes()

    def each(text: str) -> str:
        return ",".join(quoted(item.strip()) for item in text.split(",") if item.strip())

    if name in LISTS:
        if value.startswith("choice("):
            return word
        if lists := re.findall(r"\[(.*?)\](?=,\s*\[|$)", value):
            return f"{key}=" + ",".join(f"[{each(items)}]" for items in lists)
        return (
            f"{key}=[{each(value)}]"
            if name != "dataset.pair" and not sweeping
            else f"{key}={each(value)}"
        )
    whole = not sweeping or name in MARKS or name.startswith("tracking") or _exists(value)
    return f"{key}={quoted(value) if whole else each(value)}"


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (Path's can raise)


@contextmanager
def hydra_state() -> Iterator[None]:
    """Leave Hydra's global state as it was: the caller may be a Hydra app itself."""
    was_set = version.VersionBase in Singleton._instances
    base = version.VersionBase.instance().version_base
    version.setbase("1.3")
    try:
        yield
    finally:
        version.VersionBase.instance().version_base = base
        if not was_set:
            del Singleton._instances[version.VersionBase]


@contextmanager
def _hydra() -> Iterator[None]:
    """Turn Hydra's errors into ours."""
    try:
        with hydra_state():
            yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and option in EXTRAS:
            raise BadInput(
                f"{group}={option} needs the {EXTRAS[option]} extra. In the project's folder, "
                f"run `scripts/setup {EXTRAS[option]}` or `pip install '.[{EXTRAS[option]}]'`."
            ) from None
        choices = f" Choose from: {listed(error.options)}." if error.options else ""
        raise BadInput(
            f"There is no {group or 'config'} named {shortened(option)}.{choices}"
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        lines = [line for line in str(error).splitlines() if line and line[0] != " "]
        reason = " ".join(line for line in lines[:2] if not line.startswith("See "))
        raise BadInput(f"{reason or error.__cause__}") from None


class Composer:
    """Composes the jobs of one command.

    Hydra needs a tenth of a second to compose a config. So it is asked once for each choice of
    groups, and the values that differ from job to job are set on plain copies.
    """

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._plain: dict[tuple[str, ...], Any] = {}
        with _hydra():
            main = str(Path(flags.config_path).absolute()) if flags.config_path else PACKAGE
            search_path = create_config_search_path(main)
            if flags.config_dir:
                folder = f"file://{Path(flags.config_dir).absolute()}"
                search_path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
            self.loader = ConfigLoaderImpl(search_path)
            self._parser = OverridesParser.create(self.loader)
            self._parsed: dict[str, Override] = {}
            typed = [self._parse(as_typed(word, True)) for word in flags.overrides]
            fixed = [o for o in typed if self._for_hydra(o) and not o.is_sweep_override()]
            self.master = self._compose(fixed)
            self.is_sweep = flags.multirun or self.master.hydra.mode == RunMode.MULTIRUN
            self.words = [as_typed(word, self.is_sweep) for word in flags.overrides]
            self.is_search = "BasicSweeper" not in self.master.hydra.sweeper._target_

    def request(self) -> Request:
        with _hydra():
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
        configs, places = zip(*map(self.job, lines), strict=True)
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
        with _hydra():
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
        ranges = [str(o.input_line) for o in overrides if o.is_sweep_override()]
        return [str(o.input_line) for o in overrides if not o.is_sweep_override()], ranges

    def job(self, words: Sequence[str]) -> tuple[Config, Tracking]:
        with _hydra():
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
        with _hydra():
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
        return [f"{key}={value.start}", f"{key}={value.end}"]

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
