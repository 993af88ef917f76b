"""A store in a folder: made safely, upgraded with a backup, and mended after a move."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory
from filelock import FileLock
from mlflow.store.db import utils as schema

from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, describe

OURS = "perceptron.experiment"  # tags the experiments that we made, and so may mend
BUSY_SECONDS = 20


def uri_of(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def artifact_root(database: Path) -> Path:
    return database.parent / "mlruns"


def prepare(database: Path) -> None:
    """After this, MLflow can open the database and will find nothing to create or migrate."""
    try:
        artifact_root(database).mkdir(parents=True, exist_ok=True)
        with FileLock(artifact_root(database) / ".lock"):
            revision = _revision(database)
            if revision is None:
                _create(database)
            elif revision != next(iter(_revisions())):
                _upgrade(database, revision)
            with _connect(database) as connection:
                connection.execute("PRAGMA journal_mode=wal")  # readers never block writers
                _follow_move(connection, artifact_root(database).as_uri())
    except (OSError, sqlite3.OperationalError, sqlalchemy.exc.OperationalError) as error:
        reason = getattr(error, "strerror", None) or describe(error)
        if database.parent.is_dir() and shutil.disk_usage(database.parent).free < 2**17:
            reason = "the disk is full"  # SQLite may only say "I/O error"
        raise BadInput(
            f"Can't write the store in {database.parent} ({reason}). Work in a folder "
            "that you can write and that has room, or set tracking.uri."
        ) from None
    except sqlite3.DatabaseError as error:
        raise _not_a_store(database, str(error)) from None


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=BUSY_SECONDS))


def _not_a_store(database: Path, reason: str) -> BadInput:
    return BadInput(
        f"{database} is not a whole MLflow store ({reason}). It was left as it is. Move it "
        "away, or set tracking.uri."
    )


def _revision(database: Path) -> str | None:
    """The version of MLflow's schema. None if there is no database, or an empty one."""
    if not database.exists():
        return None
    with _connect(database) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if "alembic_version" in tables:
            for (revision,) in connection.execute("SELECT version_num FROM alembic_version"):
                return str(revision)
    if tables:
        raise _not_a_store(database, "it has no schema version")
    return None


@cache
def _revisions() -> list[str]:
    """The schemas that this MLflow knows, the latest first."""
    scripts = ScriptDirectory.from_config(schema._get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]


@contextmanager
def _draft(database: Path) -> Iterator[Path]:
    """MLflow's migrations can't be interrupted safely, so they run on a file of their own."""

    def clear() -> None:
        for file in artifact_root(database).glob(".draft.db*"):
            file.unlink()

    clear()
    try:
        yield artifact_root(database) / ".draft.db"
    finally:
        clear()


def _migrate(draft: Path, is_new: bool) -> None:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(draft)
        connection.execute("PRAGMA synchronous=off")  # nothing is lost with a draft
        return connection

    progress.report("Preparing the store", 0, None)
    engine = sqlalchemy.create_engine("sqlite://", creator=connect)
    try:
        if is_new:
            schema._initialize_tables(engine)
        else:
            schema._upgrade_db(engine)
    finally:
        engine.dispose()


def _copy(source: Path, target: Path) -> None:
    """All or nothing, and safe while others read."""
    with _connect(source) as old, _connect(target) as new:
        old.backup(new)


def _create(database: Path) -> None:
    with _draft(database) as draft:
        _migrate(draft, is_new=True)
        _copy(draft, database)


def _upgrade(database: Path, revision: str) -> None:
    if revision not in _revisions():
        raise BadInput(
            f"{database} comes from a newer MLflow than this one, and was left as it is. Run "
            "`pip install --upgrade mlflow`, or set tracking.uri to another store."
        )
    backup = database.with_name(f"{database.name}.{revision}.backup")
    with _draft(database) as draft:
        _copy(database, backup)
        _copy(database, draft)
        _migrate(draft, is_new=False)
        _copy(draft, database)
    progress.tell(
        f"Upgraded {database.name} from an older MLflow, which can now open only "
        f"the backup: {backup}"
    )


def _follow_move(connection: sqlite3.Connection, root: str) -> None:
    """MLflow stores absolute paths. Point those of our own experiments at where they are now."""
    moved = connection.execute(
        "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags "
        "USING (experiment_id) WHERE key = ? AND artifact_location != ?",
        (OURS, root),
    ).fetchall()
    with connection:
        for experiment, old in moved:
            for table, column in (
                ("experiments", "artifact_location"),
                ("runs", "artifact_uri"),
                ("logged_models", "artifact_location"),
            ):
                connection.execute(
                    f"UPDATE {table} SET {column} = :root || substr({column}, length(:old) + 1) "
                    f"WHERE experiment_id = :experiment AND instr({column}, :old) = 1",
                    {"root": root, "old": old, "experiment": experiment},
                )


def check_writable(database: Path) -> None:
    for path in (database, database.parent, artifact_root(database)):
        if not os.access(path, os.W_OK):
            raise BadInput(f"Can't write {path}. Allow it, or work in another folder.")
