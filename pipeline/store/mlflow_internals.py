"""All that we use of MLflow beyond its public API, and why. Tests hold it to the public calls.

- Its migrations: it would run them on any database that it opens, in place and unasked.
- Its tables, in a local store: a job is some 700 rows, for which the client takes a dozen
  commits and ten times as long. It is as slow to list runs.
- The store behind a client, which would tie our metrics to a notebook's active model.
- Its HTTP call, logins and artifact stores, which the client reaches only through a run.
"""

import json
import math
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import requests
import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import LoggedModelStatus, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.tracking.dbmodels import models as tables
from mlflow.utils import validation
from mlflow.utils.credentials import get_default_host_creds, read_mlflow_creds
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.rest_utils import http_request
from mlflow.utils.search_utils import SearchUtils
from sqlalchemy import func, select

from pipeline.runs.stored_run import StoredRun
from pipeline.store.batch import Batch, NewModel

__all__ = ["get_artifact_repository", "local_file_uri_to_path", "read_mlflow_creds"]

_migrating = threading.Lock()  # Alembic keeps the migration under way in a global


def backend(client: MlflowClient) -> Any:
    return client._tracking_client.store


def disconnect(client: MlflowClient) -> None:
    """MLflow would keep a database open for ever, and Windows could not move it."""
    if engine := getattr(backend(client), "engine", None):
        engine.dispose()


def latest_metrics(run: Run) -> list[Metric]:
    """With their steps, which tell a curve from a result."""
    return list(run.data._metric_objs)


def ask(server: str, seconds: int) -> requests.Response:
    """One small request, sent once, with the user's login."""
    login, endpoint = get_default_host_creds(server), "/api/2.0/mlflow/experiments/search"
    options: dict[str, Any] = {"max_retries": 0, "timeout": seconds, "raise_on_status": False}
    reply: requests.Response = http_request(
        login, endpoint, "GET", params={"max_results": 1}, **options
    )
    return reply


