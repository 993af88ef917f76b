import pytest

from tests.store.support import make_older_schema


@pytest.fixture(scope="session")
def older_store(tmp_path_factory):
    database = tmp_path_factory.mktemp("older") / "mlflow.db"
    make_older_schema(f"sqlite:///{database}")
    return database
