"""Creates, fills and closes runs. FINISHED is written last, so it means that all is stored."""

import json
import random
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from pipeline.runs import formats
from pipeline.runs.stored_run import ERROR, FOLDER, FORMAT, PROCESS, RERUN_OF, USER, StoredRun
from pipeline.runtime import environ, interrupts
from pipeline.runtime.errors import BadInput, StoreFailure, describe
from pipeline.runtime.processes import has_died, this_process, this_user
from pipeline.store import backend
from pipeline.store.failures import retried
from pipeline.store.store import ERRORS, Store

NO_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "5"}
MAX_PARAM, MAX_TAG = 6000, 8000  # MLflow's limits, in characters
CLAIM = "perceptron.claim."  # the prefix of the tags that commands add while they claim a run
CLAIM_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2)  # the longest wait before each new try, in seconds


def create(
    store: Store,
    experiment_id: str,
    name: str,
    tags: Mapping[str, str],
    rerun_of: str | None,
    started: int | None = None,
) -> StoredRun:
    """Returns a new RUNNING run. `started` is in milliseconds since 1970, and now by default."""
    common = {
        USER: this_user(),
        PROCESS: this_process(),
        FOLDER: str(store.folder),
        FORMAT: str(formats.CURRENT.number),
        "mlflow.source.name": "perceptron",
        "mlflow.source.type": "LOCAL",
        **({RERUN_OF: rerun_of} if rerun_of else {}),
    }
    return store.create(experiment_id, name, _as_tags({**common, **tags}), started)


def log(
    store: Store,
    run: StoredRun,
    params: Mapping[str, object] | None = None,
    tags: Mapping[str, str] | None = None,
    results: Mapping[str, float] | None = None,
) -> None:
    """Stores params, tags and results in the run. A result is a metric with only one value."""
    curves = {name: {0: value} for name, value in (results or {}).items()}
    _add(store, run, params or {}, StoredRun(tags=dict(tags or {}), curves=curves))


def fill(store: Store, run: StoredRun, contents: StoredRun) -> None:
    """Stores the files, params, tags, curves, dataset and model of `contents` in the run."""
    with store.writing(run.artifact_uri, contents.files):
        _add(store, run, contents.params, contents)


def _add(store: Store, run: StoredRun, params: Mapping[str, object], more: StoredRun) -> None:
    texts = {key: _as_param(value) for key, value in params.items()}
    curves = {  # SQLite would store NumPy's numbers as bytes
        name: {int(step): float(value) for step, value in curve.items()}
        for name, curve in more.curves.items()
    }
    store.backend.add(run, replace(more, params=texts, tags=_as_tags(more.tags), curves=curves))


def _as_param(value: object) -> str:
    """Returns the value as one would type it in an override."""
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:MAX_PARAM]


def _as_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {key: value[:MAX_TAG] for key, value in tags.items()}


def close(
    store: Store,
    run: StoredRun,
    status: str = "FINISHED",
    error: str | None = None,
    ended: int | None = None,
) -> None:
    if error:
        log(store, run, tags={ERROR: error[:4000]})
    store.set_status(run, status, backend.now() if ended is None else ended)


@contextmanager
def last_try() -> Iterator[None]:
    """Surrounds the cleanup after a failure. The store gets one quick try, and may fail."""
    with interrupts.deferred(), environ.changed(NO_RETRIES), suppress(StoreFailure, *ERRORS):
        yield


def abandon(store: Store, run: StoredRun, cause: BaseException) -> None:
    """Closes the run as FAILED after an error, and as KILLED after an interrupt."""
    with last_try():
        if isinstance(cause, Exception):
            close(store, run, "FAILED", describe(cause))
        else:
            close(store, run, "KILLED")


def reopen(store: Store, run: StoredRun) -> None:
    """Makes a closed run RUNNING again, in this process."""
    log(store, run, tags={PROCESS: this_process()})
    if ERROR in run.tags:
        store.untag(run, ERROR)
    store.set_status(run, "RUNNING")


class _Contested(BadInput):
    """Another command has claimed the run."""


@contextmanager
def claimed(store: Store, run: StoredRun, force: bool = False) -> Iterator[StoredRun]:
    """Yields the run as it is now, to one command at a time, on a server too.

    MLflow has no locks. So each command first adds a tag of its own, and then reads the others'.
    Of two commands, at least one sees the other, takes its tag back, and tries again. With `force`,
    a claim that outlasts all tries is taken to be of a command that died on another machine.
    """
    ours = CLAIM + uuid.uuid4().hex

    def claim(overrule: bool = False) -> StoredRun:
        log(store, run, tags={ours: this_process()})
        now = store.get(run.id)
        for key, process in now.tags.items():
            if key.startswith(CLAIM) and key != ours:
                if not overrule and not has_died(process):
                    store.untag(run, ours)
                    raise _Contested(
                        f"Another command is resuming {run.id[:8]}, so this one changed nothing. "
                        "Try again when it has ended, or add --force if it is no longer running."
                    )
                store.untag(run, key)
        return replace(now, tags={k: v for k, v in now.tags.items() if not k.startswith(CLAIM)})

    pauses = (random.SystemRandom().uniform(longest / 2, longest) for longest in CLAIM_PAUSES)
    try:
        try:
            now = retried(claim, lambda error: isinstance(error, _Contested), pauses=pauses)
        except _Contested:
            if not force:
                raise
            now = claim(overrule=True)
        yield now
    except BaseException:
        with last_try():
            store.untag(run, ours)
        raise
    store.untag(run, ours)
