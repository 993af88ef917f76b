"""A run's life: opened, filled and closed. FINISHED is written last, so it means all is stored."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from mlflow.entities import Dataset as Input
from mlflow.entities import DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from pipeline.model import FORMAT_VERSION
from pipeline.runtime import environ, interrupts, provenance
from pipeline.runtime.errors import describe
from pipeline.tracking import models
from pipeline.tracking.contents import Contents, Origin
from pipeline.tracking.records import ERROR, FOLDER, PROCESS, USER, Record, this_process, this_user
from pipeline.tracking.store import Store, record_of
from pipeline.tracking.trouble import insisting

BATCH = 1000  # MLflow's limit on metrics in one request
AT_ONCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}


def create(
    store: Store,
    experiment_id: str,
    name: str,
    tags: Mapping[str, str],
    rerun_of: str | None,
    started: int | None = None,
) -> Record:
    """Times are in milliseconds since 1970, and now by default."""
    commit = provenance.environment()["commit"]
    common = {
        USER: this_user(),
        PROCESS: this_process(),
        FOLDER: str(store.folder),
        "format_version": str(FORMAT_VERSION),
        "mlflow.source.name": "perceptron",
        "mlflow.source.type": "LOCAL",
        **({"mlflow.source.git.commit": commit} if commit else {}),
        **({"rerun_of": rerun_of} if rerun_of else {}),
    }
    return record_of(
        insisting(store.client.create_run, experiment_id, started, common | dict(tags), name)
    )


def log(
    store: Store,
    run: Record,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    points: Iterable[tuple[int, Mapping[str, float]]] = (),
) -> None:
    """Past the client, which would tie the metrics to whichever model a notebook has active."""
    backend, now = store.client._tracking_client.store, int(time.time() * 1000)
    metrics = [
        Metric(name, float(value), now, int(step))
        for step, values in points
        for name, value in values.items()
    ]
    if params or tags:
        as_text = [Param(key, _as_param(value)) for key, value in (params or {}).items()]
        insisting(
            backend.log_batch, run.id, [], as_text, [RunTag(*tag) for tag in (tags or {}).items()]
        )
    for start in range(0, len(metrics), BATCH):
        insisting(backend.log_batch, run.id, metrics[start : start + BATCH], [], [])


def _as_param(value: object) -> str:
    """As one would type it in an override."""
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:6000]


def fill(store: Store, run: Record, contents: Contents) -> None:
    store.write(run.artifact_uri, contents.files)
    log(store, run, contents.params, contents.tags, contents.points)
    if contents.dataset:
        _log_dataset(store, run, contents.dataset)
    if contents.model:
        models.log(store, run, contents.model)


def _log_dataset(store: Store, run: Record, dataset: Origin) -> None:
    inputs = [DatasetInput(Input(*dataset), [InputTag("mlflow.data.context", "training")])]
    try:
        insisting(store.client.log_inputs, run.id, inputs)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":
            raise
        insisting(store.client.log_inputs, run.id, inputs)  # another run added it at that moment


def close(
    store: Store,
    run: Record,
    status: str = "FINISHED",
    error: str | None = None,
    ended: int | None = None,
) -> None:
    if error:
        log(store, run, tags={ERROR: error[:4000]})
    store.client.set_terminated(run.id, status, ended)


@contextmanager
def last_try() -> Iterator[None]:
    """For tidying up after a failure. If the store is what broke, don't wait for it again."""
    with interrupts.deferred(), environ.changed(AT_ONCE), suppress(MlflowException, OSError):
        yield


def abandon(store: Store, run: Record, cause: BaseException) -> None:
    with last_try():
        if isinstance(cause, Exception):
            close(store, run, "FAILED", describe(cause))
        else:
            close(store, run, "KILLED")


def reopen(store: Store, run: Record) -> None:
    log(store, run, tags={PROCESS: this_process()})
    if ERROR in run.tags:
        store.client.delete_tag(run.id, ERROR)
    store.client.update_run(run.id, "RUNNING")
