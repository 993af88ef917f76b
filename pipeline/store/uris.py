"""Which store is meant, and whether it is there."""

import os
import re
import time
from pathlib import Path

import sqlalchemy
from mlflow.exceptions import MlflowException

from pipeline.config import Tracking
from pipeline.runtime import network
from pipeline.runtime.errors import BadInput, StoreFailure, redact
from pipeline.runtime.text import shortened
from pipeline.store import mlflow_internals, sqlite
from pipeline.store.retries import REFUSALS, cause_of

PING_SECONDS = 5
PING_PAUSES = (0, 0.2, 1)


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
    """Whether a store answers, with little of the patience that we have during a run."""
    if is_server(uri):
        _ping_server(uri)
    elif not database_of(uri):
        _revision(uri)


def check_schema(uri: str, create: bool) -> None:
    """Of a database server. MLflow would migrate it on opening, and we can make no backup."""
    revision = _revision(uri)
    if revision is None:
        if not create:
            raise BadInput(f"There are no runs in {address(uri)} yet. `perceptron` makes one.")
    elif revision != mlflow_internals.revisions()[0]:
        sqlite.check_known(revision, address(uri))
        raise sqlite.not_ours_to_upgrade(address(uri), redact(uri))


def _revision(uri: str) -> str | None:
    timeout = {"connect_timeout": PING_SECONDS} if uri.startswith(("postgres", "mysql")) else {}
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout)
        with engine.connect() as connection:
            if not sqlalchemy.inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
    except ImportError as error:
        raise BadInput(f"Can't use that database: {cause_of(error)}.") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise _unreachable(uri, cause_of(error)) from None


def _ping_server(uri: str) -> None:
    deadline = time.monotonic() + PING_SECONDS
    for pause in PING_PAUSES:  # a proxy may fail once
        time.sleep(pause)
        try:
            reply = mlflow_internals.ask(uri, PING_SECONDS)
        except (MlflowException, ValueError) as error:
            problem = cause_of(error)
        else:
            if reply.ok and "json" in reply.headers.get("Content-Type", ""):
                return
            if reply.status_code in REFUSALS:
                refusal = REFUSALS[reply.status_code]
                raise StoreFailure(f"Can't use the store at {address(uri)}: {refusal}.")
            problem = "what answers is not MLflow" if reply.ok else f"HTTP {reply.status_code}"
        if time.monotonic() > deadline:
            break
    raise _unreachable(uri, problem)


def _unreachable(uri: str, problem: str) -> StoreFailure:
    way_out = " Start it, or correct tracking.uri or MLFLOW_TRACKING_URI."
    if problem in (network.CERTIFICATE, network.PROXY):  # these have their own
        way_out = ""
    return StoreFailure(f"Can't reach the store at {address(uri)}: {problem}.{way_out}")
