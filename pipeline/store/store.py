"""`open_store`, and the `Store` that it gives: experiments, runs, and the files of runs."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from pipeline.config import Tracking
from pipeline.runs.stored_run import Curves, StoredRun
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, StoreFailure, is_broken_pipe
from pipeline.runtime.secrets import redact
from pipeline.runtime.text import shortened
from pipeline.store import artifacts, moves, settings, sqlite, uris
from pipeline.store.backend import Backend, BackendError, Experiment, Query, now
from pipeline.store.failures import cause_of
from pipeline.store.sqlite_backend import SqliteBackend

DEFAULT_EXPERIMENT = "perceptron-lab"
EXPERIMENT_TAGS = {moves.OURS: "true", "mlflow.experimentKind": "custom_model_development"}
SERVED = " (served)"  # the suffix of an experiment's name; see `Store._for_new_runs`
ERRORS = (BackendError, OSError, sqlite3.Error)
PAGE = 1000


class Store:
    """An open store. Get one from `open_store`, which also explains `strict`.

    `experiment` is the one that the user named, if any. If there is a `copy` of the store's
    database, the copy is read in its place.
    """

    def __init__(
        self,
        uri: str,
        experiment: str | None = None,
        copy: Path | None = None,
        strict: bool = False,
    ) -> None:
        self.uri, self.experiment, self.database = uri, experiment, uris.database_of(uri)
        self.server = uris.address(uri) if uris.is_server(uri) else None  # without the login
        self.strict = strict
        self.backend = _backend(uri, copy or self.database)

    @property
    def folder(self) -> Path:
        return self.database.parent if self.database else Path.cwd()

    def experiments(self, everywhere: bool = False) -> list[str]:
        """Returns the ids of the experiment that the user named, or else of all."""
        found = self.backend.experiments()
        if self.experiment and not everywhere:
            found = [one for one in found if self.experiment in (one.name, _base_name(one))]
        return [one.id for one in found]

    def experiment_id(self) -> str:
        """Returns the id of the experiment for new runs, which is made if need be."""
        if self.database:
            sqlite.check_writable(self.database)
        return self._for_new_runs(self._get_or_create(self.experiment or DEFAULT_EXPERIMENT))

    def usable(self, experiment_id: str) -> str:
        """Returns the id of the experiment for new runs that belong beside those of this one."""
        return self._for_new_runs(self._experiment(experiment_id))

    def experiment_for_jobs(self, sweep: StoredRun) -> str:
        """Returns the id of the sweep's own experiment, or raises if no job can be added there."""
        experiment_id = self._checked(self._experiment(sweep.experiment_id))
        self.write(sweep.artifact_uri, {})
        return experiment_id

    def _experiment(self, experiment_id: str) -> Experiment:
        if found := self.backend.experiment(experiment_id):
            return found
        raise BackendError(f"it has no experiment {experiment_id}")

    def _get_or_create(self, name: str) -> Experiment:
        if found := self.backend.experiment_named(name):
            return found
        root = moves.location_of(sqlite.artifact_root(self.database)) if self.database else None
        self.backend.create_experiment(name, root, EXPERIMENT_TAGS)
        if found := self.backend.experiment_named(name):
            return found
        raise BackendError(f"it did not keep the experiment {shortened(name)}")

    def _for_new_runs(self, experiment: Experiment) -> str:
        """Returns the id of the experiment or, if it can take no files, of a second one beside it.

        A server takes no files for an experiment that was made in a folder, and no client can
        change an experiment's location. So such runs go to an experiment named "NAME (served)".
        """
        self._checked(experiment)
        is_in_folder = moves.is_in_local_store(experiment.artifact_location, experiment.id)
        if not (self.server and is_in_folder and artifacts.is_proxy(self.uri, experiment.id)):
            return experiment.id
        served = self._get_or_create(_base_name(experiment) + SERVED)
        progress.tell(
            f"The experiment {shortened(experiment.name)} keeps its files on the server's disk, "
            f"so runs that are sent to the server go to {shortened(served.name, 80)}."
        )
        return self._checked(served)

    def _checked(self, experiment: Experiment) -> str:
        """Returns the experiment's id. Raises if it is deleted, or its files can't be reached."""
        name, location = shortened(experiment.name, 80), experiment.artifact_location
        if experiment.deleted:
            raise BadInput(
                f"The experiment {name} was deleted. Choose another with tracking.experiment=NAME, "
                f"or bring it back with: mlflow experiments restore -x {experiment.id}"
            )
        is_reached = self.server or artifacts.folder_of(self.uri, location)
        if location.startswith(artifacts.PROXIED) and not is_reached:
            raise BadInput(
                f"The experiment {name} keeps its files behind an MLflow server. Set "
                "tracking.uri to that server, or choose another with tracking.experiment=NAME."
            )
        artifacts.check(self.uri, location)
        return experiment.id

    def create(
        self, experiment_id: str, name: str, tags: Mapping[str, str], started: int | None
    ) -> StoredRun:
        """Returns a new run. Its files go in this store's folder, unless someone chose a place."""
        started = now() if started is None else started
        run = self.backend.create_run(experiment_id, name, tags, started)
        location = run.artifact_uri.rpartition(f"/{run.id}/")[0]
        if not self.database or not moves.is_mlflows_default(location, run.experiment_id):
            return run
        folder = sqlite.artifact_root(self.database) / run.experiment_id / run.id / "artifacts"
        folder.mkdir(parents=True, exist_ok=True)
        sqlite.set_artifact_uri(self.database, run.id, moves.location_of(folder))
        return replace(run, artifact_uri=moves.location_of(folder))

    def set_status(self, run: StoredRun, status: str, ended: int | None = None) -> None:
        self.backend.set_status(run.id, status, ended)
        if self.database:
            sqlite.checkpoint(self.database)

    def get(self, run_id: str) -> StoredRun:
        if run := self.backend.get(run_id):
            return run
        raise BackendError(f"it has no run {run_id}")

    def search(self, query: Query, page: int = PAGE) -> Iterator[StoredRun]:
        """Yields the latest run first, and fetches `page` runs at a time as they are needed."""
        return self.backend.search(query, page)

    def history(self, run_id: str, metric: str) -> list[tuple[int, float]]:
        """Returns the (step, value) pairs of one metric, in the order of their steps."""
        return sorted({(point.step, point.value) for point in self.backend.points(run_id, metric)})

    def curves(self, run_id: str) -> Curves:
        found: Curves = {}
        for name, step, value in self.backend.points(run_id):
            found.setdefault(name, {})[step] = value
        return {name: dict(sorted(curve.items())) for name, curve in found.items()}

    def load(self, run: StoredRun, only: Collection[str] | None = None) -> StoredRun:
        """Returns the run with its curves, dataset, files and model. `only` limits the files."""

        def files_in(location: str) -> dict[str, bytes]:
            there, found = replace(run, artifact_uri=location), {}
            if only is None:
                return {name: self.read(there, name) for name in self.file_names(there)}
            for name in only:
                with suppress(BadInput):  # a file that is missing is left out
                    found[name] = self.read(there, name)
            return found

        dataset, model_location = self.backend.dataset_and_model(run.id)
        return replace(
            run,
            curves=self.curves(run.id),
            files=files_in(run.artifact_uri),
            dataset=dataset,
            model=files_in(model_location) if model_location else None,
        )

    def untag(self, run: StoredRun, key: str) -> None:
        self.backend.untag(run.id, key)

    def delete(self, run: StoredRun) -> None:
        """Deletes the run as the UI does, so that it can be restored."""
        self.backend.delete(run.id)

    def file_names(self, run: StoredRun) -> list[str]:
        return artifacts.names(self.uri, run.artifact_uri)

    def local_folder(self, run: StoredRun) -> Path | None:
        """Returns the folder on this machine that holds the run's files, if there is one."""
        return artifacts.folder_of(self.uri, run.artifact_uri)

    def write(self, artifact_uri: str, contents: Mapping[str, bytes]) -> None:
        with self.writing(artifact_uri, contents):
            pass

    def writing(
        self, artifact_uri: str, contents: Mapping[str, bytes]
    ) -> AbstractContextManager[None]:
        """Has written the files when the block ends. Uploads to a server go on during the block."""
        if self.strict:
            raise StoreFailure(f"The store in {self.folder} is open for reading only.")
        return artifacts.writing(self.uri, artifact_uri, contents)

    def read(self, run: StoredRun, name: str) -> bytes:
        if self.strict:  # someone else's store could name any folder or host
            folder = self.local_folder(run)
            if not folder or not (folder / name).resolve().is_relative_to(self.folder):
                raise BadInput(f"Run {run.id[:8]} keeps its files outside of {self.folder}.")
        content = artifacts.read(self.uri, run.artifact_uri, name)
        if content is not None:
            return content
        way_out = "If the store was moved, mlruns/ must move with mlflow.db."
        if not run.finished:
            way_out += " If it was stopped at its very start, run its command again."
        raise BadInput(f"Run {run.id[:8]} has no {name} in {self.place(run)}. {way_out}")

    def copy_files(self, run: StoredRun, folder: Path) -> None:
        """Copies all of the run's files into a folder."""
        for name in self.file_names(run):
            artifacts.Folder(folder).write({name: self.read(run, name)})

    def place(self, run: StoredRun) -> str:
        """Returns the path or the link at which people find the run's files."""
        if self.server:
            return f"{self.server}/#/experiments/{run.experiment_id}/runs/{run.id}/artifacts"
        if path := self.local_folder(run):
            return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        return redact(run.artifact_uri)

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Returns a lock among the commands that use a local store. Other stores have none."""
        return sqlite.lock(self.database, name) if self.database else nullcontext()

    def ping(self) -> None:
        """Raises StoreFailure within seconds if the store's server has gone."""
        if not self.database:
            from pipeline.store import mlflow_backend

            mlflow_backend.ping(self.uri)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns whatever goes wrong with the store into a StoreFailure."""
        try:
            yield
        except ERRORS as error:
            if is_broken_pipe(error):  # the reader of stdout has gone, and the store is fine
                raise
            where = self.folder if self.database else uris.address(self.uri)
            raise StoreFailure(f"The store at {where} failed: {cause_of(error)}.") from error


def _base_name(experiment: Experiment) -> str:
    return experiment.name.removesuffix(SERVED)


def _backend(uri: str, database: Path | None) -> Backend:
    if database and sqlite.revision_of(database) in sqlite.TESTED_SCHEMAS:
        return SqliteBackend(uri, database)
    from pipeline.store.mlflow_backend import MlflowBackend

    return MlflowBackend(uri, sqlite.uri_of(database) if database else uri)


@contextmanager
def open_store(
    tracking: Tracking, create: bool = False, write: bool = False, strict: bool = False
) -> Iterator[Store]:
    """Opens a store for reading, unless the caller may `write` to it, or also `create` it.

    A reader never migrates a store, but does update the paths of a moved one. A `strict`
    reader writes not one byte in the store's folder, and reads no file outside of it.
    """
    uri = uris.uri_for(tracking)
    with settings(), ExitStack() as stack:
        copy = None
        if not (database := uris.database_of(uri)):
            from pipeline.store import mlflow_backend

            mlflow_backend.check(uri, create)
        elif not create and not database.exists():
            raise BadInput(
                f"There are no runs here: {database} does not exist. Go to the folder where "
                "you ran them, or add tracking.uri=…"
            )
        elif create or write:
            sqlite.prepare(database)
        else:
            copy = stack.enter_context(sqlite.readable(database, strict))
        store = Store(uri, tracking.experiment, copy, strict)
        stack.callback(store.backend.close)
        with store.guarded():
            if not store.experiment and not strict:
                store.experiment = _experiment_of_environment(store)
            yield store


def _experiment_of_environment(store: Store) -> str | None:
    """Returns the name of the experiment that MLflow's environment variables choose, if any."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or None
    number = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not number:
        return name
    said = f"MLFLOW_EXPERIMENT_ID is {shortened(number)}"
    if not (found := store.backend.experiment(number)):
        raise BadInput(f"{said}, but this store has no such experiment. Correct it.")
    if name not in (None, found.name):
        raise BadInput(
            f"{said}, which is {shortened(found.name)}, but MLFLOW_EXPERIMENT_NAME names another. "
            "Unset one of them."
        )
    return found.name
