"""Reads a stored run's config, plan or model from a store."""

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
    """Returns a run's config for a rerun, with its choices explicit and its data's current path."""
    locate, weights = partial(_locate, store, run), partial(_sound_weights, store, run)
    return run_files.config(_with_file(store, run, CONFIG), locate, weights)


def plan(store: Store, sweep: StoredRun) -> list[Planned]:
    """Returns the planned jobs of a sweep, each with its config made ready as in `config`."""
    locate = cache(partial(_locate, store, sweep))
    with run_files.reading(_with_file(store, sweep, PLAN), PLAN) as content:
        jobs = json.loads(content)
        weights = _weights_by_data_key(store, sweep, jobs)
        planned = []
        for job in jobs:
            its_weights = partial(weights, _data_key(job))
            replayable = run_files.replayable(job["config"], sweep.format, its_weights, locate)
            planned.append(Planned(replayable, job["rerun_of"]))
        return planned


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


def _weights_by_data_key(
    store: Store, sweep: StoredRun, jobs: Any
) -> Callable[[str], bytes | None]:
    """Returns a function that gives the weights of a finished job on the same data.

    A job that has yet to run must read its file as the finished jobs did, and their weights record
    how.
    """

    @cache
    def finished() -> dict[str, StoredRun]:
        runs = lookup.jobs(store, sweep).items()
        return {_data_key(jobs[position]): run for position, run in runs if run.finished}

    @cache
    def weights(key: str) -> bytes | None:
        return _sound_weights(store, finished()[key]) if key in finished() else None

    return weights


def _data_key(job: Any) -> str:
    """Returns a text that is equal for jobs whose data differs only in its seeds and its split."""
    dataset = dict(job["config"]["dataset"])
    return json.dumps(
        {key: dataset[key] for key in dataset if not key.endswith(("seed", "fraction"))}
    )


def _locate(store: Store, run: StoredRun, path: str) -> str:
    """Returns where a run's data is now: imported with it, moved with the store, or at `path`."""
    if packed := packed_data(store, run, path):
        return str(packed)
    moved = run_files.moved_with_store(run, path, store.folder)
    if not moved or not moved.exists():
        return path
    is_inside_store = store.database and moved.is_relative_to(store.folder)
    return str(moved) if is_inside_store or not Path(path).exists() else path


def packed_data(store: Store, run: StoredRun, path: str) -> Path | None:
    """Returns the path of data that was imported with a run. A server's data is cached here."""
    owner = run
    if run.is_imported and PARENT in run.tags:
        owner = lookup.by_id(store, run.tags[PARENT]) or run
    if not owner.is_imported:
        return None
    wanted, folder = run_files.packed_name(path), store.local_folder(owner)
    if not folder:
        if store.strict:
            return None
        folder = user_cache_path("perceptron-lab") / "imported" / owner.id
        for name in store.file_names(owner):
            if f"{name}/".startswith(f"{wanted}/") and not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as draft:
                    draft.write_bytes(store.read(owner, name))
    return folder / wanted if (folder / wanted).exists() else None
