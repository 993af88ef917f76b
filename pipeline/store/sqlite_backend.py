"""The backend for a local store, which reads and writes MLflow's tables with plain `sqlite3`.

A job is some 700 rows. MLflow's client needs a dozen commits and ten times as long for them, and a
second to import. Tests check that this backend stores and reads exactly what that client does.
"""

import json
import math
import posixpath
import re
import sqlite3
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pipeline.runs.stored_run import PARENT, USER, Curves, DatasetInput, StoredRun
from pipeline.runtime.text import shortened
from pipeline.store import artifacts, backend, sqlite
from pipeline.store.backend import BackendError, Experiment, Point, Query
from pipeline.store.failures import is_locked, retried

Reply = TypeVar("Reply")
Connection = sqlite3.Connection

RUN_NAME = "mlflow.runName"
MAX_KEY, MAX_EXPERIMENT_NAME = 250, 500  # MLflow's limits, in characters
READY = 2  # the status of a logged model whose files are all there
IN_LIST = "IN (SELECT value FROM json_each(?))"  # takes a list of any length, as JSON


class SqliteBackend:
    """Use it only on a schema in `sqlite.TESTED_SCHEMAS`. Threads take turns on one connection."""

    def __init__(self, uri: str, database: Path) -> None:
        self._uri, self._database = uri, database
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def _transaction(self, work: Callable[[Connection], Reply], kind: str = "IMMEDIATE") -> Reply:
        def attempt() -> Reply:
            with self._lock:
                if not self._connection:
                    self._connection = sqlite3.connect(
                        self._database, timeout=sqlite.BUSY_SECONDS, check_same_thread=False
                    )
                with self._connection as connection:
                    connection.execute(f"BEGIN {kind}")
                    return work(connection)

        try:
            return retried(attempt, is_locked)
        except (UnicodeEncodeError, OverflowError) as error:  # a value that SQLite can't hold
            raise BackendError(str(error)) from error

    def _select(self, sql: str, *values: object) -> list[Any]:
        return self._transaction(lambda db: db.execute(sql, values).fetchall(), "DEFERRED")

    def _change_run(self, run_id: str, sql: str, *values: object) -> None:
        """Runs `sql` unless the run is deleted. Its last parameter is the run's id."""

        def change(db: Connection) -> None:
            _check_active(db, run_id)
            db.execute(sql, (*values, run_id))

        self._transaction(change)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _experiments(self, condition: str, *values: str) -> list[Experiment]:
        rows = self._select(
            "SELECT experiment_id, name, artifact_location, lifecycle_stage FROM experiments "
            f"WHERE workspace = 'default' AND {condition}",
            *values,
        )
        return [Experiment(str(row[0]), row[1], row[2], row[3] != "active") for row in rows]

    def experiments(self) -> list[Experiment]:
        return self._experiments("lifecycle_stage = 'active'")

    def experiment(self, experiment_id: str) -> Experiment | None:
        return next(iter(self._experiments("experiment_id = ?", experiment_id)), None)

    def experiment_named(self, name: str) -> Experiment | None:
        return next(iter(self._experiments("name = ?", name)), None)

    def create_experiment(self, name: str, location: str | None, tags: Mapping[str, str]) -> None:
        if not name.strip() or len(name) > MAX_EXPERIMENT_NAME:
            raise BackendError(f"an experiment's name has 1 to {MAX_EXPERIMENT_NAME} characters")

        def create(db: Connection) -> None:
            now = backend.now()
            new = {"lifecycle_stage": "active", "creation_time": now, "last_update_time": now}
            # MLflow adds this experiment to a store that lacks it, and fails if the name is taken.
            default = {"experiment_id": 0, "name": "Default", "artifact_location": f"{location}/0"}
            _insert(db, "experiments", default | new)
            if _insert(db, "experiments", {"name": name, "artifact_location": location, **new}):
                [(number,)] = db.execute("SELECT last_insert_rowid()")
                rows = [{"experiment_id": number, "key": key, "value": tags[key]} for key in tags]
                _insert(db, "experiment_tags", *rows)

        self._transaction(create)

    def experiment_tag(self, experiment_id: str, key: str) -> str | None:
        query = "SELECT value FROM experiment_tags WHERE experiment_id = ? AND key = ?"
        return next((row[0] for row in self._select(query, experiment_id, key)), None)

    def tag_experiment(self, experiment_id: str, key: str, value: str) -> None:
        row = {"experiment_id": experiment_id, "key": key, "value": value}
        self._transaction(lambda db: _insert(db, "experiment_tags", row, on_conflict="REPLACE"))

    def create_run(
        self, experiment_id: str, name: str, tags: Mapping[str, str], started: int
    ) -> StoredRun:
        experiment, run_id = self.experiment(experiment_id), uuid.uuid4().hex
        if not experiment or experiment.deleted:
            raise BackendError(f"the experiment {experiment_id} was deleted")
        location = f"{experiment.artifact_location.rstrip('/')}/{run_id}/artifacts"
        tags = {**tags, RUN_NAME: name}
        row = {
            "run_uuid": run_id,
            "name": name,
            "experiment_id": experiment_id,
            "user_id": tags.get(USER, "unknown"),
            "status": "RUNNING",
            "start_time": started,
            "lifecycle_stage": "active",
            "artifact_uri": location,
            "source_type": "UNKNOWN",
            **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
        }

        def create(db: Connection) -> None:
            _insert(db, "runs", row, on_conflict="ABORT")
            _insert_params_and_tags(db, run_id, {}, tags)

        self._transaction(create)
        return StoredRun(
            run_id, name, experiment_id, started=started, artifact_uri=location, tags=tags
        )

    def get(self, run_id: str) -> StoredRun | None:
        return next(iter(self._runs([run_id])), None)

    def search(self, query: Query, page: int) -> Iterator[StoredRun]:
        """Finds the ids first, and then reads the runs by page. No lock is held between pages."""
        conditions: list[tuple[str, object]] = [
            (f"experiment_id {IN_LIST}", json.dumps(list(map(int, query.experiments)))),
            ("lifecycle_stage = ?", "deleted" if query.deleted else "active"),
            ("name = ?", query.name),
            ("instr(run_uuid, ?) = 1", query.id_prefix),
            ("status = ?", query.status),
            ("end_time > ?", query.ended_after),
        ]
        clauses = [clause for clause, value in conditions if value is not None]
        values = [value for _, value in conditions if value is not None]
        tag = "(SELECT value FROM tags WHERE key = ? AND run_uuid = runs.run_uuid)"
        for operator, pairs in (("=", query.tags.items()), ("!=", query.excluded_tags)):
            for pair in pairs:
                clauses.append(f"{tag} {operator} ?")
                values += pair
        where, order = " AND ".join(clauses), "start_time DESC, run_uuid"
        rows = self._select(f"SELECT run_uuid FROM runs WHERE {where} ORDER BY {order}", *values)
        for start in range(0, len(rows), page):
            yield from self._runs([run_id for (run_id,) in rows[start : start + page]])

    def _runs(self, ids: Sequence[str]) -> list[StoredRun]:
        found = self._transaction(lambda db: _read_runs(db, ids), "DEFERRED")
        return [found[run_id] for run_id in ids if run_id in found]

    def count_finished_jobs(self, sweeps: Sequence[StoredRun]) -> dict[str, int]:
        counts = dict(
            self._select(
                "SELECT value, count(*) FROM tags JOIN runs USING (run_uuid) WHERE key = ? "
                f"AND value {IN_LIST} AND status = 'FINISHED' AND lifecycle_stage = 'active' "
                "GROUP BY value",
                PARENT,
                json.dumps([sweep.id for sweep in sweeps]),
            )
        )
        return {sweep.id: counts.get(sweep.id, 0) for sweep in sweeps}

    def points(self, run_id: str, metric: str | None = None) -> list[Point]:
        rows = self._select(
            "SELECT key, step, value, is_nan FROM metrics WHERE run_uuid = ? "
            f"{'AND key = ?' if metric else ''} ORDER BY timestamp, value",
            *([run_id, metric] if metric else [run_id]),
        )
        return [Point(key, step, math.nan if nan else value) for key, step, value, nan in rows]

    def dataset_and_model(self, run_id: str) -> tuple[DatasetInput | None, str | None]:
        datasets = self._select(
            "SELECT name, digest, dataset_source_type, dataset_source FROM inputs JOIN datasets "
            "ON dataset_uuid = source_id WHERE (destination_type, destination_id) = ('RUN', ?)",
            run_id,
        )
        models = self._select(
            "SELECT artifact_location FROM inputs JOIN logged_models ON model_id = destination_id "
            "WHERE (source_type, source_id) = ('RUN_OUTPUT', ?) AND lifecycle_stage = 'active'",
            run_id,
        )
        return DatasetInput(*datasets[0]) if datasets else None, models[0][0] if models else None

    def add(self, run: StoredRun, more: StoredRun) -> None:
        """Writes the model's files, and then all the rows in one transaction."""
        for key in (*more.params, *more.tags, *more.curves):
            _check_key(key)
        model_id, root = f"m-{uuid.uuid4().hex}", run.artifact_uri.rpartition(f"/{run.id}/")[0]
        location, now = f"{root}/models/{model_id}/artifacts", backend.now()
        if more.model:
            artifacts.write(self._uri, location, backend.model_files(more.model, model_id, run.id))

        def insert(db: Connection) -> None:
            _check_active(db, run.id)
            _insert_params_and_tags(db, run.id, more.params, more.tags)
            _insert_metrics(db, run.id, more.curves, now)
            if more.dataset:
                _insert_dataset(db, run, more.dataset)
            if more.model:
                _insert_model(db, run, model_id, location, backend.model_scores(run, more), now)

        self._transaction(insert)

    def set_status(self, run_id: str, status: str, ended: int | None) -> None:
        sql = "UPDATE runs SET status = ?, end_time = coalesce(?, end_time) WHERE run_uuid = ?"
        self._change_run(run_id, sql, status, ended)

    def untag(self, run_id: str, key: str) -> None:
        self._change_run(run_id, "DELETE FROM tags WHERE key = ? AND run_uuid = ?", key)

    def delete(self, run_id: str) -> None:
        sql = "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?"
        self._transaction(lambda db: db.execute(sql, (backend.now(), run_id)))


