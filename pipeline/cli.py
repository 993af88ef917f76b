"""The `perceptron` command: finds out what is asked, and turns failures into exit statuses.

Read it from the top: `entry`, `main`, `_dispatch`. A plain run goes on in `commands/train.py`.
"""

import functools
import gc
import io
import keyword
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import NoReturn

from pipeline import __version__
from pipeline.commands import SUBCOMMANDS, Parser, parser_of
from pipeline.runtime import interrupts, secrets, shell
from pipeline.runtime.errors import BadInput, Failure, describe, is_broken_pipe
from pipeline.runtime.progress import Notice
from pipeline.runtime.text import printable, shortened

BROKEN_PIPE = 141  # the exit status that a shell reports after SIGPIPE, which Windows lacks


def entry() -> NoReturn:
    """Runs `main` as a program, after the settings that affect the whole process."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", Notice)
        once = functools.cache(_print_error)  # every fold and job may give the same notice
        warnings.showwarning = lambda message, *_, **__: once(str(message))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8, as the system's code page may lack some characters.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    # Imports make a million lasting objects. Searching them for garbage costs about a second.
    gc.set_threshold(100_000, 10, 10)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(words: Sequence[str]) -> int:
    """Runs the command line that follows `perceptron`, and returns its exit status."""
    if "--version" in words:
        print(f"perceptron-lab {__version__}")
        return 0
    secrets.forget()  # a caller may run several commands in one process
    with interrupts.caught():
        try:
            status = _dispatch_with_plugin(shell.unquoted(words))
            sys.stdout.flush()
            return status
        except (KeyboardInterrupt, Exception) as error:
            if is_broken_pipe(error):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return BROKEN_PIPE
            if os.environ.get("HYDRA_FULL_ERROR") == "1":
                raise
            return _report_failure(error)


def _dispatch_with_plugin(words: Sequence[str]) -> int:
    """Takes out `--plugin FILE.py`, which may stand anywhere, and runs the rest with that file."""
    from pipeline.runtime import plugins

    parser = Parser("perceptron", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    flags, rest = parser.parse_known_args(words)
    if len(flags.plugin) > 1:
        raise BadInput("Give --plugin only once. That file can import your other files.")
    with plugins.using(plugins.Plugin.read(flags.plugin[0]) if flags.plugin else None):
        return _dispatch(rest)


def _dispatch(words: Sequence[str]) -> int:
    """Runs the subcommand that the first word names. With no subcommand, it trains."""
    if not words or not words[0][:1].isalnum() or "=" in words[0]:
        from pipeline.commands import train

        return train.main(words)
    name, *rest = words
    if name not in SUBCOMMANDS:
        near = get_close_matches(name, SUBCOMMANDS, 1)
        raise BadInput(
            f"There is no subcommand {shortened(name)}. "
            + (f"Did you mean {near[0]}?" if near else "Settings are key=value, with no spaces.")
        )
    overrides: list[str] = []
    others: list[str] = []
    for word in rest:  # the KEY=VALUE after `--expect` belongs to that flag
        (overrides if _is_override(word) and others[-1:] != ["--expect"] else others).append(word)
    arguments = parser_of(name).parse_intermixed_args(others)
    module = f"{name}_" if keyword.iskeyword(name) else name  # `import` is in import_.py
    return int(import_module(f"pipeline.commands.{module}").main(arguments, overrides))


def _is_override(word: str) -> bool:
    """Returns whether a word is key=value or ~key, and not an option, a file or a run's name."""
    has_key = "=" in word or (word.startswith("~") and word[1:].replace(".", "_").isidentifier())
    if ":" in word.partition("=")[0]:  # `last:best:moons folds=5` names a run
        return False
    return has_key and not word.startswith("-") and not os.path.exists(word)  # noqa: PTH110


def _report_failure(error: BaseException) -> int:
    """Prints why the command ended, without a traceback, and returns the exit status."""
    if interrupts.received or isinstance(error, KeyboardInterrupt):
        way_out = error if isinstance(error, KeyboardInterrupt) else ""
        _print_error(f"Stopped. {way_out}".strip())
        return 128 + (interrupts.received[0] if interrupts.received else signal.SIGINT)
    if isinstance(error, Failure):
        _print_error(f"Error: {describe(error)}")
        return error.exit_status
    _print_error(f"Error: {describe(error)}\nSet HYDRA_FULL_ERROR=1 to see where.")
    return 1


def _print_error(message: str) -> None:
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
