"""All that we use of Hydra's and OmegaConf's private parts, and why no public call will do.

`@hydra.main` reads `sys.argv`, ends the process on an error and composes every job anew, at a
tenth of a second each. `hydra.compose` takes no sweep, and needs the global instance, which may be
our caller's. tests/test_compose.py checks these calls against Hydra's public API, and
pyproject.toml allows only the versions that were tested.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import _run_hydra, create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.singleton import Singleton
from hydra.core.utils import setup_globals
from omegaconf.basecontainer import BaseContainer

from pipeline.runtime.threads import Shared

Loader = ConfigLoaderImpl

RESOLVERS = ("now", "hydra", "python_version")


def loader(main: str, extra: str | None, ours: str) -> Loader:
    """Returns a config loader that no other Hydra app in this process sees.

    `main` is the main folder of configs, and `extra` is that of `--config-dir`. A config that the
    user's `main` lacks, such as our sweeper's, is found in `ours`.
    """
    search_path = create_config_search_path(main)
    if main != ours:
        search_path.append("perceptron", ours)
    if extra:
        search_path.prepend("command-line", extra, SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


def is_group(loader: Loader, key: str) -> bool:
    """Whether the key names a config group. The public way lists its options, which is slow."""
    return loader.repository.group_exists(key)


def flag_parser() -> argparse.ArgumentParser:
    """Returns Hydra's parser. From Python 3.14 on, argparse would refuse one of its help texts."""
    with _without_help_check:
        return get_args_parser()


def print_answer(flags: argparse.Namespace, main: str) -> None:
    """Prints the answer to `--cfg`, `--info`, `--hydra-help` or `--shell-completion`."""
    _run_hydra(flags, flag_parser(), lambda _: None, main, "config")


def wrap_functions(parser: OverridesParser, wrappers: Mapping[str, Callable[..., Any]]) -> None:
    """Replaces functions of the override grammar. Each wrapper's first argument is the original."""
    table = parser.functions.functions
    table.update({name: partial(wrapper, table[name]) for name, wrapper in wrappers.items()})


@contextmanager
def _globals() -> Iterator[None]:
    """Sets Hydra's version and resolvers, and afterwards restores those of the calling program."""
    was_set = version.VersionBase in Singleton._instances
    base = version.VersionBase.instance().version_base
    theirs = {name: f for name, f in BaseContainer._resolvers.items() if name in RESOLVERS}
    version.setbase("1.3")
    setup_globals()
    try:
        yield
    finally:
        for name in RESOLVERS:
            BaseContainer._resolvers.pop(name, None)
        BaseContainer._resolvers.update(theirs)
        version.VersionBase.instance().version_base = base
        if not was_set:
            del Singleton._instances[version.VersionBase]


@contextmanager
def _skipping_help_check() -> Iterator[None]:
    """Turns off argparse's check of help texts, by shadowing the inherited `_check_help`."""
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        yield
    finally:
        del argparse.ArgumentParser._check_help  # type: ignore[attr-defined]


hydra_state = Shared(_globals)
_without_help_check = Shared(_skipping_help_check)