def _read_runs(db: Connection, ids: Sequence[str]) -> dict[str, StoredRun]:
    def select(columns: str, table: str, rest: str = "") -> sqlite3.Cursor:
        sql = f"SELECT run_uuid, {columns} FROM {table} WHERE run_uuid {IN_LIST} {rest}"
        return db.execute(sql, [json.dumps(ids)])

    # SQLite packs the texts into JSON faster than Python would take them row by row.
    params, tags = (
        dict(select("json_group_object(key, value)", table, "GROUP BY run_uuid"))
        for table in ("params", "tags")
    )
    runs = {}
    columns = "name, experiment_id, status, start_time, end_time, lifecycle_stage, artifact_uri"
    for run_id, name, experiment, status, started, ended, stage, uri in select(columns, "runs"):
        its_tags = json.loads(tags.get(run_id, "{}"))
        runs[run_id] = StoredRun(
            id=run_id,
            name=name or its_tags.get(RUN_NAME, ""),
            experiment_id=str(experiment),
            stored_status=status,
            started=started or 0,
            ended=ended,
            deleted=stage == "deleted",
            artifact_uri=uri,
            params=json.loads(params.get(run_id, "{}")),
            tags=its_tags,
        )
    for run_id, name, value, is_nan in select("key, value, is_nan", "latest_metrics"):
        if run_id in runs:
            runs[run_id].metrics[name] = math.nan if is_nan else value
    return runs