@cache
def revisions() -> list[str]:
    """The schemas that this MLflow knows, the latest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db import utils

    scripts = ScriptDirectory.from_config(utils._get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]


def migrate(engine: sqlalchemy.Engine, is_new: bool) -> None:
    from mlflow.store.db import utils

    with _migrating:
        if is_new:
            utils._initialize_tables(engine)
        else:
            utils._upgrade_db(engine)


def insert_all(client: MlflowClient, run: StoredRun, batch: Batch, model: NewModel | None) -> None:
    """In one transaction, what `log_batch`, `log_inputs` and the calls for a model would store."""
    params, tags = validation._validate_batch_log_data([], batch.params, batch.tags)[1:]
    for name in {metric.key for metric in batch.metrics}:
        validation._validate_metric_name(name)
    with backend(client).ManagedSessionMaker(read_only=False) as session:
        connection, runs = session.connection(), tables.SqlRun
        stage = connection.scalar(select(runs.lifecycle_stage).where(runs.run_uuid == run.id))
        if stage != "active":
            raise MlflowException(f"Run {run.id[:8]} was deleted")
        _insert_texts(connection, run, params, tags)
        if batch.metrics:
            _insert_metrics(connection, run, batch.metrics)
        if batch.dataset:
            _insert_dataset(connection, run, batch.dataset)
        if model:
            _insert_model(connection, run, model)


def _add(connection: sqlalchemy.Connection, table: Any, *rows: dict[str, Any]) -> None:
    """A row that is there already is left as it is."""
    if rows:
        connection.execute(sqlalchemy.insert(table.__table__).prefix_with("OR IGNORE"), rows)


def _insert_texts(
    connection: sqlalchemy.Connection, run: StoredRun, params: list[Param], tags: list[RunTag]
) -> None:
    def rows(pairs: Sequence[Param | RunTag]) -> list[dict[str, str]]:
        return [{"run_uuid": run.id, "key": pair.key, "value": pair.value} for pair in pairs]

    if params:
        _add(connection, tables.SqlParam, *rows(params))
        stored = _texts(connection, tables.SqlParam, [run.id])[run.id]
        for param in params:
            if stored[param.key] != param.value:
                raise MlflowException(f"The param {param.key} already has another value")
    if tags:
        replace = sqlalchemy.insert(tables.SqlTag.__table__).prefix_with("OR REPLACE")
        connection.execute(replace, rows(tags))


def _insert_metrics(
    connection: sqlalchemy.Connection, run: StoredRun, metrics: list[Metric]
) -> None:
    """As plain rows, which takes half the time for so many."""
    rows = sorted(
        (m.key, m.step, m.timestamp, _finite(m.value), math.isnan(m.value), run.id) for m in metrics
    )
    columns = "(key, step, timestamp, value, is_nan, run_uuid) VALUES (?, ?, ?, ?, ?, ?)"
    connection.exec_driver_sql(f"INSERT OR IGNORE INTO metrics {columns}", rows)
    connection.exec_driver_sql(
        f"INSERT INTO latest_metrics {columns} ON CONFLICT (key, run_uuid) DO UPDATE "
        "SET (step, timestamp, value, is_nan) = "
        "(excluded.step, excluded.timestamp, excluded.value, excluded.is_nan) "
        "WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)",
        list({row[0]: row for row in rows}.values()),
    )


def _finite(value: float) -> float:
    if math.isfinite(value):
        return value
    return 0.0 if math.isnan(value) else math.copysign(sys.float_info.max, value)


def _insert_dataset(
    connection: sqlalchemy.Connection, run: StoredRun, origin: Sequence[str]
) -> None:
    name, digest, kind, source = origin
    key = {"experiment_id": int(run.experiment_id), "name": name, "digest": digest}
    rest = {"dataset_uuid": uuid.uuid4().hex, "dataset_source_type": kind, "dataset_source": source}
    _add(connection, tables.SqlDataset, key | rest)
    dataset = connection.scalar(select(tables.SqlDataset.dataset_uuid).filter_by(**key))
    link = _link(connection, ("DATASET", str(dataset)), ("RUN", run.id))
    context = {"input_uuid": link, "name": "mlflow.data.context", "value": "training"}
    _add(connection, tables.SqlInputTag, context)


def _link(connection: sqlalchemy.Connection, source: tuple[str, str], to: tuple[str, str]) -> str:
    names = ("source_type", "source_id", "destination_type", "destination_id")
    key = dict(zip(names, (*source, *to), strict=True))
    _add(connection, tables.SqlInput, key | {"input_uuid": uuid.uuid4().hex})
    return str(connection.scalar(select(tables.SqlInput.input_uuid).filter_by(**key)))


def _insert_model(connection: sqlalchemy.Connection, run: StoredRun, model: NewModel) -> None:
    key = {"model_id": model.id, "experiment_id": int(run.experiment_id)}
    now = int(time.time() * 1000)
    row = {
        "name": model.name,
        "artifact_location": model.location,
        "creation_timestamp_ms": now,
        "last_updated_timestamp_ms": now,
        "status": LoggedModelStatus.READY.to_int(),
        "lifecycle_stage": "active",
        "source_run_id": run.id,
    }
    params = [{"param_key": name, "param_value": value} for name, value in model.params.items()]
    scores = [
        {"run_id": run.id, "metric_name": m.key, "metric_value": m.value}
        | {"metric_step": m.step, "metric_timestamp_ms": m.timestamp}
        for m in model.scores
    ]
    _add(connection, tables.SqlLoggedModel, key | row)
    _add(connection, tables.SqlLoggedModelParam, *(key | param for param in params))
    _add(connection, tables.SqlLoggedModelMetric, *(key | score for score in scores))
    _link(connection, ("RUN_OUTPUT", run.id), ("MODEL_OUTPUT", model.id))


def search(
    client: MlflowClient, experiments: Sequence[str], query: str, deleted: bool, page: int
) -> Iterator[StoredRun]:
    """What `search_runs` finds. No lock is held between pages."""
    from mlflow.store.tracking.sqlalchemy_store import _get_sqlalchemy_filter_clauses

    runs = tables.SqlRun
    with backend(client).ManagedSessionMaker() as session:
        parsed = SearchUtils.parse_search_filter(query)
        conditions, joins, _ = _get_sqlalchemy_filter_clauses(parsed, session, "sqlite")
        wanted: Any = select(runs.run_uuid).where(
            runs.experiment_id.in_(map(int, experiments)),
            runs.lifecycle_stage == ("deleted" if deleted else "active"),
            *conditions,
        )
        for join in joins:
            wanted = wanted.join(join)
        ids = session.scalars(wanted.order_by(runs.start_time.desc(), runs.run_uuid)).all()
    for start in range(0, len(ids), page):
        yield from records(client, ids[start : start + page])


def records(client: MlflowClient, ids: Sequence[str]) -> list[StoredRun]:
    """Those that exist. The status is read first, so a run that is FINISHED here is whole."""
    runs, latest = tables.SqlRun.__table__.c, tables.SqlLatestMetric.__table__.c
    with backend(client).ManagedSessionMaker() as session:
        connection = session.connection()
        rows = connection.execute(select(runs).where(runs.run_uuid.in_(ids))).all()
        params = _texts(connection, tables.SqlParam, ids)
        tags = _texts(connection, tables.SqlTag, ids)
        metrics: dict[str, dict[str, float]] = {run_id: {} for run_id in ids}
        values = select(latest["run_uuid", "key", "value", "is_nan"]).where(
            latest.run_uuid.in_(ids)
        )
        for run_id, name, value, is_nan in connection.execute(values).all():
            metrics[run_id][name] = math.nan if is_nan else value
    found = {
        row.run_uuid: StoredRun(
            id=row.run_uuid,
            name=row.name or tags.get(row.run_uuid, {}).get("mlflow.runName", ""),
            experiment_id=str(row.experiment_id),
            stored_status=row.status,
            started=row.start_time or 0,
            artifact_uri=row.artifact_uri,
            params=params.get(row.run_uuid, {}),
            metrics=metrics[row.run_uuid],
            tags=tags.get(row.run_uuid, {}),
            ended=row.end_time,
            deleted=row.lifecycle_stage == "deleted",
        )
        for row in rows
    }
    return [found[run_id] for run_id in ids if run_id in found]


def _texts(
    connection: sqlalchemy.Connection, table: Any, ids: Sequence[str]
) -> dict[str, dict[str, str]]:
    """Each run's params or tags. SQLite packs them faster than Python takes them row by row."""
    packed = select(table.run_uuid, func.json_group_object(table.key, table.value))
    rows = connection.execute(packed.where(table.run_uuid.in_(ids)).group_by(table.run_uuid)).all()
    return {run_id: json.loads(text) for run_id, text in rows}


def points(client: MlflowClient, run_id: str) -> list[tuple[int, str, float]]:
    """What `get_metric_history` gives for all of a run's metrics, the oldest first."""
    metrics = tables.SqlMetric.__table__.c
    wanted = select(metrics["step", "key", "value", "is_nan"]).where(metrics.run_uuid == run_id)
    with backend(client).ManagedSessionMaker() as session:
        rows = session.execute(wanted.order_by(metrics.timestamp, metrics.value)).all()
    return [(step, name, math.nan if is_nan else value) for step, name, value, is_nan in rows]
