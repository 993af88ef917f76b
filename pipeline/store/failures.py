"""Retries a store's transient failures, and names the cause of the others."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from pipeline.runtime.errors import chain, describe
from pipeline.store import RETRY_DEFAULTS

Reply = TypeVar("Reply")
PACKAGES = {  # what to install for a module that is missing
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob azure-identity",
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
}
LOGIN = "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
REFUSALS = {
    401: f"it did not accept the login (HTTP 401). {LOGIN}",
    403: "it does not allow you this (HTTP 403). If the experiment is someone else's, use one of "
    "your own with tracking.experiment=NAME, or ask its owner for permission",
}


def retried(
    call: Callable[[], Reply],
    is_transient: Callable[[Exception], bool],
    arrived: Callable[[], Sequence[Reply]] = tuple,
    pauses: Iterable[float] | None = None,
) -> Reply:
    """Returns what `call` returns. After a transient error it pauses, and calls again.

    A write whose reply was lost may have been done all the same. For a write that must not be done
    twice, `arrived` looks for its result, and a result that it finds is returned.
    """
    remaining = iter(_backoff() if pauses is None else pauses)
    while True:
        try:
            return call()
        except Exception as error:
            if not is_transient(error) or (seconds := next(remaining, None)) is None:
                raise
        time.sleep(seconds)
        if found := arrived():
            return found[0]


def _backoff() -> Iterator[float]:
    """Yields the pauses that MLflow's variables ask for, so that one setting governs all."""
    retries, factor = (
        int(os.environ.get(name, RETRY_DEFAULTS[name]))
        for name in ("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR")
    )
    for attempt in range(retries):
        yield factor * 2**attempt


def is_locked(error: Exception) -> bool:
    """Returns whether SQLite gave up waiting for another program's lock."""
    codes = (getattr(cause, "sqlite_errorcode", None) for cause in chain(error))
    return sqlite3.SQLITE_BUSY in codes


def cause_of(error: BaseException) -> str:
    """Returns the innermost reason, without the layers of SQL and HTTP around it."""
    import requests

    from pipeline.runtime import network

    for cause in chain(error):
        if obstacle := network.obstacle(cause):
            return obstacle
        if isinstance(cause, requests.ConnectionError | requests.Timeout):
            return "it does not answer"
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror + (f" ({cause.filename})" if cause.filename else "")
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            module = cause.name.partition(".")[0]
            return f"a package is missing. Run `pip install {PACKAGES.get(module, module)}`"
    refusals = REFUSALS | {407: network.PROXY}
    return refusals.get(http_status(cause)) or describe(cause).partition(": ")[2].rstrip(".")


def http_status(error: BaseException) -> int:
    """Returns the status of an error of `requests` or of MLflow, and 0 for any other error."""
    if hasattr(error, "get_http_status_code"):
        return int(error.get_http_status_code())
    return int(getattr(getattr(error, "response", None), "status_code", 0))
