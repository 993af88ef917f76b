"""Hydra's flags, and those of them that only ask a question."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from hydra._internal.utils import _run_hydra, get_args_parser

from pipeline.compose.composer import PACKAGE, Composer
from pipeline.compose.guards import explained
from pipeline.compose.quoting import as_typed
from pipeline.config import PASSWORD_IN_CONFIG
from pipeline.runtime.errors import PASSWORD, BadInput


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
    with explained():
        _run_hydra(flags, get_args_parser(), answer, PACKAGE, "config")
