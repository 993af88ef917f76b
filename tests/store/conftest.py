import pytest

from pipeline.store import sqlite
from tests.store.support import make_older_schema


@pytest.fixture(scope="session")
def older_store(tmp_path_factory):
    database = tmp_path_factory.mktemp("older") / "mlflow.db"
    make_older_schema(f"sqlite:///{database}")
    return database


@pytest.fixture(params=["sqlite3", "client"])
def either_backend(request, monkeypatch):
    """With no tested schema, a local store is used through MLflow's client."""
    if request.param == "client":
        monkeypatch.setattr(sqlite, "TESTED_SCHEMAS", {})
