"""A run's life: opened, filled and closed. FINISHED is written last, so it means all is stored."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from pipeline.model import FORMAT_VERSION
from pipeline.runtime import environ, interrupts, provenance
from pipeline.runtime.errors import StoreFailure, describe
from pipeline.tracking import filling, sqlite
from pipeline.tracking.batch import Batch
from pipeline.tracking.contents import Contents
from pipeline.tracking.records import (
    ERROR,
    FOLDER,
    PROCESS,
    REQUEST,
    USER,
    Record,
    this_process,
    this_user,
)
from pipeline.tracking.store import ERRORS, Store, record_of
from pipeline.tracking.trouble import insisting, once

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
    request = uuid.uuid4().hex
    tags = {**common, **tags} if store.database else {**common, **tags, REQUEST: request}
    created = once(
        lambda: record_of(store.client.create_run(experiment_id, started, dict(tags), name)),
        lambda: list(store.search([experiment_id], [f"tags.`{REQUEST}` = '{request}'"])),
    )
    return store.housed(created)


def log(
    store: Store,
    run: Record,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    points: Iterable[tuple[int, Mapping[str, float]]] = (),
) -> None:
    _add(store, run, Batch.of(params or {}, tags or {}, points))


def fill(store: Store, run: Record, contents: Contents) -> None:
    store.write(run.artifact_uri, contents.files)
    batch = Batch.of(contents.params, contents.tags, contents.points, contents.dataset)
    _add(store, run, batch, contents.model)


def _add(store: Store, run: Record, batch: Batch, model: Mapping[str, bytes] | None = None) -> None:
    if store.database:
        filling.in_bulk(store, run, batch, model)
    else:
        filling.by_calls(store, run, batch, model)


def close(
    store: Store,
    run: Record,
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


def abandon(store: Store, run: Record, cause: BaseException) -> None:
    with last_try():
        if isinstance(cause, Exception):
            close(store, run, "FAILED", describe(cause))
        else:
            close(store, run, "KILLED")


def reopen(store: Store, run: Record) -> None:
    log(store, run, tags={PROCESS: this_process()})
    if ERROR in run.tags:
        once(
            lambda: store.client.delete_tag(run.id, ERROR),
            lambda: [] if ERROR in store.get(run.id).tags else [None],
        )
    insisting(lambda: store.client.update_run(run.id, "RUNNING"))
