"""Every test, doctests too, runs in an empty folder of its own and can reach no mirror."""

import os
import shutil

import pytest
from hypothesis import settings

from pipeline.cli import main
from tests.support import SHARED, Said

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith(("MLFLOW_", "HYDRA_", "RAY_"))]:
    del os.environ[name]
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["PERCEPTRON_MIRRORS"] = "http://127.0.0.1:9"
os.environ["PERCEPTRON_DATA_DIR"] = str(SHARED)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")
    return tmp_path / "lab"


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from pipeline.store import sqlite

    database = tmp_path_factory.mktemp("empty") / "mlflow.db"
    sqlite.prepare(database)
    return database


@pytest.fixture
def command(capfd):
    """The real command, in this process."""

    def run(*words, status=0):
        capfd.readouterr()
        found = main([str(word) for word in words])
        said = Said(*capfd.readouterr())
        assert found == status, said
        assert "Traceback" not in said.err and "HYDRA_FULL_ERROR" not in said.err, said.err
        return said

    return run


@pytest.fixture
def perceptron(command, folder, empty_store):
    """The same, in a folder whose store is already made, which saves a second."""
    shutil.copy(empty_store, folder)
    return command
