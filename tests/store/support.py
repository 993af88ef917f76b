"""Stores in the states that people leave them in."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import sqlalchemy
from alembic import command as alembic
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as schema

SCRIPTS = ScriptDirectory.from_config(schema._get_alembic_config(""))
REVISIONS = [script.revision for script in SCRIPTS.walk_revisions()]  # the latest first
OLDER = REVISIONS[12]
TABLES = ("experiments", "experiment_tags", "runs", "params", "tags", "metrics", "latest_metrics")


def make_older_schema(uri, revision=OLDER):
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    schema.InitialBase.metadata.create_all(engine)
    alembic.upgrade(schema._get_alembic_config(uri), revision)


def make_older(empty):
    """Put this folder's runs into a copy of an `empty` database of an older MLflow."""
    Path("mlflow.db").rename("newer.db")
    shutil.copy(empty, "mlflow.db")
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.execute("ATTACH 'newer.db' AS newer")
        for table in TABLES:
            columns = connection.execute(f"PRAGMA main.table_info({table})").fetchall()
            names = ", ".join(column[1] for column in columns)
            connection.execute(f"INSERT INTO {table} ({names}) SELECT {names} FROM newer.{table}")
    Path("newer.db").unlink()


def die_after(*statements):
    """Another program runs these on the store, and is killed before it can tidy up."""
    code = "import os, sqlite3, sys; c = sqlite3.connect('mlflow.db', isolation_level=None)"
    code += "; [c.execute(s).fetchall() for s in sys.argv[1:]]; os._exit(9)"
    assert subprocess.run([sys.executable, "-c", code, *statements]).returncode == 9


def copy_the_two_names(target):
    shutil.copytree("mlruns", target / "mlruns")
    shutil.copy("mlflow.db", target)
    return target


def every_byte(folder):
    """A folder's time of change also shows a file that came and went."""
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mtime_ns)
        for path in (folder, *folder.rglob("*"))
    }
