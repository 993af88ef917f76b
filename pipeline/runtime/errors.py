"""Failures that users can act on. Each message names the cause and the way out."""

import errno
import sys
from collections.abc import Iterator

from pipeline.runtime.secrets import redact

PASSWORD_IN_CONFIG = (
    "tracking.uri holds a password, and configs get printed and saved. Put the URI in the "
    "environment variable MLFLOW_TRACKING_URI instead."
)


class Failure(Exception):
    """A run failed."""

    exit_status = 1


class BadInput(Failure, ValueError):
    """A key, a value, a file or a call is wrong. The message names the cause and the way out."""

    exit_status = 2


class KeyOfAnotherKind(BadInput):
    """The key is for another dataset or learner than the one chosen."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class StoreFailure(Failure):
    """The store could not be read or written."""


class Stopped(KeyboardInterrupt):
    """An interrupt after which `perceptron resume` can finish the run."""

    def __init__(self, run_id: str) -> None:
        super().__init__()
        self.run_id = run_id


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the error, then the error that caused it, and so on."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def describe(error: BaseException) -> str:
    """Returns a short message for an error that is safe to print and to store."""
    if isinstance(error, Failure):
        return redact(str(error))
    first_line = str(error).strip().partition("\n")[0]
    return redact(f"{type(error).__name__}: {first_line}")[:500]


def is_broken_pipe(error: BaseException) -> bool:
    """Whether stdout's reader has gone, as with `| head`. Windows reports that as EINVAL."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and not sys.stdout.isatty()
    return isinstance(error, BrokenPipeError)
