"""Creates, upgrades and copies the SQLite file of a local store.

The file keeps SQLite's rollback journal, so that all that is committed is in the one file. A
write-ahead log would hold finished runs beside it, and does not work on a network drive.
"""

import importlib.util
import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, StoreFailure
from pipeline.store import moves
from pipeline.store.failures import cause_of, retried

BUSY_SECONDS = 20
COPY_TRIES = 20

# `sqlite_backend` uses these revisions of MLflow's schema as they are, whichever MLflow is
# installed. Add one only after tests/store has passed beside the release that makes it.
TESTED_SCHEMAS = {"dc11669786a5": "3.17", "f4a9b2c7d1e6": "3.18", "a8f7c2d654e9": "3.19"}


class Schemas(NamedTuple):
    known: set[str]
    latest: str


@cache
def installed_schemas() -> Schemas:
    """Returns the installed MLflow's revisions, read from its files without importing it."""
    package = importlib.util.find_spec("mlflow")
    assert package and package.origin
    known, superseded = set[str](), set[str]()
    for script in Path(package.origin).parent.glob("store/db_migrations/versions/*.py"):
        text = script.read_text(encoding="utf-8")
        for is_down, value in re.findall(r"(?m)^(down_)?revision\b.*?= *(\([^)]*|.*)", text):
            (superseded if is_down else known).update(re.findall(r"[\"'](\w+)[\"']", value))
    [latest] = known - superseded
    return Schemas(known, latest)


def uri_of(database: Path) -> str:
    """Returns the URI as SQLAlchemy writes it, with characters such as `?` and `%` quoted."""
    return f"sqlite:///{quote(str(database), safe=' +/')}"


def artifact_root(database: Path) -> Path:
    return database.parent / "mlruns"


def served_root(database: Path) -> Path:
    """Returns the folder where a plain `mlflow server` beside the database puts clients' files."""
    return database.parent / "mlartifacts"


def lock(database: Path, name: str = "") -> AbstractContextManager[object]:
    from filelock import FileLock

    return FileLock(artifact_root(database) / (f".{name}.lock" if name else ".lock"))


def prepare(database: Path, for_mlflow: bool = False) -> None:
    """Creates or upgrades the store for a writer, so that MLflow finds nothing to migrate.

    A tested schema is left as it is, unless the installed MLflow itself is to open the store.
    """
    with _translating_errors(database, "write"):
        artifact_root(database).mkdir(parents=True, exist_ok=True)
        if not _is_usable(revision_of(database), for_mlflow):
            with lock(database):
                revision = revision_of(database)  # another command may have been faster
                if revision is None:
                    _create(database)
                elif not _is_usable(revision, for_mlflow):
                    _upgrade(database, revision)
        _repair(database)


