"""Which store a URI names: a SQLite file, an MLflow server or a database server."""

import configparser
import os
import re
from pathlib import Path
from urllib.parse import unquote

from pipeline.config import Tracking
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.store import sqlite

# The prefixes of the environment variables that a sweep's workers need, to reach the store.
FOR_WORKERS = ("MLFLOW_TRACKING_", "MLFLOW_HTTP_", "MLFLOW_S3_", "MLFLOW_WORKSPACE")
LOGIN = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")


def uri_for(tracking: Tracking) -> str:
    """Returns the URI of the store that the user means. A path in it is absolute."""
    uri = tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return sqlite.uri_of(Path.cwd() / "mlflow.db")
    if is_server(uri):
        if re.search(r"://[^/?#]*[/?#].*@", uri):
            raise BadInput(
                "In the password of the store's URI, write / as %2F, ? as %3F and # as %23."
            )
        return uri.rstrip("/")
    if database := database_of(uri):
        return sqlite.uri_of(database)
    if re.match(r"(postgresql|mysql|mssql)(\+\w+)?://", uri):
        return uri
    raise BadInput(
        f"{shortened(address(uri), 80)} is not a store that we can use. Give a database file, as "
        "in sqlite:///folder/mlflow.db, or a server, as in http://host:5000."
    )


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def address(uri: str) -> str:
    """Returns the URI without its user and password."""
    return re.sub(r"^(\w[\w+]*://)?.*@", r"\1", uri)


def database_of(uri: str) -> Path | None:
    """Returns the SQLite file that a URI names, or None. A database in memory does not count."""
    found = re.match(r"sqlite(?:\+\w+)?:///([^?]+)", uri)
    if not found or (path := unquote(found[1])) == ":memory:":
        return None
    return Path(path).expanduser().resolve()


def is_missing(tracking: Tracking) -> bool:
    return bool((database := database_of(uri_for(tracking))) and not database.exists())


def variables_for_workers() -> dict[str, str]:
    """Returns the MLflow variables that a sweep passes to its workers, without the store's URI.

    They hold secrets, so never store them. A cloud's own keys are not among them, as those open far
    more than the store.
    """
    found = {name: value for name, value in os.environ.items() if name.startswith(FOR_WORKERS)}
    found.pop("MLFLOW_TRACKING_URI", None)
    file = configparser.ConfigParser()
    file.read(os.path.expanduser(Path("~", ".mlflow", "credentials")))  # noqa: PTH111
    login = {name: found.get(name) or file.get("mlflow", name, fallback="") for name in LOGIN}
    return found | login if all(login.values()) else found
