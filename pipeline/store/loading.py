"""Reads a stored run's config, plan or model from a store."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from pipeline.config import Config
from pipeline.config.python import PassedData
from pipeline.datasets import passed
from pipeline.runs import run_files, stored_secrets
from pipeline.runs.run_files import CONFIG, ENVIRONMENT, PLAN, WEIGHTS, Planned
from pipeline.runs.stored_run import PARENT, RERUN_OF, StoredRun
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.files import replacing
from pipeline.store import lookup
from pipeline.store.store import Store

if TYPE_CHECKING:
    from pipeline.model import Model


def config(store: Store, run: StoredRun) -> Config:
    """Returns a run's config for a rerun, with its choices explicit and its data's current path."""
    locate, weights = partial(_locate, store, run), partial(_sound_weights, store, run)
    found = run_files.config(_with_file(store, run, CONFIG), locate, weights)
    offer_passed_data(store, run, found)
    return _secret_hider(store, run)(found)


def plan(store: Store, sweep: StoredRun) -> list[Planned]:
    """Returns the planned jobs of a sweep, each with its config made ready as in `config`."""
    locate = cache(partial(_locate, store, sweep))
    with run_files.reading(_with_file(store, sweep, PLAN), PLAN) as content:
        jobs = json.loads(content)
        weights = _weights_by_data_key(store, sweep, jobs)
        planned, without_secrets = [], _secret_hider(store, sweep)
        for job in jobs:
            its_weights = partial(weights, _data_key(job))
            replayable = run_files.replayable(job["config"], sweep.format, its_weights, locate)
            offer_passed_data(store, sweep, replayable)
            planned.append(Planned(without_secrets(replayable), job["rerun_of"]))
        return planned


def with_earlier_commands(store: Store, runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Returns the runs, each with the commands of its originals and sweeps before its own.

    A rerun copies its original's values, so only the earlier command shows which are secrets.
    """
    by_id = cache(partial(lookup.by_id, store))

    def commands(run: StoredRun | None) -> str:
        newest_first, seen = [], set()
        while run and run.id not in seen:
            seen.add(run.id)
            sweep = by_id(run.tags[PARENT]) if PARENT in run.tags else None
            newest_first += [one.tags.get("command", "") for one in (run, sweep) if one]
            original = run.tags.get(RERUN_OF) or (sweep and sweep.tags.get(RERUN_OF))
            run = by_id(original) if original else None
        return "\n".join(reversed(newest_first))

    def has_arguments(run: StoredRun) -> bool:  # no other run is worth the look-ups
        return run.is_sweep or any(key.startswith(stored_secrets.PARAMS) for key in run.params)

    return [
        replace(run, tags=run.tags | {"command": commands(run)}) if has_arguments(run) else run
        for run in runs
    ]


def _secret_hider(store: Store, run: StoredRun) -> Callable[[Config], Config]:
    """Returns a function that masks the secrets in an old run's config, and keeps them in memory.

    Validation does that for the secrets that a key or a value gives away. This finds the others.
    """
    with_commands = cache(lambda: with_earlier_commands(store, [run])[0])

    def without_secrets(config: Config) -> Config:
        arguments = getattr(config.train, "params", None)
        if not arguments or run.tags.get("format_version") != "2":
            return config
        found = stored_secrets.by_key([replace(with_commands(), params=config.params())])
        marked = {
            name: secrets.marked(value, found.get(stored_secrets.PARAMS + name, ()))
            for name, value in arguments.items()
        }
        in_clear = getattr(config.train, "stored_in_clear", {})
        train = config.train.model_validate({**dict(config.train), "params": marked | in_clear})
        return config.model_copy(update={"train": train})

    return without_secrets


def environment(store: Store, run: StoredRun) -> dict[str, Any]:
    return run_files.environment(_with_file(store, run, ENVIRONMENT))


def with_plugin_modules(store: Store, run: StoredRun) -> StoredRun:
    """Adds the copies of its plugin's modules to a run that is loaded with `environment.json`."""
    names = run_files.plugin_modules(run).values()
    return replace(run, files=run.files | store.load(run, set(names)).files) if names else run


def tell_if_modules_changed(store: Store, run: StoredRun) -> None:
    """Gives a notice if a module that the plugin imports was edited since the run was made."""
    plugin = plugins.current()
    if plugin and plugin.modules:
        with suppress(BadInput):  # the run may have been stopped before it stored anything
            stored = environment(store, run).get("plugin_modules", {})
            for path, digest in plugin.module_digests().items():
                if stored.get(path, digest) != digest:
                    progress.tell(f"{path} has changed since {run.id[:8]} was made with it.")


def model(store: Store, run: StoredRun) -> "Model":
    if run.is_sweep:
        raise BadInput(
            f"{run.id[:8]} is a sweep, and each of its jobs has a model. {run.id[:8]}:best names "
            "the leading job, and `perceptron runs --jobs` lists the ids of all."
        )
    if not run.finished:
        raise BadInput(f"Run {run.id[:8]} is {run.status}, so it has no model. Choose another.")
    return run_files.model(_with_file(store, run, WEIGHTS))


def _with_file(store: Store, run: StoredRun, name: str) -> StoredRun:
    run.check_format()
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


def offer_passed_data(store: Store, run: StoredRun, config: Config) -> None:
    """Lets the config load the rows of its `data=`, which the run or its sweep has stored."""
    if isinstance(config.dataset, PassedData):
        path = run_files.passed_path(config.dataset.sha256)
        passed.offer(config.dataset.sha256, partial(packed_data, store, run, path))


def packed_data(store: Store, run: StoredRun, path: str) -> Path | None:
    """Returns the path of data that is stored with a run. A server's data is cached here."""
    owner, is_passed = run, path.endswith(f"/{run_files.PASSED}")
    if (run.is_imported or is_passed) and PARENT in run.tags:
        owner = lookup.by_id(store, run.tags[PARENT]) or run
    if not (owner.is_imported or is_passed):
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
