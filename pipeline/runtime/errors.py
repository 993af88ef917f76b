"""Failures that users can act on. Each message names the cause and the way out."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from urllib.parse import unquote

PASSWORD = re.compile(r"(://[^/:\s]*:)([^\s]+)(@)")
PASSWORD_IN_CONFIG = (
    "tracking.uri holds a password, and configs get printed and saved. Put the URI in the "
    "environment variable MLFLOW_TRACKING_URI instead."
)


class Failure(Exception):
    """A run failed."""

    exit_status = 1


class BadInput(Failure, ValueError):
    """A config, file or folder can't be used. Nothing was run."""

    exit_status = 2


class KeyOfAnotherKind(BadInput):
    """The key is for another dataset or learner than the one chosen."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class StoreFailure(Failure):
    """The store could not be read or written."""


class Stopped(KeyboardInterrupt):
    """An interrupt that `perceptron resume` can make good."""

    def __init__(self, run_id: str) -> None:
        super().__init__()
        self.run_id = run_id


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then what it was raised from, and so on."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def describe(error: BaseException) -> str:
    """A short account of an error that is safe to print and to store."""
    if isinstance(error, Failure):
        return redact(str(error))
    first_line = str(error).strip().partition("\n")[0]
    return redact(f"{type(error).__name__}: {first_line}")[:500]


def redact(text: str) -> str:
    """Hide the password of any URI, and that of the tracking URI wherever it stands."""
    if found := PASSWORD.search(os.environ.get("MLFLOW_TRACKING_URI", "")):
        for spelling in (found[2], unquote(found[2])):
            text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text)
    return PASSWORD.sub(r"\1***\3", text)


def is_broken_pipe(error: BaseException) -> bool:
    """The reader has gone, as with `| head`. Windows calls that an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and not sys.stdout.isatty()
    return isinstance(error, BrokenPipeError)
