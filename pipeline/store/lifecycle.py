"""A run's life: opened, filled and closed. FINISHED is written last, so it means all is stored."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pipeline.runs import formats
from pipeline.runs.stored_run import ERROR, FOLDER, FORMAT, PROCESS, REQUEST, USER, StoredRun
from pipeline.runtime import environ, interrupts, provenance
from pipeline.runtime.errors import StoreFailure, describe
from pipeline.runtime.processes import this_process, this_user
from pipeline.store import sqlite, writing
from pipeline.store.batch import Batch
from pipeline.store.retries import insisting, once
from pipeline.store.store import ERRORS, Store, record_of

AT_ONCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}


def create(
    store: Store,
    experiment_id: str,
    name: str,
    tags: Mapping[str, str],
    rerun_of: str | None,
    started: int | None = None,
) -> StoredRun:
    """Times are in milliseconds since 1970, and now by default."""
    commit = provenance.environment()["commit"]
    common = {
        USER: this_user(),
        PROCESS: this_process(),
        FOLDER: str(store.folder),
        FORMAT: str(formats.CURRENT.number),
        "mlflow.source.name": "perceptron",
        "mlflow.source.type": "LOCAL",
        **({"mlflow.source.git.commit": commit} if commit else {}),
        **({"rerun_of": rerun_of} if rerun_of else {}),
    }
    request = uuid.uuid4().hex
    tags = {**common, **tags} if store.database else {**common, **tags, REQUEST: request}
    created = once(
        lambda: record_of(store.client.create_run(experiment_id, started, dict(tags), name)),
        lambda: list(store.search([experiment_id], [f"tags.`{REQUEST}` = '{request}'"])),
    )
    return store.housed(created)


def log(
    store: Store,
    run: StoredRun,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    results: Mapping[str, float] | None = None,
) -> None:
    curves = {name: {0: value} for name, value in (results or {}).items()}
    _add(store, run, Batch.of(params or {}, tags or {}, curves))


def fill(store: Store, run: StoredRun, contents: StoredRun) -> None:
    store.write(run.artifact_uri, contents.files)
    batch = Batch.of(contents.params, contents.tags, contents.curves, contents.dataset)
    _add(store, run, batch, contents.model)


def _add(
    store: Store, run: StoredRun, batch: Batch, model: Mapping[str, bytes] | None = None
) -> None:
    if store.database:
        writing.in_bulk(store, run, batch, model)
    else:
        writing.by_calls(store, run, batch, model)


def close(
    store: Store,
    run: StoredRun,
    status: str = "FINISHED",
    error: str | None = None,
    ended: int | None = None,
) -> None:
    if error:
        log(store, run, tags={ERROR: error[:4000]})
    insisting(lambda: store.client.set_terminated(run.id, status, ended))
    if store.database:
        sqlite.fold_log(store.database)


@contextmanager
def last_try() -> Iterator[None]:
    """For tidying up after a failure. If the store is what broke, don't wait for it again."""
    with interrupts.deferred(), environ.changed(AT_ONCE), suppress(StoreFailure, *ERRORS):
        yield


def abandon(store: Store, run: StoredRun, cause: BaseException) -> None:
    with last_try():
        if isinstance(cause, Exception):
            close(store, run, "FAILED", describe(cause))
        else:
            close(store, run, "KILLED")


def reopen(store: Store, run: StoredRun) -> None:
    log(store, run, tags={PROCESS: this_process()})
    if ERROR in run.tags:
        store.untag(run, ERROR)
    insisting(lambda: store.client.update_run(run.id, "RUNNING"))
