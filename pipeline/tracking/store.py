"""Opening a store, and the few things that we ask of one."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.utils.file_utils import local_file_uri_to_path

from pipeline.config import Tracking
from pipeline.runtime.errors import BadInput, StoreFailure, redact
from pipeline.runtime.text import shortened
from pipeline.tracking import settings, sqlite
from pipeline.tracking.records import Record
from pipeline.tracking.trouble import cause_of
from pipeline.tracking.uris import address, database_of, is_missing, is_server, ping, uri_for

DEFAULT_EXPERIMENT = "perceptron-lab"
PAGE = 1000


class Store:
    """A store that exists. `experiment` is the one that the user named, if any."""

    def __init__(self, uri: str, experiment: str | None = None) -> None:
        self.uri, self.experiment, self.database = uri, experiment, database_of(uri)
        self.client = MlflowClient(uri, registry_uri=uri)

    @property
    def folder(self) -> Path:
        return self.database.parent if self.database else Path.cwd()

    def experiment_id(self) -> str:
        """Of the experiment for new runs, which is made if need be."""
        name = self.experiment or DEFAULT_EXPERIMENT
        if self.database:
            sqlite.check_writable(self.database)
        if not (found := self.client.get_experiment_by_name(name)):
            root = sqlite.artifact_root(self.database).as_uri() if self.database else None
            try:
                return str(self.client.create_experiment(name, root, {sqlite.OURS: "true"}))
            except MlflowException:  # another command may have been faster
                if not (found := self.client.get_experiment_by_name(name)):
                    raise
        return self.usable(found.experiment_id)

    def usable(self, experiment_id: str) -> str:
        experiment = self.client.get_experiment(experiment_id)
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
        return experiment_id

    def get(self, run_id: str) -> Record:
        return record_of(self.client.get_run(run_id))

    def search(
        self,
        experiments: Sequence[str],
        conditions: Sequence[str],
        page: int = PAGE,
        deleted: bool = False,
    ) -> Iterator[Record]:
        """The latest first, through all of MLflow's pages."""
        token, query = None, " and ".join(conditions)
        view = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
        while experiments:
            found = self.client.search_runs(
                list(experiments), query, view, max_results=page, page_token=token
            )
            yield from map(record_of, found)
            if not (token := found.token):
                return

    def history(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        return sorted({(m.step, m.value) for m in self.client.get_metric_history(run_id, metric)})

    def curves(self, run_id: str) -> list[tuple[int, dict[str, float]]]:
        """All of a run's metrics, by step. Its results stand at step 0."""
        steps: dict[int, dict[str, float]] = {}
        for name in self.get(run_id).metrics:
            for step, value in self.history(run_id, name):
                steps.setdefault(step, {})[name] = value
        return sorted(steps.items())

    def write(self, artifact_uri: str, files: Mapping[str, bytes]) -> None:
        repository = get_artifact_repository(artifact_uri, tracking_uri=self.uri)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                inside, _, leaf = name.rpartition("/")
                Path(folder, leaf).write_bytes(content)
                repository.log_artifact(str(Path(folder, leaf)), inside or None)

    def read(self, run: Record, name: str) -> bytes:
        repository = get_artifact_repository(run.artifact_uri, tracking_uri=self.uri)
        with tempfile.TemporaryDirectory() as folder:
            try:
                return Path(repository.download_artifacts(name, folder)).read_bytes()
            except (MlflowException, OSError):
                if name in (file.path for file in repository.list_artifacts()):
                    raise
        way_out = "If the store was moved, mlruns/ must move with mlflow.db."
        if not run.finished:
            way_out += " If it was stopped at its very start, give its command again."
        raise BadInput(f"Run {run.id[:8]} has no {name} in {self.place(run)}. {way_out}")

    def place(self, run: Record) -> str:
        """Where people find a run's files."""
        if is_server(self.uri):
            return f"{address(self.uri)}/#/experiments/{run.experiment_id}/runs/{run.id}/artifacts"
        if run.artifact_uri.startswith(("file:", "/")):
            path = Path(local_file_uri_to_path(run.artifact_uri))
            return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        return redact(run.artifact_uri)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn whatever goes wrong with the store into one of our failures."""
        try:
            yield
        except BrokenPipeError:  # that is our own output
            raise
        except (MlflowException, OSError) as error:
            where = self.folder if self.database else address(self.uri)
            raise StoreFailure(f"The store at {where} failed: {cause_of(error)}.") from error


def record_of(run: Run) -> Record:
    info, data = run.info, run.data
    return Record(
        id=info.run_id,
        name=info.run_name or "",
        experiment_id=info.experiment_id,
        stored_status=info.status,
        started=info.start_time or 0,
        artifact_uri=info.artifact_uri,
        params=data.params,
        metrics=data.metrics,
        tags=data.tags,
    )


@contextmanager
def open_store(tracking: Tracking, create: bool = False, write: bool = False) -> Iterator[Store]:
    """For reading, unless it may `write` to a store that exists, or also `create` one."""
    uri = uri_for(tracking)
    experiment = tracking.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
    with settings():
        if database := database_of(uri):
            if not create and is_missing(tracking):
                raise BadInput(
                    f"There are no runs here: {database} does not exist. Go to the folder where "
                    "you ran them, or add tracking.uri=…"
                )
            sqlite.prepare(database)
            with FileLock(sqlite.artifact_root(database) / ".lock"):  # it adds a first experiment
                store = _connect(uri, experiment)
        else:
            ping(uri)
            store = _connect(uri, experiment)
        try:
            with store.guarded():
                yield store
        finally:
            if engine := getattr(store.client._tracking_client.store, "engine", None):
                engine.dispose()  # SQLite then folds its log into the one file


def _connect(uri: str, experiment: str | None) -> Store:
    try:
        return Store(uri, experiment)
    except (MlflowException, sqlalchemy.exc.SQLAlchemyError) as error:
        raise BadInput(f"Can't open the store at {address(uri)}: {cause_of(error)}.") from None
