"""Repairs a local store that was moved. MLflow stores the absolute path of each run's files."""

import re
import sqlite3
from pathlib import Path, PurePath

from pipeline.runs.stored_run import KIND

OURS = "perceptron.experiment"  # tags the experiments that we made, and so may change
OUR_RUNS = f"SELECT run_uuid FROM tags WHERE key = '{KIND}'"
PATH_COLUMNS = (  # a table, its column of paths, and its column that names a run
    ("runs", "artifact_uri", "run_uuid"),
    ("logged_models", "artifact_location", "source_run_id"),
)


def location_of(folder: PurePath) -> str:
    """Returns the folder as an artifact location. MLflow refuses the form `file://host/share`."""
    uri = folder.as_uri()
    return uri if uri.startswith("file:///") else uri.removeprefix("file:")


def is_mlflows_default(location: str, experiment_id: str) -> bool:
    """Returns whether MLflow chose an experiment's location, in the folder where a program ran."""
    return _below_mlruns(location) == experiment_id


def is_in_local_store(location: str, experiment_id: str) -> bool:
    """Returns whether we or MLflow put an experiment's files in a local store's `mlruns`."""
    return experiment_id in (_below_mlruns(location), _below_mlruns(f"{location}/{experiment_id}"))


def _below_mlruns(location: str) -> str | None:
    """Returns what follows the last `mlruns` in a local path, as any system writes it."""
    found = re.fullmatch(r"(?:file:|/|[A-Za-z]:).*/mlruns/([\w/-]+)", location.replace("\\", "/"))
    return found[1].strip("/") if found else None


def follow(connection: sqlite3.Connection, root: Path) -> None:
    """Points the locations in the database at `root`. Nothing is written unless it has moved."""
    with connection:
        _follow_our_experiments(connection, location_of(root))
        _follow_our_runs(connection, root)
        _follow_registered_models(connection, location_of(root))


def _follow_our_experiments(connection: sqlite3.Connection, here: str) -> None:
    """Updates the experiments that we made in a folder, with all their runs and models."""
    moved = (
        "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags "
        "USING (experiment_id) WHERE key = ? AND artifact_location != ? "
        "AND artifact_location LIKE '%mlruns'"
    )
    if not connection.execute(moved, (OURS, here)).fetchall():
        return
    connection.execute("BEGIN IMMEDIATE")  # and look again: another command may have been faster
    for experiment, old in connection.execute(moved, (OURS, here)).fetchall():
        for table, column, _ in (("experiments", "artifact_location", None), *PATH_COLUMNS):
            connection.execute(
                f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                f"WHERE experiment_id = :experiment AND instr({column}, :old) = 1",
                {"here": here, "old": old, "experiment": experiment},
            )


def _follow_our_runs(connection: sqlite3.Connection, root: Path) -> None:
    """Updates our runs in other people's experiments, but only if their files are here."""
    here = location_of(root)
    for table, column, run in PATH_COLUMNS:
        elsewhere = connection.execute(
            f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) != 1 "
            f"AND EXISTS ({OUR_RUNS} AND run_uuid = {table}.{run})",
            (f"{here}/",),
        ).fetchall()
        for row, old in elsewhere:
            rest = _below_mlruns(old)
            if rest and (root / rest).is_dir():
                connection.execute(
                    f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (f"{here}/{rest}", row)
                )


def _follow_registered_models(connection: sqlite3.Connection, here: str) -> None:
    """Updates the model registry, which has its own copy of the location of each version."""
    for column in ("source", "storage_location"):
        elsewhere = f"SELECT rowid, {column} FROM model_versions WHERE instr({column}, ?) != 1"
        for row, old in connection.execute(elsewhere, (f"{here}/",)).fetchall():
            parts = re.fullmatch(r".*/mlruns/.*?([\w-]+)/artifacts(.*)", old.replace("\\", "/"))
            if not parts:
                continue
            owners = connection.execute(
                "SELECT artifact_location FROM logged_models WHERE model_id = :id "
                "UNION SELECT artifact_uri FROM runs WHERE run_uuid = :id",
                {"id": parts[1]},
            ).fetchall()
            for (new,) in owners:
                if new.startswith(f"{here}/"):
                    update = f"UPDATE model_versions SET {column} = ? WHERE rowid = ?"
                    connection.execute(update, (new + parts[2], row))
