"""Opening a store, and the few things that we ask of one."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.exceptions import MlflowException

from pipeline.config import Tracking
from pipeline.runs.stored_run import Curves, DatasetInput, StoredRun
from pipeline.runtime.errors import BadInput, StoreFailure, is_broken_pipe, redact
from pipeline.runtime.text import shortened
from pipeline.store import artifacts, mlflow_internals, moves, settings, sqlite, uris
from pipeline.store.retries import cause_of, insisting, once
from pipeline.store.uris import address, database_of, is_server

DEFAULT_EXPERIMENT = "perceptron-lab"
EXPERIMENT_TAGS = {moves.OURS: "true", "mlflow.experimentKind": "custom_model_development"}
ERRORS = (MlflowException, OSError, sqlite3.Error, sqlalchemy.exc.SQLAlchemyError)
PAGE = 1000


class Store:
    """A store that exists. `experiment` is the one that the user named, if any."""

    def __init__(self, uri: str, experiment: str | None = None, copy: Path | None = None) -> None:
        """With a `copy` of its database, that is read in its place."""
        self.uri, self.experiment, self.database = uri, experiment, database_of(uri)
        self.strict = False
        opened = sqlite.uri_of(copy) if copy else uri
        self.client = MlflowClient(opened, registry_uri=opened)

    @property
    def folder(self) -> Path:
        return self.database.parent if self.database else Path.cwd()

    def experiment_id(self) -> str:
        """Of the experiment for new runs, which is made if need be."""
        name = self.experiment or DEFAULT_EXPERIMENT
        if self.database:
            sqlite.check_writable(self.database)

        found = insisting(lambda: self.client.get_experiment_by_name(name))
        return self._checked(found) if found else self.usable(self._create_experiment(name))

    def _create_experiment(self, name: str) -> str:
        root = moves.location_of(sqlite.artifact_root(self.database)) if self.database else None
        try:
            create = partial(self.client.create_experiment, name, root, EXPERIMENT_TAGS)
            return str(once(create, list))
        except MlflowException:  # our first try, or another command, may have made it
            if found := self.client.get_experiment_by_name(name):
                return str(found.experiment_id)
            raise

    def usable(self, experiment_id: str) -> str:
        return self._checked(insisting(lambda: self.client.get_experiment(experiment_id)))

    def _checked(self, experiment: Experiment) -> str:
        experiment_id = str(experiment.experiment_id)
        name = shortened(experiment.name, 80)
        if experiment.lifecycle_stage != "active":
            raise BadInput(
                f"The experiment {name} was deleted. Choose another with tracking.experiment=NAME, "
                f"or bring it back with: mlflow experiments restore -x {experiment_id}"
            )
        if experiment.artifact_location.startswith("mlflow-artifacts:") and not is_server(self.uri):
            raise BadInput(
                f"The experiment {name} keeps its files behind an MLflow server. Set "
                "tracking.uri to that server, or choose another with tracking.experiment=NAME."
            )
        artifacts.check(self.uri, experiment.artifact_location)
        return experiment_id

    def housed(self, run: StoredRun) -> StoredRun:
        """A new run, with its files in this store's folder unless someone chose another place."""
        location = run.artifact_uri.rpartition(f"/{run.id}/")[0]
        if not self.database or not moves.is_by_default(location, run.experiment_id):
            return run
        folder = sqlite.artifact_root(self.database) / run.experiment_id / run.id / "artifacts"
        folder.mkdir(parents=True, exist_ok=True)
        sqlite.point(self.database, run.id, moves.location_of(folder))
        return replace(run, artifact_uri=moves.location_of(folder))

    def get(self, run_id: str) -> StoredRun:
        if self.database:
            for run in insisting(lambda: mlflow_internals.records(self.client, [run_id])):
                return run
        return record_of(insisting(lambda: self.client.get_run(run_id)))

    def search(
        self,
        experiments: Sequence[str],
        conditions: Sequence[str],
        page: int = PAGE,
        deleted: bool = False,
    ) -> Iterator[StoredRun]:
        """The latest first. They are fetched a `page` at a time, as they are asked for."""
        token, query = None, " and ".join(conditions)
        if self.database:
            yield from mlflow_internals.search(self.client, experiments, query, deleted, page)
            return
        view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        ask = partial(self.client.search_runs, list(experiments), query, view, page)
        while experiments:
            found = insisting(partial(ask, page_token=token))
            yield from map(record_of, found)
            if not (token := found.token):
                return

    def history(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        found = insisting(lambda: self.client.get_metric_history(run_id, metric))
        return sorted({(point.step, point.value) for point in found})

    def curves(self, run_id: str) -> Curves:
        found: Curves = {}
        for step, name, value in self._points(run_id):
            found.setdefault(name, {})[step] = value
        return {name: dict(sorted(curve.items())) for name, curve in found.items()}

    def file_names(self, run: StoredRun) -> list[str]:
        return artifacts.names(self.uri, run.artifact_uri)

    def load(self, run: StoredRun, only: Collection[str] | None = None) -> StoredRun:
        """The run with its curves, dataset, files and model. `only` limits which files are read."""

        def files_in(location: str) -> dict[str, bytes]:
            there, found = replace(run, artifact_uri=location), {}
            if only is None:
                return {name: self.read(there, name) for name in self.file_names(there)}
            for name in only:
                with suppress(BadInput):  # a file that is missing is left out
                    found[name] = self.read(there, name)
            return found

        whole = insisting(lambda: self.client.get_run(run.id))
        inputs = [one.dataset for one in (whole.inputs.dataset_inputs if whole.inputs else ())]
        datasets = [DatasetInput(d.name, d.digest, d.source_type, d.source) for d in inputs]
        place = self._model_place(whole)
        return replace(
            run,
            curves=self.curves(run.id),
            files=files_in(run.artifact_uri),
            dataset=datasets[0] if datasets else None,
            model=files_in(place) if place else None,
        )

    def _model_place(self, run: Run) -> str | None:
        try:
            for output in run.outputs.model_outputs if run.outputs else ():
                model = insisting(partial(self.client.get_logged_model, output.model_id))
                return str(model.artifact_location)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
        return None

    def untag(self, run: StoredRun, key: str) -> None:
        once(
            lambda: self.client.delete_tag(run.id, key),
            lambda: [] if key in self.get(run.id).tags else [None],
        )

    def delete(self, run: StoredRun) -> None:
        """Delete it as the UI does, so that it can be restored."""
        insisting(lambda: self.client.delete_run(run.id))

    def _points(self, run_id: str) -> Iterator[tuple[int, str, float]]:
        if self.database:
            yield from insisting(lambda: mlflow_internals.points(self.client, run_id))
            return
        run = insisting(lambda: self.client.get_run(run_id))
        for last in mlflow_internals.latest_metrics(run):
            found = [last]
            if last.step:  # else it is a result, and has no curve to ask for
                found = insisting(partial(self.client.get_metric_history, run_id, last.key))
            for point in sorted(found, key=lambda point: (point.timestamp, point.value)):
                yield point.step, point.key, point.value

    def write(self, artifact_uri: str, contents: Mapping[str, bytes]) -> None:
        if self.strict:
            raise StoreFailure(f"The store in {self.folder} is open for reading only.")
        artifacts.write(self.uri, artifact_uri, contents)

    def read(self, run: StoredRun, name: str) -> bytes:
        if self.strict:  # someone else's store could name any folder or host
            folder = artifacts.local_folder(run.artifact_uri)
            if not folder or not (folder / name).resolve().is_relative_to(self.folder):
                raise BadInput(f"Run {run.id[:8]} keeps its files outside of {self.folder}.")
        content = artifacts.read(self.uri, run.artifact_uri, name)
        if content is not None:
            return content
        way_out = "If the store was moved, mlruns/ must move with mlflow.db."
        if not run.finished:
            way_out += " If it was stopped at its very start, give its command again."
        raise BadInput(f"Run {run.id[:8]} has no {name} in {self.place(run)}. {way_out}")

    def place(self, run: StoredRun) -> str:
        """Where people find a run's files."""
        if is_server(self.uri):
            return f"{address(self.uri)}/#/experiments/{run.experiment_id}/runs/{run.id}/artifacts"
        if path := artifacts.local_folder(run.artifact_uri):
            return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        return redact(run.artifact_uri)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn whatever goes wrong with the store into one of our failures."""
        try:
            yield
        except ERRORS as error:
            if is_broken_pipe(error):  # that is our own output
                raise
            where = self.folder if self.database else address(self.uri)
            raise StoreFailure(f"The store at {where} failed: {cause_of(error)}.") from error


def record_of(run: Run) -> StoredRun:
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


@contextmanager
def open_store(
    tracking: Tracking, create: bool = False, write: bool = False, strict: bool = False
) -> Iterator[Store]:
    """For reading, unless it may `write` to a store that exists, or also `create` one.

    A reader never migrates a store, but does point a moved one at its new place. A `strict`
    reader writes not one byte in the store's folder, and reads no file outside of it.
    """
    uri = uris.uri_for(tracking)
    with settings(), ExitStack() as stack:
        copy = None
        if database := database_of(uri):
            if not create and not database.exists():
                raise BadInput(
                    f"There are no runs here: {database} does not exist. Go to the folder where "
                    "you ran them, or add tracking.uri=…"
                )
            if create or write:
                sqlite.prepare(database)
            else:
                copy = stack.enter_context(sqlite.readable(database, strict))
        elif is_server(uri):
            uris.ping(uri)
        else:
            uris.check_schema(uri, create)
        try:
            store = Store(uri, tracking.experiment, copy)
        except ERRORS as error:
            raise BadInput(f"Can't open the store at {address(uri)}: {cause_of(error)}.") from None
        stack.callback(mlflow_internals.disconnect, store.client)
        store.strict = strict
        with store.guarded():
            if not store.experiment and not strict:
                store.experiment = _experiment_of_environment(store)
            yield store


def _experiment_of_environment(store: Store) -> str | None:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
    number = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not number:
        return name
    said = f"MLFLOW_EXPERIMENT_ID is {shortened(number)}"
    try:
        found = str(insisting(lambda: store.client.get_experiment(number)).name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise BadInput(f"{said}, but this store has no such experiment. Correct it.") from None
    if name not in (None, found):
        raise BadInput(
            f"{said}, which is {shortened(found)}, but MLFLOW_EXPERIMENT_NAME names another. "
            "Unset one of them."
        )
    return found
