"""The `perceptron` command: find out what is asked, and turn failures into exit statuses."""

import argparse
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
from pipeline.commands import SUBCOMMANDS
from pipeline.evaluation.metrics import CHOICES
from pipeline.runtime import interrupts, secrets, shell
from pipeline.runtime.errors import BadInput, Failure, describe, is_broken_pipe
from pipeline.runtime.progress import Notice
from pipeline.runtime.text import printable, shortened

RUN = "a run's id, the start of one, its name, `last`, or SWEEP:best"
BROKEN_PIPE = 141  # what a shell reports after SIGPIPE, which Windows lacks
FORMATS = ["table", "csv", "json"]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def parser_of(name: str) -> Parser:

    parser = Parser(
        f"perceptron {name}",
        description=SUBCOMMANDS[name],
        epilog="tracking.uri=… and tracking.experiment=… choose the store and the experiment. "
        "--plugin FILE.py gives the classifiers of runs that were made with one.",
    )
    if name in ("rerun", "resume", "predict", "export"):
        parser.add_argument("run", metavar="RUN", help=RUN)
    if name == "runs":
        parser.add_argument("--format", choices=FORMATS, default="table")
        parser.add_argument("--limit", type=int, help="0 is all; a table's default is 20")
        parser.add_argument("--jobs", action="store_true", help="list the jobs of sweeps too")
        parser.add_argument("--sort", metavar="METRIC", help="highest first, as in val/accuracy")
    if name == "compare":
        parser.add_argument("--format", choices=[*FORMATS, "markdown", "latex"], default="table")
        parser.add_argument("--metric", choices=CHOICES, help="by default the runs' report.metric")
        parser.add_argument("runs", metavar="RUN", nargs="*", help=RUN)
    if name == "resume":
        parser.add_argument("--force", action="store_true", help="even if it seems to be running")
    if name == "predict":
        parser.add_argument("files", metavar="FILE", nargs="+", help="data, or pictures of digits")
        kept = "print this column of FILE beside each class; may be repeated"
        parser.add_argument("--keep", metavar="COLUMN", action="append", default=[], help=kept)
    if name == "report":
        parser.add_argument("runs", metavar="RUN", nargs="*", help=RUN)
        parser.add_argument("--out", metavar="FILE", help="by default one named after the run")
        parser.add_argument("--metric", choices=CHOICES, help="by default the runs' report.metric")
    if name == "export":
        parser.add_argument("file", metavar="FILE.zip")
        parser.add_argument("--with-data", action="store_true", help="add your data file")
    if name == "import":
        parser.add_argument("files", metavar="FILE.zip", nargs="+")
    if name == "verify":
        parser.add_argument("paths", metavar="PATH", nargs="+", help="exported files, or stores")
        parser.add_argument("--format", choices=FORMATS, default="table")
    if name == "ui":
        parser.add_argument("run", metavar="RUN", nargs="?", help=RUN)
        parser.add_argument("--port", type=int, help="by default 5000, or a free one")
        parser.add_argument("--no-browser", action="store_true", help="only print the link")
    return parser


def with_plugin(words: Sequence[str]) -> int:
    """Runs the command with its plugin. `--plugin FILE.py` may stand anywhere, in any command."""
    from pipeline.runtime import plugins

    parser = Parser("perceptron", add_help=False, allow_abbrev=False)
    parser.add_argument("--plugin", action="append", default=[])
    flags, rest = parser.parse_known_args(words)
    if len(flags.plugin) > 1:
        raise BadInput("Give one --plugin. A file may define several classifiers.")
    with plugins.using(plugins.Plugin.read(flags.plugin[0]) if flags.plugin else None):
        return dispatch(rest)


def dispatch(words: Sequence[str]) -> int:
    if not words or not words[0][:1].isalnum() or "=" in words[0]:
        return int(import_module("pipeline.commands.train").main(words))
    name, *rest = words
    if name not in SUBCOMMANDS:
        near = get_close_matches(name, SUBCOMMANDS, 1)
        raise BadInput(
            f"There is no subcommand {shortened(name)}. "
            + (f"Did you mean {near[0]}?" if near else "Settings are key=value, with no spaces.")
        )
    overrides = [word for word in rest if _is_override(word)]
    arguments = parser_of(name).parse_intermixed_args([w for w in rest if w not in overrides])
    module = f"{name}_" if keyword.iskeyword(name) else name
    return int(import_module(f"pipeline.commands.{module}").main(arguments, overrides))


def _is_override(word: str) -> bool:
    return "=" in word and not word.startswith("-") and not os.path.exists(word)  # noqa: PTH110


def main(words: Sequence[str]) -> int:
    if "--version" in words:
        print(f"perceptron-lab {__version__}")
        return 0
    secrets.forget()  # a caller may run several commands in one process
    with interrupts.caught():
        try:
            status = with_plugin(shell.unquoted(words))
            sys.stdout.flush()
            return status
        except (KeyboardInterrupt, Exception) as error:
            if is_broken_pipe(error):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return BROKEN_PIPE
            if os.environ.get("HYDRA_FULL_ERROR") == "1":
                raise
            if interrupts.received or isinstance(error, KeyboardInterrupt):
                way_out = error if isinstance(error, KeyboardInterrupt) else ""
                _complain(f"Stopped. {way_out}".strip())
                return 128 + (interrupts.received or [signal.SIGINT])[0]
            if isinstance(error, Failure):
                _complain(f"Error: {describe(error)}")
                return error.exit_status
            _complain(f"Error: {describe(error)}\nSet HYDRA_FULL_ERROR=1 to see where.")
            return 1


def _complain(message: object) -> None:
    print(*map(printable, str(message).split("\n")), sep="\n", file=sys.stderr)


def entry() -> NoReturn:
    """Runs `main` as a program, with settings that only the owner of a process may make."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", Notice)
        once = functools.cache(_complain)  # every fold and job may have the same to say
        warnings.showwarning = lambda message, *_, **__: once(str(message))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8, whatever the system's code page, which may lack a name.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    # Imports make a million lasting objects. Searching them for garbage costs about a second.
    gc.set_threshold(100_000, 10, 10)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
