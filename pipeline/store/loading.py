"""A stored run's config, plan and model, read from a store and ready to use."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from pipeline.config import Config
from pipeline.runs import run_files
from pipeline.runs.run_files import CONFIG, ENVIRONMENT, PLAN, WEIGHTS, Planned
from pipeline.runs.stored_run import PARENT, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.files import replacing
from pipeline.store import lookup
from pipeline.store.store import Store

if TYPE_CHECKING:
    from pipeline.model import Model


def config(store: Store, run: StoredRun) -> Config:
    """Ready to be replayed: with the run's choices explicit, and its data where that is now."""
    locate, weights = partial(_locate, store, run), partial(_sound_weights, store, run)
    return run_files.config(_with_file(store, run, CONFIG), locate, weights)


def plan(store: Store, sweep: StoredRun) -> list[Planned]:
    locate = cache(partial(_locate, store, sweep))
    with run_files.reading(_with_file(store, sweep, PLAN), PLAN) as content:
        jobs = json.loads(content)
        weights = _weights_by_rows(store, sweep, jobs)
        return [
            Planned(
                run_files.replayable(
                    job["config"], sweep.format, partial(weights, _rows_of(job)), locate
                ),
                job["rerun_of"],
            )
            for job in jobs
        ]


def environment(store: Store, run: StoredRun) -> dict[str, Any]:
    return run_files.environment(_with_file(store, run, ENVIRONMENT))


def model(store: Store, run: StoredRun) -> "Model":
    if run.is_sweep:
        raise BadInput(
            f"{run.id[:8]} is a sweep, and each of its jobs has a model. `perceptron runs --jobs` "
            "lists their ids."
        )
    if not run.finished:
        raise BadInput(f"Run {run.id[:8]} is {run.status}, so it has no model. Choose another.")
    return run_files.model(_with_file(store, run, WEIGHTS))


def _with_file(store: Store, run: StoredRun, name: str) -> StoredRun:
    _ = run.format  # a newer format may keep its files elsewhere, so it is refused first
    return replace(run, files={name: store.read(run, name)})


def _sound_weights(store: Store, run: StoredRun) -> bytes | None:
    try:
        return run_files.sound_weights(_with_file(store, run, WEIGHTS))
    except BadInput:
        return None


def _weights_by_rows(store: Store, sweep: StoredRun, jobs: Any) -> Callable[[str], bytes | None]:
    """A job that has yet to run must read its file as the finished jobs on that file did."""

    @cache
    def finished() -> dict[str, StoredRun]:
        runs = lookup.jobs(store, sweep).items()
        return {_rows_of(jobs[position]): run for position, run in runs if run.finished}

    @cache
    def weights(rows: str) -> bytes | None:
        return _sound_weights(store, finished()[rows]) if rows in finished() else None

    return weights


def _rows_of(job: Any) -> str:
    """The same text for jobs that differ only in how they split their rows."""
    dataset = dict(job["config"]["dataset"])
    return json.dumps(
        {key: dataset[key] for key in dataset if not key.endswith(("seed", "fraction"))}
    )


def _locate(store: Store, run: StoredRun, path: str) -> str:
    """Data that was imported with the run comes first, and then data that moved with the store."""
    if packed := packed_data(store, run, path):
        return str(packed)
    moved = run_files.moved_with_store(run, path, store.folder)
    if not moved or not moved.exists():
        return path
    is_inside_store = store.database and moved.is_relative_to(store.folder)
    return str(moved) if is_inside_store or not Path(path).exists() else path


def packed_data(store: Store, run: StoredRun, path: str) -> Path | None:
    """The data that came with an imported run. From a server, it is fetched into a cache."""
    head = run
    if run.is_imported and PARENT in run.tags:
        head = lookup.by_id(store, run.tags[PARENT]) or run
    if not head.is_imported:
        return None
    wanted, folder = run_files.packed_name(path), store.local_folder(head)
    if not folder:
        if store.strict:
            return None
        folder = user_cache_path("perceptron-lab") / "imported" / head.id
        for name in store.file_names(head):
            if f"{name}/".startswith(f"{wanted}/") and not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as draft:
                    draft.write_bytes(store.read(head, name))
    return folder / wanted if (folder / wanted).exists() else None
