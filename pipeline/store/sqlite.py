"""A store in a folder: made safely, upgraded with a backup, and read without a trace.

It keeps SQLite's rollback journal, so that what is committed is in the one file. A write-ahead
log would hold finished runs beside it, and does not work on a network drive.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy
from filelock import FileLock

from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, StoreFailure
from pipeline.store import mlflow_internals, moves
from pipeline.store.retries import cause_of

BUSY_SECONDS = 20
COPY_TRIES = 20


def uri_of(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def artifact_root(database: Path) -> Path:
    return database.parent / "mlruns"


def prepare(database: Path) -> None:
    """For a writer. After this, MLflow will find nothing to create or migrate."""
    with _explained(database, "write"):
        artifact_root(database).mkdir(parents=True, exist_ok=True)
        if not _is_current(database):
            with FileLock(artifact_root(database) / ".lock"):
                revision = _revision(database)
                if revision is None:
                    _create(database)
                elif revision != mlflow_internals.revisions()[0]:
                    _upgrade(database, revision)
        _mend(database)


@contextmanager
def readable(database: Path, strict: bool) -> Iterator[Path]:
    """For a reader: the database itself if it is fit for use, or else a private copy that is."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with _explained(database, "read"):
            if not strict and not _unwritable(database, database.parent) and _is_current(database):
                _mend(database)
                fit = database
            else:
                fit = _private_copy(database, Path(folder, "mlflow.db"))
        yield fit


def _private_copy(database: Path, copy: Path) -> Path:
    _copy_files(database, copy)
    revision = _revision(copy, database)
    if revision != mlflow_internals.revisions()[0]:
        _migrate(copy, is_new=revision is None)
    with _connect(copy) as connection:
        moves.follow(connection, artifact_root(database))
    return copy


def _copy_files(database: Path, copy: Path) -> None:
    """Not through SQLite, which writes beside a database even to read it."""
    pairs = {Path(f"{database}{end}"): Path(f"{copy}{end}") for end in ("", "-wal", "-journal")}

    def state() -> dict[Path, tuple[int, int]]:
        found = {file: file.stat() for file in pairs if file.exists()}
        return {file: (stat.st_size, stat.st_mtime_ns) for file, stat in found.items()}

    for _ in range(COPY_TRIES):
        for target in pairs.values():
            target.unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # a journal comes and goes
            before = state()
            for file in before:
                shutil.copyfile(file, pairs[file])
            if state() == before:
                return
    raise StoreFailure(f"{database} keeps changing. Try again when its runs have finished.")


@contextmanager
def _explained(database: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError, sqlalchemy.exc.SQLAlchemyError) as error:
        reason = cause_of(error)
        if database.parent.is_dir() and shutil.disk_usage(database.parent).free < 2**17:
            reason = "the disk is full"  # SQLite may only say "I/O error"
        raise BadInput(
            f"Can't {verb} the store in {database.parent} ({reason}). Work in a folder "
            f"that you can {verb} and that has room, or set tracking.uri."
        ) from None
    except sqlite3.DatabaseError as error:
        raise _not_a_store(database, str(error)) from None


def _mend(database: Path) -> None:
    with _connect(database) as connection:
        moves.follow(connection, artifact_root(database))
        if _has_log(database) and not _has_runs_of_others(connection):
            connection.execute("PRAGMA busy_timeout=0")
            with suppress(sqlite3.OperationalError):  # another program has it open
                connection.execute("PRAGMA journal_mode=delete")


def point(database: Path, run_id: str, location: str) -> None:
    with _connect(database) as connection, connection:
        connection.execute(
            "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (location, run_id)
        )


def _has_log(database: Path) -> bool:
    return Path(f"{database}-wal").exists()


def fold_log(database: Path) -> None:
    """Where a write-ahead log is not ours to turn off, bring what it holds into the one file."""
    if _has_log(database):
        with _connect(database) as connection:
            connection.execute("PRAGMA wal_checkpoint(FULL)")


def _has_runs_of_others(connection: sqlite3.Connection) -> bool:
    query = f"SELECT 1 FROM runs WHERE run_uuid NOT IN ({moves.OUR_RUNS}) LIMIT 1"
    return bool(connection.execute(query).fetchall())


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=BUSY_SECONDS))


def _not_a_store(database: Path, reason: str) -> BadInput:
    return BadInput(
        f"{database} is not a whole MLflow store ({reason}). It was left as it is. Move it "
        "away, or set tracking.uri."
    )


def _is_current(database: Path) -> bool:
    return _revision(database) == mlflow_internals.revisions()[0]


def _revision(database: Path, copy_of: Path | None = None) -> str | None:
    """The version of MLflow's schema. None if there is no database, or an empty one."""
    if not database.exists():
        return None
    with _connect(database) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if "alembic_version" in tables:
            for (revision,) in connection.execute("SELECT * FROM alembic_version").fetchall():
                check_known(revision, copy_of or database)
                return str(revision)
    if tables:
        raise _not_a_store(copy_of or database, "it has no schema version")
    return None


def check_known(revision: str, store: Path | str) -> None:
    if revision not in mlflow_internals.revisions():
        raise BadInput(
            f"{store} comes from a newer MLflow than this one, and was left as it is. Upgrade "
            "Perceptron Lab and MLflow, or set tracking.uri to another store."
        )


def not_ours_to_upgrade(store: Path | str, uri: str) -> BadInput:
    return BadInput(
        f"{store} comes from an older MLflow, which others may still use, and was left as it is. "
        f'Set tracking.uri to another store, or back it up and run: mlflow db upgrade "{uri}"'
    )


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
        mlflow_internals.migrate(engine, is_new)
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
    with _connect(database) as connection:
        if _has_runs_of_others(connection):
            raise not_ours_to_upgrade(database, uri_of(database))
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


def _unwritable(*paths: Path) -> list[Path]:
    return [path for path in paths if not os.access(path, os.W_OK)]


def check_writable(database: Path) -> None:
    for path in _unwritable(database, database.parent, artifact_root(database)):
        raise BadInput(f"Can't write {path}. Allow it, or work in another folder.")