def _check_active(db: Connection, run_id: str) -> None:
    stage = db.execute("SELECT lifecycle_stage FROM runs WHERE run_uuid = ?", [run_id]).fetchall()
    if stage != [("active",)]:
        raise BackendError(f"Run {run_id[:8]} was deleted")


def _check_key(key: str) -> None:
    """Refuses the names of params, tags and metrics that MLflow refuses."""
    is_plain_path = posixpath.normpath(key) == key != "." and not key.startswith(("..", "/"))
    if not is_plain_path or not re.fullmatch(rf"[/\w.\- :]{{1,{MAX_KEY}}}", key):
        raise BackendError(
            f"{shortened(key)} can't be stored as a name. Use up to {MAX_KEY} letters, digits, "
            "spaces and _ - . : /"
        )


def _insert(
    db: Connection, table: str, *rows: Mapping[str, object], on_conflict: str = "IGNORE"
) -> int:
    """Returns how many rows were inserted. By default, a row that exists is left as it is."""
    if not rows:
        return 0
    columns, places = ", ".join(rows[0]), ", ".join(f":{column}" for column in rows[0])
    sql = f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({places})"
    return db.executemany(sql, rows).rowcount


def _insert_params_and_tags(
    db: Connection, run_id: str, params: Mapping[str, str], tags: Mapping[str, str]
) -> None:
    def rows(texts: Mapping[str, str]) -> list[dict[str, str]]:
        return [{"run_uuid": run_id, "key": key, "value": value} for key, value in texts.items()]

    if _insert(db, "params", *rows(params)) < len(params):
        for key, value in db.execute("SELECT key, value FROM params WHERE run_uuid = ?", [run_id]):
            if params.get(key, value) != value:
                raise BackendError(f"The param {key} already has another value")
    _insert(db, "tags", *rows(tags), on_conflict="REPLACE")


