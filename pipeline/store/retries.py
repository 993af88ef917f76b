"""Riding out what goes wrong with a store, and making sense of the rest."""

import itertools
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import requests
from mlflow import environment_variables as variables
from mlflow.exceptions import MlflowException
from urllib3.exceptions import MaxRetryError

from pipeline.runtime import network
from pipeline.runtime.errors import chain, describe

Reply = TypeVar("Reply")
PACKAGES = {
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
    403: f"it does not allow this (HTTP 403). {LOGIN}, or ask its owner",
    407: network.PROXY,
}


def insisting(call: Callable[[], Reply]) -> Reply:
    """For what may be done twice. MLflow retries those, but not after half a reply or a lock."""
    for attempt in itertools.count():
        try:
            return call()
        except MlflowException as error:
            if not _was_cut_off(error) or not _pause(attempt):
                raise
    raise AssertionError


def once(write: Callable[[], Reply], arrived: Callable[[], Sequence[Reply]]) -> Reply:
    """For what must not be done twice, and which MLflow therefore does not retry.

    With no reply, or an error from a proxy, the write may have been done or not. So look first.
    """
    for attempt in itertools.count():
        try:
            return write()
        except MlflowException as error:
            # An error that was raised from no other is a server's reply.
            unsure = not error.__context__ and error.get_http_status_code() >= 500
            if not (unsure or _was_cut_off(error)) or not _pause(attempt):
                raise
        if found := insisting(arrived):
            return found[0]
    raise AssertionError


def _was_cut_off(error: MlflowException) -> bool:
    for cause in chain(error):
        if isinstance(cause, requests.RequestException):
            return not any(isinstance(reason, MaxRetryError) for reason in cause.args)
        if isinstance(cause, sqlite3.OperationalError):
            return cause.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _pause(attempt: int) -> bool:
    """As patient as MLflow is told to be. False when that has run out."""
    if attempt >= variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get():
        return False
    time.sleep(variables.MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR.get() * 2**attempt)
    return True


def cause_of(error: BaseException) -> str:
    """The innermost reason, without the layers of SQL and HTTP around it."""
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
    return REFUSALS.get(_status(cause)) or describe(cause).partition(": ")[2].rstrip(".")


def _status(error: BaseException) -> int:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code
    return int(error.get_http_status_code()) if isinstance(error, MlflowException) else 0
