"""All that we use of MLflow beyond its public API, and why. Each release from 3.17 on has it.

- Its migrations, because its client would run them in place, where an interrupt ruins a store.
- Its HTTP call with the user's login, for the files that a server keeps on its own disk.
- Its artifact repositories, which its client reaches only with one more request for each run.
- The form of its page tokens, as a shortcut for counting. Without it, counting is only slower.
"""

import base64
import json
import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
import sqlalchemy
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

__all__ = ["get_artifact_repository"]

_migrating = threading.Lock()  # Alembic keeps the migration under way in a global


def get(
    server: str, endpoint: str, params: Mapping[str, str], once_within: int | None = None
) -> requests.Response:
    """Sends a GET request. Given `once_within` seconds, it waits so long and does not retry."""
    options: dict[str, Any] = {"max_retries": 0, "timeout": once_within} if once_within else {}
    reply: requests.Response = http_request(
        get_default_host_creds(server),
        endpoint,
        "GET",
        params=params,
        raise_on_status=False,
        **options,
    )
    return reply


def page_token(offset: int) -> str:
    """Returns the token of the page of a search that starts at this offset."""
    return base64.b64encode(json.dumps({"offset": offset}).encode()).decode()


def migrate(draft: Path, is_new: bool) -> None:
    """Brings a SQLite file that nobody else uses to the installed MLflow's latest schema."""
    from mlflow.store.db import utils

    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(draft)
        connection.execute("PRAGMA synchronous=off")  # nothing is lost with a draft
        return connection

    engine = sqlalchemy.create_engine("sqlite://", creator=connect)
    try:
        with _migrating:
            if is_new:
                utils._initialize_tables(engine)
            else:
                utils._upgrade_db(engine)
    except sqlalchemy.exc.SQLAlchemyError as error:
        raise sqlite3.OperationalError(str(error)) from error
    finally:
        engine.dispose()