def _insert_metrics(db: Connection, run_id: str, curves: Curves, now: int) -> None:
    rows = sorted(
        (name, step, now, _finite(value), math.isnan(value), run_id)
        for name, curve in curves.items()
        for step, value in curve.items()
    )
    columns = "(key, step, timestamp, value, is_nan, run_uuid) VALUES (?, ?, ?, ?, ?, ?)"
    db.executemany(f"INSERT OR IGNORE INTO metrics {columns}", rows)
    db.executemany(
        f"INSERT INTO latest_metrics {columns} ON CONFLICT (key, run_uuid) DO UPDATE "
        "SET (step, timestamp, value, is_nan) = "
        "(excluded.step, excluded.timestamp, excluded.value, excluded.is_nan) "
        "WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)",
        {row[0]: row for row in rows}.values(),
    )


def _finite(value: float) -> float:
    """MLflow stores NaN as 0 with a flag, and infinity as the largest float."""
    if math.isfinite(value):
        return value
    return 0.0 if math.isnan(value) else math.copysign(sys.float_info.max, value)


def _insert_dataset(db: Connection, run: StoredRun, dataset: DatasetInput) -> None:
    key = {"experiment_id": run.experiment_id, "name": dataset.name, "digest": dataset.digest}
    source = {"dataset_source_type": dataset.source_type, "dataset_source": dataset.source}
    dataset_id = _id_of(db, "datasets", "dataset_uuid", key, source)
    link = _link(db, "DATASET", dataset_id, "RUN", run.id)
    name, value = backend.DATASET_CONTEXT
    _insert(db, "input_tags", {"input_uuid": link, "name": name, "value": value})


def _link(db: Connection, *ends: str) -> str:
    """Records that one thing is an input or an output of another, and returns the link's id."""
    columns = ("source_type", "source_id", "destination_type", "destination_id")
    return _id_of(db, "inputs", "input_uuid", dict(zip(columns, ends, strict=True)), {})


def _id_of(
    db: Connection, table: str, column: str, key: dict[str, str], rest: dict[str, str]
) -> str:
    """Returns the id in `column` of the row with this key, which is inserted if it is missing."""
    _insert(db, table, key | rest | {column: uuid.uuid4().hex})
    where = " AND ".join(f"{name} = :{name}" for name in key)
    [(found,)] = db.execute(f"SELECT {column} FROM {table} WHERE {where}", key)
    return str(found)


def _insert_model(
    db: Connection, run: StoredRun, model_id: str, location: str, scores: list[Point], now: int
) -> None:
    key = {"model_id": model_id, "experiment_id": run.experiment_id}
    row = {
        "name": backend.MODEL_NAME,
        "artifact_location": location,
        "creation_timestamp_ms": now,
        "last_updated_timestamp_ms": now,
        "status": READY,
        "lifecycle_stage": "active",
        "source_run_id": run.id,
    }
    _insert(db, "logged_models", key | row)
    _insert(db, "logged_model_params", key | {"param_key": "run", "param_value": run.name})
    for name, step, value in scores:
        score = {"metric_name": name, "metric_step": step, "metric_value": value}
        _insert(
            db,
            "logged_model_metrics",
            {**key, **score, "run_id": run.id, "metric_timestamp_ms": now},
        )
    _link(db, "RUN_OUTPUT", run.id, "MODEL_OUTPUT", model_id)
