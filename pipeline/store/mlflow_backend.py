"""The backend for servers, databases and untested SQLite schemas: MLflow's public client."""

import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

import mlflow
import requests
import sqlalchemy
from mlflow import entities
from mlflow.exceptions import MlflowException
from urllib3.exceptions import MaxRetryError

from pipeline.runs.stored_run import PARENT, REQUEST, DatasetInput, StoredRun
from pipeline.runtime import environ, network
from pipeline.runtime.errors import BadInput, StoreFailure, chain
from pipeline.runtime.secrets import redact
from pipeline.store import artifacts, backend, mlflow_internals, sqlite, uris
from pipeline.store.backend import BackendError, Experiment, Point, Query
from pipeline.store.failures import LOGIN, REFUSALS, cause_of, http_status, is_locked, retried

Reply = TypeVar("Reply")
ERRORS = (MlflowException, sqlalchemy.exc.SQLAlchemyError)
MISSING = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
PING_SECONDS = 5
PING_PAUSES = (0.2, 1)  # a proxy may fail once


class MlflowBackend:
    """`uri` names the store. `opened` is the URI that is really opened, which may be of a copy."""

    def __init__(self, uri: str, opened: str) -> None:
        # A pooled connection would keep a SQLite file open, and Windows could then not move it.
        pool = {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"} if uris.database_of(uri) else {}
        try:
            with environ.changed(pool):
                self._uri, self._client = uri, mlflow.MlflowClient(opened, registry_uri=opened)
        except (*ERRORS, OSError) as error:
            where = uris.address(uri)
            raise BadInput(f"Can't open the store at {where}: {cause_of(error)}.") from None

    def close(self) -> None:
        pass

    def experiments(self) -> list[Experiment]:
        pages = _pages(self._client.search_experiments)
        return [_experiment(found) for page in pages for found in page]

    def experiment(self, experiment_id: str) -> Experiment | None:
        found = _none_on(MISSING, lambda: self._client.get_experiment(experiment_id))
        return _experiment(found) if found else None

    def experiment_named(self, name: str) -> Experiment | None:
        found = _call(lambda: self._client.get_experiment_by_name(name))
        return _experiment(found) if found else None

    def create_experiment(self, name: str, location: str | None, tags: Mapping[str, str]) -> None:
        try:
            _call_once(lambda: self._client.create_experiment(name, location, dict(tags)), list)
        except BackendError:  # our first try, or another command, may have made it
            if not self.experiment_named(name):
                raise

    def experiment_tag(self, experiment_id: str, key: str) -> str | None:
        tags: dict[str, str] = _call(lambda: self._client.get_experiment(experiment_id)).tags
        return tags.get(key)

    def tag_experiment(self, experiment_id: str, key: str, value: str) -> None:
        _call(lambda: self._client.set_experiment_tag(experiment_id, key, value))

    def create_run(
        self, experiment_id: str, name: str, tags: Mapping[str, str], started: int
    ) -> StoredRun:
        request = {REQUEST: uuid.uuid4().hex}
        return _call_once(
            lambda: _stored_run(
                self._client.create_run(experiment_id, started, {**tags, **request}, name)
            ),
            lambda: list(self.search(Query([experiment_id], request), 1)),
        )

    def get(self, run_id: str) -> StoredRun | None:
        found = _none_on(MISSING, lambda: self._client.get_run(run_id))
        return _stored_run(found) if found else None

    def search(self, query: Query, page: int) -> Iterator[StoredRun]:
        for found in _pages(self._searcher(query, page)) if query.experiments else ():
            for run in map(_stored_run, found):  # the filter may match more than the query does
                if query.tags.items() <= run.tags.items() and query.name in (None, run.name):
                    yield run

    def _searcher(self, query: Query, page: int) -> Callable[..., list[entities.Run]]:
        view = entities.ViewType.DELETED_ONLY if query.deleted else entities.ViewType.ACTIVE_ONLY
        return partial(
            self._client.search_runs, list(query.experiments), _filter(query), view, page
        )

    def count_finished_jobs(self, sweeps: Sequence[StoredRun]) -> dict[str, int]:
        return {sweep.id: self._count_finished_jobs(sweep) for sweep in sweeps}

    def _count_finished_jobs(self, sweep: StoredRun) -> int:
        """Counts a sweep's finished jobs, if possible without fetching them all.

        MLflow can't count. So we ask for the page that starts at the last job by the stored count.
        If that page holds exactly one job, the stored count is still right.
        """
        query = Query([sweep.experiment_id], {PARENT: sweep.id}, status="FINISHED")
        if (stored := int(sweep.metrics.get("sweep/finished", 0))) > 1:
            last = partial(
                self._searcher(query, 2), page_token=mlflow_internals.page_token(stored - 1)
            )
            with suppress(BackendError):
                if len(_call(last)) == 1:
                    return stored
        return sum(1 for _ in self.search(query, 1000))

    def points(self, run_id: str, metric: str | None = None) -> list[Point]:
        def history(name: str) -> list[entities.Metric]:
            found = _call(lambda: self._client.get_metric_history(run_id, name))
            return sorted(found, key=lambda point: (point.timestamp, point.value))

        if metric:
            found = history(metric)
        else:  # a metric whose last step is 0 is a result, and has no curve to ask for
            latest = _call(lambda: self._client.get_run(run_id)).data.to_proto().metrics
            found = [point for m in latest for point in (history(m.key) if m.step else [m])]
        return [Point(point.key, point.step, point.value) for point in found]

    def dataset_and_model(self, run_id: str) -> tuple[DatasetInput | None, str | None]:
        run, dataset, model = _call(lambda: self._client.get_run(run_id)), None, None
        if run.inputs and run.inputs.dataset_inputs:
            first = run.inputs.dataset_inputs[0].dataset
            dataset = DatasetInput(first.name, first.digest, first.source_type, first.source)
        if outputs := _model_outputs(run):
            model = _none_on(MISSING, lambda: self._client.get_logged_model(outputs[0].model_id))
        return dataset, model.artifact_location if model else None

    def add(self, run: StoredRun, more: StoredRun) -> None:
        with self._logging_model(run, more.model) if more.model else nullcontext() as model_id:
            self._log_values(run, more, model_id)
        if more.dataset:
            self._log_dataset(run, more.dataset)

    def _log_values(self, run: StoredRun, more: StoredRun, model_id: str | None) -> None:
        scores, now = set(backend.model_scores(run, more)), backend.now()
        metrics = [
            entities.Metric(
                name, value, now, step, model_id if (name, step, value) in scores else None
            )
            for name, curve in more.curves.items()
            for step, value in curve.items()
        ]
        params = [entities.Param(*pair) for pair in more.params.items()]
        tags = [entities.RunTag(*pair) for pair in more.tags.items()]
        log = partial(self._client.log_batch, run.id, metrics, params, tags, synchronous=True)
        if mlflow.get_active_model_id():
            # The client would tie our metrics to a notebook's active model. A new thread has none.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(_call, log).result()
        else:
            _call(log)

    @contextmanager
    def _logging_model(self, run: StoredRun, files: Mapping[str, bytes]) -> Iterator[str]:
        """Yields the id of a new model, which is whole and READY when the block has ended."""
        client, experiment, params = self._client, run.experiment_id, {"run": run.name}
        model = _call_once(
            lambda: client.create_logged_model(
                experiment, backend.MODEL_NAME, run.id, params=params
            ),
            lambda: client.search_logged_models([experiment], f"source_run_id = '{run.id}'"),
        )
        files = backend.model_files(files, model.model_id, run.id)
        with artifacts.writing(self._uri, model.artifact_location, files):
            yield str(model.model_id)
        _call(lambda: client.finalize_logged_model(model.model_id, "READY"))
        _call_once(
            lambda: client.log_outputs(run.id, [entities.LoggedModelOutput(model.model_id, 0)]),
            lambda: [None for _ in _model_outputs(client.get_run(run.id))],
        )

    def _log_dataset(self, run: StoredRun, dataset: DatasetInput) -> None:
        context = [entities.InputTag(*backend.DATASET_CONTEXT)]
        inputs = [entities.DatasetInput(entities.Dataset(*dataset), context)]

        def is_transient(error: Exception) -> bool:
            """BAD_REQUEST is the reply if another run added the same dataset at that moment."""
            return _outcome_is_unknown(error) or getattr(error, "error_code", "") == "BAD_REQUEST"

        with _translating_errors():
            retried(lambda: self._client.log_inputs(run.id, inputs), is_transient)

    def set_status(self, run_id: str, status: str, ended: int | None) -> None:
        if ended is None:
            _call(lambda: self._client.update_run(run_id, status))
        else:
            _call(lambda: self._client.set_terminated(run_id, status, ended))

    def untag(self, run_id: str, key: str) -> None:
        def delete() -> None:
            retried(lambda: self._client.delete_tag(run_id, key), _outcome_is_unknown)

        _none_on(["RESOURCE_DOES_NOT_EXIST"], delete)

    def delete(self, run_id: str) -> None:
        _call(lambda: self._client.delete_run(run_id))


def _experiment(found: entities.Experiment) -> Experiment:
    deleted = found.lifecycle_stage != "active"
    return Experiment(str(found.experiment_id), found.name, found.artifact_location, deleted)


def _stored_run(run: entities.Run) -> StoredRun:
    info, data = run.info, run.data
    return StoredRun(
        id=info.run_id,
        name=info.run_name or "",
        experiment_id=info.experiment_id,
        stored_status=info.status,
        started=info.start_time or 0,
        artifact_uri=info.artifact_uri,
        params=data.params,
        metrics=data.metrics,
        tags=data.tags,
        ended=info.end_time or None,
        deleted=info.lifecycle_stage == "deleted",
    )


def _model_outputs(run: entities.Run) -> list[entities.LoggedModelOutput]:
    return list(run.outputs.model_outputs) if run.outputs else []


def _filter(query: Query) -> str:
    """Returns the query in MLflow's filter language.

    That language can't hold every text safely, so unusual characters become wildcards.
    """

    def equals(field: str, text: str) -> str:
        pattern = re.sub(r"[^A-Za-z0-9-]+", "%", text)
        return f"{field} {'LIKE' if '%' in pattern else '='} '{pattern}'"

    conditions = [equals(f"tags.`{key}`", value) for key, value in query.tags.items()]
    conditions += [f"tags.`{key}` != '{value}'" for key, value in query.excluded_tags]
    prefix = query.id_prefix and f"{query.id_prefix}%"
    for name, text in {"run_name": query.name, "run_id": prefix, "status": query.status}.items():
        if text is not None:
            conditions.append(equals(f"attributes.{name}", text))
    if query.ended_after is not None:
        conditions.append(f"attributes.end_time > {query.ended_after}")
    return " and ".join(conditions)


def _pages(search: Callable[..., list[Reply]]) -> Iterator[list[Reply]]:
    token = None
    while True:
        page = _call(partial(search, page_token=token))
        yield page
        if not (token := getattr(page, "token", None)):
            return


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise BackendError(cause_of(error)) from error


def _call(call: Callable[[], Reply]) -> Reply:
    """Makes a call that may be repeated. MLflow retries those, but not after half a reply."""
    with _translating_errors():
        return retried(call, _was_cut_off)


def _call_once(write: Callable[[], Reply], arrived: Callable[[], Sequence[Reply]]) -> Reply:
    """Makes a write that must not be done twice. `arrived` looks for it before each retry."""
    with _translating_errors():
        return retried(write, _outcome_is_unknown, partial(_call, arrived))


def _none_on(codes: Sequence[str], call: Callable[[], Reply]) -> Reply | None:
    """Returns None if the call fails with one of these error codes."""
    try:
        return _call(call)
    except BackendError as error:
        if getattr(error.__cause__, "error_code", "") not in codes:
            raise
    return None


def _was_cut_off(error: Exception) -> bool:
    """Returns whether a call broke off in a way that MLflow has not already retried."""
    for cause in chain(error):
        if isinstance(cause, requests.RequestException):
            return not any(isinstance(reason, MaxRetryError) for reason in cause.args)
    return is_locked(error)


def _outcome_is_unknown(error: Exception) -> bool:
    """Returns whether a write may or may not have been done: no reply came, or a proxy's error."""
    is_reply = not error.__context__  # MLflow raises a server's reply from no other error
    return (is_reply and http_status(error) >= 500) or _was_cut_off(error)


def ping(uri: str) -> None:
    """Raises StoreFailure unless the server or database answers within seconds."""
    if not uris.is_server(uri):
        _revision(uri)
        return
    deadline = time.monotonic() + PING_SECONDS

    def is_transient(error: Exception) -> bool:
        return not isinstance(error, StoreFailure) and time.monotonic() < deadline

    try:
        retried(partial(_ping_server, uri), is_transient, pauses=PING_PAUSES)
    except (BackendError, MlflowException, ValueError) as error:
        raise _unreachable(uri, cause_of(error)) from None


def _ping_server(uri: str) -> None:
    endpoint = "/api/2.0/mlflow/experiments/search"
    reply = mlflow_internals.get(uri, endpoint, {"max_results": "1"}, once_within=PING_SECONDS)
    forbidden = f"it does not allow this (HTTP 403). {LOGIN}, or ask its owner"
    if refusal := (REFUSALS | {403: forbidden, 407: network.PROXY}).get(reply.status_code):
        raise StoreFailure(f"Can't use the store at {uris.address(uri)}: {refusal}.")
    if not reply.ok:
        raise BackendError(f"HTTP {reply.status_code}")
    if "json" not in reply.headers.get("Content-Type", ""):
        raise BackendError("what answers is not MLflow")


def check(uri: str, create: bool) -> None:
    """Raises unless the server or database can be used as it is.

    MLflow would migrate an older database on opening it, and we can make no backup of one.
    """
    if uris.is_server(uri):
        ping(uri)
    elif (revision := _revision(uri)) is None:
        if not create:
            raise BadInput(f"There are no runs in {uris.address(uri)} yet. `perceptron` makes one.")
    elif revision != sqlite.installed_schemas().latest:
        sqlite.check_known(revision, uris.address(uri))
        raise sqlite.not_ours_to_upgrade(uris.address(uri), redact(uri))


def _revision(uri: str) -> str | None:
    """Returns the revision of MLflow's schema in a database server, or None if it is empty."""
    timeout = {"connect_timeout": PING_SECONDS} if uri.startswith(("postgres", "mysql")) else {}
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout)
        with engine.connect() as connection:
            if not sqlalchemy.inspect(connection).has_table("alembic_version"):
                return None
            return connection.exec_driver_sql("SELECT * FROM alembic_version").scalar()
    except ImportError as error:
        raise BadInput(f"Can't use that database: {cause_of(error)}.") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise _unreachable(uri, cause_of(error)) from None


def _unreachable(uri: str, problem: str) -> StoreFailure:
    way_out = " Start it, or correct tracking.uri or MLFLOW_TRACKING_URI."
    if problem in (network.CERTIFICATE, network.PROXY):  # these name their own way out
        way_out = ""
    return StoreFailure(f"Can't reach the store at {uris.address(uri)}: {problem}.{way_out}")
