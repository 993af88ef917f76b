"""One command line as Hydra reads it: its flags, its overrides, and `conf/`."""

import argparse
import pickle
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.hydra_app.compose import hydra_internals, ranges
from pipeline.hydra_app.compose.masking import Masker
from pipeline.hydra_app.compose.quoting import with_quotes
from pipeline.runtime import plugins, secrets, shell
from pipeline.runtime.errors import PASSWORD_IN_CONFIG, BadInput
from pipeline.runtime.text import listed, shortened

PACKAGE = "pkg://pipeline.conf"
# Some of Hydra's launchers need one of our extras.
EXTRAS = {"ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}
# The keys in these sections are the user's own, so `conf/` can't list them.
OPEN_SECTIONS = ("train.params.", "train.tune.", "features.params.", "dataset.params.")
_ONE_AT_A_TIME = threading.RLock()  # Hydra's parser and singletons are not made for threads


@contextmanager
def using_hydra() -> Iterator[None]:
    """Surrounds every use of Hydra. It restores Hydra's globals, and rewords errors as BadInput."""
    try:
        with _ONE_AT_A_TIME, hydra_internals.hydra_state:
            yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and option in EXTRAS:
            raise _needs_extra(f"{group}={option}", EXTRAS[option]) from None
        choices = f" Choose from: {listed(error.options, 20)}." if error.options else ""
        raise BadInput(
            f"There is no {group or 'config'} named {shortened(option)}.{choices}"
        ) from None
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark
        where = f"{at.name}, line {at.line + 1}" if at else "A config"
        raise BadInput(f"{where} is not valid YAML: {error.problem}. Correct it.") from None
    except (HydraException, OmegaConfBaseException) as error:
        if key := re.match(r"Could not override '(hydra\.(launcher|sweeper)\.[\w.]+)'", str(error)):
            raise BadInput(
                f"This {key[2]} has no {key[1]}. Choose one that does with hydra/{key[2]}=…, or "
                "see its keys with --cfg hydra."
            ) from None
        lines = [line for line in str(error).splitlines() if line and line[0] != " "]
        reason = " ".join(line for line in lines[:2] if not line.startswith("See "))
        detail = str(error.__cause__ or "").partition("\n")[0]
        raise BadInput(
            f"{reason}: {detail}" if reason.startswith("Error") else reason or detail
        ) from None


def _needs_extra(choice: str, extra: str) -> BadInput:
    limit = " It needs Python 3.13 or earlier." if extra == "ray" else ""
    return BadInput(
        f"{choice} needs the {extra} extra. In the project's folder, run "
        f'`python scripts/setup {extra}` or `pip install ".[{extra}]"`.{limit}'
    )


def parse_flags(words: Sequence[str], subcommand: Sequence[str] = ()) -> argparse.Namespace:
    """Returns Hydra's flags. Their `command` is the whole line, with `subcommand` in front."""
    secrets.forget()  # an earlier command in this process may have left some
    for word in words:
        if word.lstrip("+").startswith("tracking") and secrets.PASSWORD.search(word):
            raise BadInput(PASSWORD_IN_CONFIG)
    parser = hydra_internals.flag_parser()
    parser.error = _refuse  # type: ignore[method-assign]
    parser.usage = argparse.SUPPRESS  # argparse would format it on every call, for nothing
    flags = parser.parse_intermixed_args(words)
    flags.command = shell.command([*subcommand, *plugins.words(), *words])
    if flags.experimental_rerun:
        raise BadInput(
            "--experimental-rerun reads a pickle, which can run any code. Every run stores its "
            "config: `perceptron rerun RUN` repeats it, and checks the result."
        )
    if (flags.resolve or flags.package) and not (flags.cfg or flags.help):
        raise BadInput("--resolve and --package say how to show a config. Add --cfg job.")
    return flags


def _refuse(message: str) -> NoReturn:
    raise BadInput(f"{message}. See `perceptron --help`.")


def only_asks(flags: argparse.Namespace) -> bool:
    """Whether the command asks for help, a config or completions, and so runs nothing."""
    return bool(flags.help or flags.hydra_help or flags.cfg or flags.info or flags.shell_completion)


def answer(flags: argparse.Namespace) -> None:
    """Prints the help, the config or the completions that the flags ask for."""
    if flags.help and not flags.shell_completion:
        print(Conf(flags).help())
        return
    if flags.cfg:
        # This also raises our error, where Hydra would print its own and exit.
        flags.overrides = Conf(flags).words_for_hydra()
    elif not flags.shell_completion:
        flags.overrides = [with_quotes(word, flags.multirun) for word in flags.overrides]
    flags.multirun = False
    with using_hydra():
        hydra_internals.print_answer(flags, PACKAGE)


class OverrideReader:
    """Parses `key=value` words, each only once, because all the jobs of a sweep share a few."""

    def __init__(self, loader: hydra_internals.Loader) -> None:
        self._loader, self._parser = loader, OverridesParser.create(loader)
        hydra_internals.wrap_functions(self._parser, ranges.FUNCTIONS)
        self._read: dict[str, Override] = {}
        self._groups: dict[str, bool] = {}

    def read(self, words: Iterable[str]) -> list[Override]:
        return [self._read.get(word) or self._parse(word) for word in words]

    def _parse(self, word: str) -> Override:
        try:
            self._read[word] = self._parser.parse_overrides([word])[0]
        except HydraException as error:
            if isinstance(error.__cause__, BadInput):
                raise error.__cause__ from None
            if first := re.match(r"([\w.+/]+)=[^\s'\"]+\s+[\w.+/]+=", word):
                raise BadInput(
                    f"The value of {shortened(first[1])} runs on into another key=value. Give "
                    "each override as its own argument."
                ) from None
            raise BadInput(
                f"Can't read {shortened(secrets.without_secret(word), 80)}. An override is "
                "key=value, and a value with special characters needs quotes inside: "
                "\"key='value'\"."
            ) from None
        return self._read[word]

    def needs_hydra(self, override: Override) -> bool:
        """Whether the override chooses from a group or sets a `hydra` key, and so needs Hydra."""
        key = override.key_or_group
        if key not in self._groups:
            self._groups[key] = "." not in key and hydra_internals.is_group(self._loader, key)
        is_choice = self._groups[key] and not isinstance(override.value(), dict)
        return is_choice or override.is_hydra_override()

    def hydra_part(self, overrides: Iterable[Override]) -> list[Override]:
        return [override for override in overrides if self.needs_hydra(override)]


def as_words(overrides: Iterable[Override]) -> tuple[str, ...]:
    """Returns the `key=value` word that each override was parsed from."""
    return tuple(str(override.input_line) for override in overrides)


class Conf:
    """The configs in `conf/`, composed for one command.

    Hydra needs a tenth of a second to compose a config. So it is asked once for each choice of
    groups, and the values that differ from job to job are set on plain copies.

    `typed` has the command line's overrides, with their secrets masked. `master` is Hydra's name
    for the config that all jobs share. It has the `hydra` section.
    """

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._defaults: dict[tuple[str, ...], bytes] = {}  # a pickle is the quickest to copy
        self._implied: list[str] = []  # the long form of a classifier that a recipe chooses
        if flags.config_dir and not Path(flags.config_dir).is_dir():
            raise BadInput(f"There is no folder {flags.config_dir}. Check --config-dir.")
        main = str(Path(flags.config_path).absolute()) if flags.config_path else PACKAGE
        extra = f"file://{Path(flags.config_dir).absolute()}" if flags.config_dir else None
        with using_hydra():
            self.loader = hydra_internals.loader(main, extra, PACKAGE)
            self.reader = OverrideReader(self.loader)
            # How a value is quoted depends on whether this is a sweep, and a recipe may decide
            # that. So the overrides are read twice: first to compose `master`, and then for good.
            typed = self.reader.read(with_quotes(word, True) for word in flags.overrides)
            not_swept = self.with_long_form([o for o in typed if not o.is_sweep_override()])
            self._fixed = self.reader.hydra_part(not_swept)
            self.master = self._compose(self._fixed)
            hydra = self.master.hydra
            self.is_sweep = bool(
                flags.multirun or hydra.mode == RunMode.MULTIRUN or hydra.sweeper.get("params")
            )
            if self.is_sweep and (flags.run or hydra.mode == RunMode.RUN):
                raise BadInput(
                    "--run and hydra.mode=RUN are for one run, and this is a sweep. Leave them out."
                )
            typed = self.reader.read(with_quotes(word, self.is_sweep) for word in flags.overrides)
            self.masker = Masker()
            self.typed = self.reader.read(map(self.masker.masked_word, typed))
            self.is_search = "BasicSweeper" not in hydra.sweeper._target_
        if self.is_search and not find_spec("optuna"):
            raise _needs_extra("hydra/sweeper=optuna", "optuna")

    def with_long_form(self, overrides: Sequence[Override]) -> list[Override]:
        """Returns one job's overrides, with `train=SVC` as `train=sklearn train.estimator=SVC`."""
        found = []
        for override in overrides:
            name = override.value() if override.key_or_group == "train" else None
            name = getattr(name, "text", name)  # a quoted name has `text`
            if not isinstance(name, str) or name in self._learners:
                found.append(override)
            elif any(other.key_or_group == "train.estimator" for other in overrides):
                self._long_form(name)  # this raises a better error for an unknown name
                raise BadInput(
                    f"train={name} already names the classifier, so leave out train.estimator. "
                    "To sweep several, list them all: train=SVC,GaussianNB."
                )
            else:
                found += self.reader.read(self._long_form(name))
        return found

    @cached_property
    def _learners(self) -> list[str]:
        return self.loader.get_group_options("train")

    def _long_form(self, name: str) -> list[str]:
        from pipeline.hydra_app.compose import class_names  # `--help` does not wait for pydantic

        return class_names.long_form(name, self._learners)

    def words_for_hydra(self) -> list[str]:
        """Returns the typed overrides in a form that Hydra takes when it composes by itself."""
        with using_hydra():
            typed = (with_quotes(word, self.flags.multirun) for word in self.flags.overrides)
            words = as_words(self.with_long_form(self.reader.read(typed)))
        return [f"++{w}" if w.startswith(OPEN_SECTIONS) else w for w in (*self._implied, *words)]

    def help(self) -> str:
        """Returns `--help`. Hydra's own help copies every config, which takes a second."""
        with using_hydra():
            options = self.loader.get_group_options
            groups = [
                f"{g}: {', '.join(options(g.lstrip('+')))}\n"
                for g in ("dataset", "train", "+experiment")
            ]
            return (
                str(self.master.hydra.help.template)
                .replace("$APP_CONFIG_GROUPS", "".join(groups))
                .replace("$CONFIG", OmegaConf.to_yaml(self.defaults(self._fixed)))
            )

    def defaults(self, choices: Sequence[Override]) -> dict[str, Any]:
        """Returns a copy of the values in `conf/` for a choice of groups."""
        words = as_words(choices)
        if words not in self._defaults:
            composed = self._compose(choices)
            own = OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
            self._defaults[words] = pickle.dumps(OmegaConf.to_container(own))
        return dict(pickle.loads(self._defaults[words]))

    def _compose(self, choices: Sequence[Override]) -> DictConfig:
        """Returns the whole config, with its `hydra` section, that Hydra composes for these."""
        words, name = as_words(choices), self.flags.config_name or "config"
        if words not in self._composed:
            try:
                config = self.loader.load_configuration(name, list(words), RunMode.MULTIRUN)
            except MissingConfigException as error:
                group, _, option = str(error.missing_cfg_file).rpartition("/")
                if group != "train" or any(o.key_or_group == "train" for o in choices):
                    raise
                self._implied = self._long_form(option)  # a recipe has `override /train: SVC`
                config = self._compose([*choices, *self.reader.read(self._implied)])
            except KeyError as error:  # Hydra reads `os.environ` for `env_copy`
                if isinstance(error, OmegaConfBaseException):
                    raise
                raise BadInput(f"hydra.job.env_copy names {error}, which is not set.") from None
            except (AttributeError, AssertionError):  # OmegaConf can't add to a null dictionary
                if not any(o.key_or_group.startswith("hydra.sweeper.params") for o in choices):
                    raise
                raise BadInput(
                    "hydra.sweeper.params is for a recipe. On the command line, give the values "
                    "as overrides, as in -m seed=1,2."
                ) from None
            self._composed[words] = config
        return self._composed[words]
