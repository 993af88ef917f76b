"""Making sense of what goes wrong with a store."""

from collections.abc import Callable
from typing import Any, TypeVar

import requests
from mlflow.exceptions import MlflowException
from urllib3.exceptions import MaxRetryError

from pipeline.runtime.errors import describe

Reply = TypeVar("Reply")


def insisting(write: Callable[..., Reply], *arguments: Any) -> Reply:
    """MLflow rides out an outage, but not one that begins in the middle of a write.

    It can't know whether the server has done that write. Ours do no harm if done twice.
    """
    try:
        return write(*arguments)
    except MlflowException as error:
        cut = error.__cause__ or error.__context__
        if not isinstance(cut, requests.RequestException) or isinstance(cut.args[0], MaxRetryError):
            raise
    return write(*arguments)


def cause_of(error: BaseException) -> str:
    """The innermost reason, without the layers of SQL and HTTP around it."""
    while True:
        if isinstance(error, requests.ConnectionError | requests.Timeout):
            refused = isinstance(error, requests.exceptions.SSLError)
            return "its certificate is not trusted" if refused else "it does not answer"
        if isinstance(error, OSError) and error.strerror:
            return error.strerror + (f" ({error.filename})" if error.filename else "")
        if not (inner := error.__cause__ or error.__context__):
            return describe(error).partition(": ")[2].rstrip(".")
        error = inner