@contextmanager
def readable(database: Path, strict: bool) -> Iterator[Path]:
    """Yields the database itself if a reader can use it as it is, or else a private copy."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with _translating_errors(database, "read"):
            is_writable = os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)
            if is_writable and not strict and _is_usable(revision_of(database)):
                _repair(database)
                usable = database
            else:
                usable = _private_copy(database, Path(folder, "mlflow.db"))
        yield usable


def _private_copy(database: Path, copy: Path) -> Path:
    try:
        retried(
            lambda: _copy_files(database, copy), _is_worth_another_copy, pauses=[0] * COPY_TRIES
        )
    except (_Changed, FileNotFoundError):
        problem = f"{database} keeps changing. Try again when its runs have finished."
        raise StoreFailure(problem) from None
    revision = revision_of(copy, database)
    if not _is_usable(revision):
        _migrate(copy, is_new=revision is None)
    with _connect(copy) as connection:
        moves.follow(connection, artifact_root(database))
    return copy


class _Changed(Exception):
    """A database was written while it was being copied."""


def _is_worth_another_copy(error: Exception) -> bool:
    return isinstance(error, _Changed | FileNotFoundError)  # a journal comes and goes


def _copy_files(database: Path, copy: Path) -> None:
    """Copies without SQLite, which writes beside a database even to read it."""
    pairs = {Path(f"{database}{end}"): Path(f"{copy}{end}") for end in ("", "-wal", "-journal")}

    def state() -> dict[Path, tuple[int, int]]:
        found = {file: file.stat() for file in pairs if file.exists()}
        return {file: (stat.st_size, stat.st_mtime_ns) for file, stat in found.items()}

    for target in pairs.values():
        target.unlink(missing_ok=True)
    before = state()
    for file in before:
        shutil.copyfile(file, pairs[file])
    if state() != before:
        raise _Changed


@contextmanager
def _translating_errors(database: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        reason = cause_of(error)
        if database.parent.is_dir() and shutil.disk_usage(database.parent).free < 2**17:
            reason = "the disk is full"  # SQLite may only say "I/O error"
        raise BadInput(
            f"Can't {verb} the store in {database.parent} ({reason}). Work in a folder "
            f"that you can {verb} and that has room, or set tracking.uri."
        ) from None
    except sqlite3.DatabaseError as error:
        raise _not_a_store(database, str(error)) from None


def _repair(database: Path) -> None:
    """Updates the paths of a moved store, and turns off a write-ahead log that was left behind."""
    with _connect(database) as connection:
        moves.follow(connection, artifact_root(database))
        if _has_write_ahead_log(database) and not _has_runs_of_others(connection):
            connection.execute("PRAGMA busy_timeout=0")
            with suppress(sqlite3.OperationalError):  # another program has it open
                connection.execute("PRAGMA journal_mode=delete")


def set_artifact_uri(database: Path, run_id: str, location: str) -> None:
    with _connect(database) as connection, connection:
        connection.execute(
            "UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (location, run_id)
        )


def _has_write_ahead_log(database: Path) -> bool:
    return Path(f"{database}-wal").exists()


def checkpoint(database: Path) -> None:
    """Moves into the database what a write-ahead log holds, if someone else turned one on."""
    if _has_write_ahead_log(database):
        with _connect(database) as connection:
            connection.execute("PRAGMA wal_checkpoint(FULL)")


def _has_runs_of_others(connection: sqlite3.Connection) -> bool:
    query = f"SELECT 1 FROM runs WHERE run_uuid NOT IN ({moves.OUR_RUNS}) LIMIT 1"
    return bool(connection.execute(query).fetchall())


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, timeout=BUSY_SECONDS))


def _not_a_store(database: Path, reason: str) -> BadInput:
    return BadInput(
        f"{database} is damaged or is not an MLflow store ({reason}). It was left as it is. Move "
        "it away, or set tracking.uri."
    )


def _is_usable(revision: str | None, for_mlflow: bool = False) -> bool:
    """Returns whether a store of this schema can be opened without a migration."""
    is_tested = revision in TESTED_SCHEMAS and not for_mlflow
    return is_tested or revision == installed_schemas().latest


def revision_of(database: Path, copy_of: Path | None = None) -> str | None:
    """Returns the revision of MLflow's schema, or None for a missing or an empty database."""
    if not database.exists():
        return None
    with _connect(database) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if "alembic_version" in tables:
            for (revision,) in connection.execute("SELECT * FROM alembic_version").fetchall():
                if revision not in TESTED_SCHEMAS:
                    check_known(revision, copy_of or database)
                return str(revision)
    if tables:
        raise _not_a_store(copy_of or database, "it has no schema version")
    return None


def check_known(revision: str, store: Path | str) -> None:
    if revision not in installed_schemas().known:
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
    """Yields the path of a scratch database. An interrupted migration would ruin the real one."""

    def clear() -> None:
        for file in artifact_root(database).glob(".draft.db*"):
            file.unlink()

    clear()
    try:
        yield artifact_root(database) / ".draft.db"
    finally:
        clear()


def _migrate(draft: Path, is_new: bool) -> None:
    progress.report("Preparing the store", 0, None)
    from pipeline.store import mlflow_internals

    mlflow_internals.migrate(draft, is_new)


def _copy_atomically(source: Path, target: Path) -> None:
    """Copies all of a database or none of it, safely while others read."""
    with _connect(source) as old, _connect(target) as new:
        old.backup(new)


def _create(database: Path) -> None:
    with _draft(database) as draft:
        _migrate(draft, is_new=True)
        _copy_atomically(draft, database)


def _upgrade(database: Path, revision: str) -> None:
    check_known(revision, database)
    with _connect(database) as connection:
        if _has_runs_of_others(connection):
            raise not_ours_to_upgrade(database, uri_of(database))
    backup = database.with_name(f"{database.name}.{revision}.backup")
    with _draft(database) as draft:
        _copy_atomically(database, backup)
        _copy_atomically(database, draft)
        _migrate(draft, is_new=False)
        _copy_atomically(draft, database)
    progress.tell(
        f"Upgraded {database.name} from an older MLflow, which can now open only "
        f"the backup: {backup}"
    )


def check_writable(database: Path) -> None:
    for path in (database, database.parent, artifact_root(database)):
        if not os.access(path, os.W_OK):
            raise BadInput(
                f"Can't write {path}. Change its permissions, or work in another folder."
            )
