"""The interface to a store's database. `sqlite_backend` and `mlflow_backend` implement it."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pipeline.runs.stored_run import KIND, TESTED_ON, VALIDATED_ON, DatasetInput, StoredRun

MODEL_NAME = "model"  # every model has this name, so that `runs:/ID/model` finds it
DATASET_CONTEXT = ("mlflow.data.context", "training")


class BackendError(Exception):
    """A backend failed. The message is the cause alone, and `Store.guarded` adds the store."""


class Experiment(NamedTuple):
    id: str
    name: str
    artifact_location: str
    deleted: bool


class Point(NamedTuple):
    """One value of a metric."""

    metric: str
    step: int
    value: float


@dataclass(frozen=True)
class Query:
    """Selects the runs of Perceptron Lab that meet every condition that is set."""

    experiments: Sequence[str]  # their ids
    tags: Mapping[str, str] = field(default_factory=dict)  # each must have exactly this value
    has_tag: str | None = None
    with_jobs: bool = True
    name: str | None = None
    id_prefix: str | None = None
    status: str | None = None
    ended_after: int | None = None  # milliseconds since 1970
    deleted: bool = False  # if true, only deleted runs are selected

    @property
    def excluded_tags(self) -> list[tuple[str, str]]:
        """Returns (key, value) pairs. A run must have each key, with any other value."""
        excluded = [(KIND, "" if self.with_jobs else "job")]
        return [*excluded, (self.has_tag, "")] if self.has_tag else excluded


class Backend(Protocol):
    """Each method retries transient errors, and raises BackendError or sqlite3.Error for others."""

    def experiments(self) -> list[Experiment]:
        """Returns the experiments that are not deleted."""

    def experiment(self, experiment_id: str) -> Experiment | None: ...

    def experiment_named(self, name: str) -> Experiment | None: ...

    def create_experiment(self, name: str, location: str | None, tags: Mapping[str, str]) -> None:
        """Does nothing if the name is taken, as another command may have been faster."""

    def experiment_tag(self, experiment_id: str, key: str) -> str | None: ...

    def tag_experiment(self, experiment_id: str, key: str, value: str) -> None: ...

    def create_run(
        self, experiment_id: str, name: str, tags: Mapping[str, str], started: int
    ) -> StoredRun: ...

    def get(self, run_id: str) -> StoredRun | None: ...

    def search(self, query: Query, page: int) -> Iterator[StoredRun]:
        """Yields the latest run first, and fetches `page` runs at a time as they are needed."""

    def count_finished_jobs(self, sweeps: Sequence[StoredRun]) -> dict[str, int]:
        """Returns, for each sweep's id, how many of its jobs are finished and not deleted."""

    def points(self, run_id: str, metric: str | None = None) -> list[Point]:
        """Returns the values of one metric or of all, each metric's oldest value first."""

    def dataset_and_model(self, run_id: str) -> tuple[DatasetInput | None, str | None]:
        """Returns the run's dataset, and the artifact location of its MLflow model."""

    def add(self, run: StoredRun, more: StoredRun) -> None:
        """Stores the params, tags, curves, dataset and model of `more` in the run."""

    def set_status(self, run_id: str, status: str, ended: int | None) -> None: ...

    def untag(self, run_id: str, key: str) -> None: ...

    def delete(self, run_id: str) -> None:
        """Deletes the run as the UI does, so that it can be restored."""

    def close(self) -> None: ...


def now() -> int:
    """Returns the time as MLflow stores it, in milliseconds since 1970."""
    return int(time.time() * 1000)


def model_scores(run: StoredRun, more: StoredRun) -> list[Point]:
    """Returns the scores that the UI's Models page shows beside the model in `more`.

    That page has no room to say that a score is of the training rows, so those are left out.
    """
    tags, parts = run.tags | more.tags, {"val/": VALIDATED_ON, "test/": TESTED_ON}
    held_out = tuple(part for part, tag in parts.items() if tags.get(tag) != "training")
    curves = {name: curve for name, curve in more.curves.items() if name.startswith(held_out)}
    last = [Point(name, *max(curve.items())) for name, curve in curves.items() if curve]
    return [point for point in last if math.isfinite(point.value)]


def model_files(files: Mapping[str, bytes], model_id: str, run_id: str) -> dict[str, bytes]:
    """Returns a model's files with the ids that MLflow expects in its `MLmodel`."""
    ids = f"model_id: {model_id}\nrun_id: '{run_id}'\n".encode()
    return {**files, "MLmodel": files["MLmodel"] + ids}
