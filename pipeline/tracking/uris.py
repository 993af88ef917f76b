"""Which store is meant, and whether it is there."""

import os
import re
from pathlib import Path
from typing import Any

import sqlalchemy
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from pipeline.config import Tracking
from pipeline.runtime.errors import BadInput, StoreFailure
from pipeline.runtime.text import shortened
from pipeline.tracking import sqlite
from pipeline.tracking.trouble import cause_of

PING_SECONDS = 5


def uri_for(tracking: Tracking) -> str:
    """The store that the user means. A path in it is absolute."""
    uri = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return sqlite.uri_of(Path.cwd() / "mlflow.db")
    if is_server(uri):
        if re.search(r"://[^/?#]*[/?#].*@", uri):
            raise BadInput(
                "In the password of the store's URI, write / as %2F, ? as %3F and # as %23."
            )
        return uri.rstrip("/")
    try:
        if re.match(r"(sqlite|postgresql|mysql|mssql)\b", sqlalchemy.make_url(uri).drivername):
            database = database_of(uri)
            return sqlite.uri_of(database) if database else uri
    except (sqlalchemy.exc.ArgumentError, ValueError):
        pass
    raise BadInput(
        f"{shortened(address(uri), 80)} is not a store that we can use. Give a database file, as "
        "in sqlite:///folder/mlflow.db, or a server, as in http://host:5000."
    )


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def address(uri: str) -> str:
    """The URI without its user and password."""
    return re.sub(r"^(\w[\w+]*://)?.*@", r"\1", uri)


def database_of(uri: str) -> Path | None:
    if not uri.startswith("sqlite"):
        return None
    if (path := sqlalchemy.make_url(uri).database or ":memory:") == ":memory:":
        raise ValueError("runs in memory would be lost")
    return Path(path).expanduser().resolve()


def is_missing(tracking: Tracking) -> bool:
    return bool((database := database_of(uri_for(tracking))) and not database.exists())


def ping(uri: str) -> None:
    """Ask once, with none of the patience that we have during a run."""
    if database_of(uri):
        return
    try:
        if is_server(uri):
            options: dict[str, Any] = {"max_retries": 0, "timeout": PING_SECONDS}
            endpoint, query = "/api/2.0/mlflow/experiments/search", {"max_results": 1}
            reply = http_request(
                get_default_host_creds(uri), endpoint, "GET", params=query, **options
            )
            if reply.ok and "json" in reply.headers.get("Content-Type", ""):
                return
            problem = f"HTTP {reply.status_code}" + ", but not from MLflow" * reply.ok
        else:
            timeout = (
                {"connect_timeout": PING_SECONDS} if uri.startswith(("postgres", "mysql")) else {}
            )
            sqlalchemy.create_engine(
                uri, poolclass=sqlalchemy.NullPool, connect_args=timeout
            ).connect().close()
            return
    except ImportError as error:
        raise BadInput(f"That database needs a driver. Run: pip install {error.name}") from None
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        problem = cause_of(error)
    raise StoreFailure(
        f"Can't reach the store at {address(uri)}: {problem}. Start it, or correct tracking.uri "
        "or MLFLOW_TRACKING_URI."
    )
