"""Hydra's flags, and those of them that only ask a question."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from pipeline.hydra_app.compose import hydra_internals
from pipeline.hydra_app.compose.conf import PACKAGE, Conf
from pipeline.hydra_app.compose.hydra_errors import explained
from pipeline.hydra_app.compose.quoting import as_typed
from pipeline.runtime import plugins, shell
from pipeline.runtime.errors import PASSWORD, PASSWORD_IN_CONFIG, BadInput


def parse_flags(words: Sequence[str], subcommand: Sequence[str] = ()) -> argparse.Namespace:
    """Hydra's flags, and `command`: the line as typed, where `subcommand` stood before `words`."""
    for word in words:
        if word.lstrip("+").startswith("tracking") and PASSWORD.search(word):
            raise BadInput(PASSWORD_IN_CONFIG)
    parser = hydra_internals.flag_parser()
    parser.error = _refuse  # type: ignore[method-assign]
    parser.usage = argparse.SUPPRESS  # or it is laid out for every command, and never shown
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
    return bool(flags.help or flags.hydra_help or flags.cfg or flags.info or flags.shell_completion)


def answer(flags: argparse.Namespace) -> None:
    """Let Hydra print its help, the config or completions."""
    if flags.help and not flags.shell_completion:
        print(Conf(flags).help())
        return
    if flags.cfg:
        Conf(flags)  # it says what is wrong, where Hydra would print its own error and exit
    if not flags.shell_completion:
        flags.overrides = [as_typed(word, flags.multirun) for word in flags.overrides]
    flags.multirun = False
    with explained():
        hydra_internals.print_answer(flags, PACKAGE)
