"""The files that a run stores, written and read back. They are data: nothing in them is run."""

import json
import ntpath
import os
import posixpath
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from pipeline.config import Config
from pipeline.config.file import File
from pipeline.model import FORMAT_VERSION, Model
from pipeline.runs import formats
from pipeline.runs.stored_run import FOLDER, StoredRun
from pipeline.runtime import provenance
from pipeline.runtime.errors import BadInput
from pipeline.store import imported_data, lookup
from pipeline.store.store import Store
from pipeline.validation import validate

CONFIG, ENVIRONMENT, PLAN, WEIGHTS = "config.yaml", "environment.json", "jobs.json", "weights.npz"
DAMAGE = (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Planned:
    """A job of a sweep."""

    config: Config
    rerun_of: str | None = None


def config_file(config: Config) -> dict[str, bytes]:
    return {CONFIG: yaml.safe_dump(config.plain(), sort_keys=False, allow_unicode=True).encode()}


def environment_file() -> dict[str, bytes]:
    return {ENVIRONMENT: json.dumps(provenance.environment(), indent=2).encode()}


def plan_file(plan: Sequence[Planned]) -> dict[str, bytes]:
    jobs = (json.dumps({"config": job.config.plain(), "rerun_of": job.rerun_of}) for job in plan)
    return {PLAN: ("[\n" + ",\n".join(jobs) + "\n]\n").encode()}


def config(store: Store, run: StoredRun) -> Config:
    """Ready to be replayed: with the run's choices explicit, and its data where that is now."""
    return config_from(
        _read(store, run, CONFIG),
        run.tags,
        f"The {CONFIG} of run {run.id[:8]}",
        weights=partial(_sound_weights, store, run),
        locate=partial(_found_again, store, run),
    )


def config_from(
    content: bytes,
    tags: Mapping[str, str],
    what: str,
    weights: Callable[[], bytes | None],
    locate: Callable[[str], str] = str,
) -> Config:
    """From a run's `config.yaml`, which errors call `what`.

    `weights` gives its `weights.npz`, if it has one. `locate` tells where a data file is now.
    """
    check_format(tags, what)
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content)):
            raise ValueError("it has aliases")  # a few of them can stand for gigabytes
        return _replayed(yaml.safe_load(content), tags, weights, locate)
    except yaml.YAMLError:
        raise _unusable(what, "it is not plain YAML") from None
    except DAMAGE as error:
        raise _unusable(what, error) from None


def plan(store: Store, sweep: StoredRun) -> list[Planned]:
    content, locate = _read(store, sweep, PLAN), cache(partial(_found_again, store, sweep))
    try:
        jobs = json.loads(content)

        @cache
        def finished() -> dict[str, StoredRun]:
            runs = lookup.jobs(store, sweep).items()
            return {_rows_of(jobs[place]): run for place, run in runs if run.finished}

        @cache
        def weights(rows: str) -> bytes | None:
            """A job that has yet to run reads its file as those before it did."""
            return _sound_weights(store, finished()[rows]) if rows in finished() else None

        return [
            Planned(
                _replayed(job["config"], sweep.tags, partial(weights, _rows_of(job)), locate),
                job["rerun_of"],
            )
            for job in jobs
        ]
    except DAMAGE as error:
        raise _damaged(sweep, PLAN, error) from None


def _sound_weights(store: Store, run: StoredRun) -> bytes | None:
    """A run can be replayed without them. Its verdict then says what is wrong with the file."""
    try:
        content = store.read(run, WEIGHTS)
        Model.from_bytes(content)
    except ValueError:
        return None
    return content


def _rows_of(job: Any) -> str:
    dataset = dict(job["config"]["dataset"])
    return json.dumps(
        {key: dataset[key] for key in dataset if not key.endswith(("seed", "fraction"))}
    )


def _replayed(
    plain: Any,
    tags: Mapping[str, str],
    weights: Callable[[], bytes | None],
    locate: Callable[[str], str],
) -> Config:
    found = validate(plain)
    data = found.dataset
    if not isinstance(data, File):
        return found
    # As they were stored: validation takes another system's paths for relative ones.
    paths = {key: plain["dataset"][key] for key in ("path", "test_path")}
    data = data.model_copy(update={key: locate(str(path)) for key, path in paths.items() if path})
    if tags.get("format_version") == formats.VERSION:
        data = formats.upgraded(data, weights())
    return found.model_copy(update={"dataset": data})


def environment(store: Store, run: StoredRun) -> dict[str, Any]:
    content = _read(store, run, ENVIRONMENT)
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        raise _damaged(run, ENVIRONMENT, error) from None


def model(store: Store, run: StoredRun) -> Model:
    if run.is_sweep:
        raise BadInput(
            f"{run.id[:8]} is a sweep, and each of its jobs has a model. `perceptron runs --jobs` "
            "lists their ids."
        )
    if not run.finished:
        raise BadInput(f"Run {run.id[:8]} is {run.status}, so it has no model. Choose another.")
    found = model_from(_read(store, run, WEIGHTS), f"The {WEIGHTS} of run {run.id[:8]}")
    if found.sha256 != run.tags.get("weights_sha256"):
        raise _damaged(run, WEIGHTS, "these are not the weights that the run ended with")
    return found


def model_from(content: bytes, what: str) -> Model:
    try:
        return Model.from_bytes(content)
    except DAMAGE:
        raise BadInput(
            f"{what} is damaged, or is not from this or an earlier Perceptron Lab."
        ) from None


def _read(store: Store, run: StoredRun, name: str) -> bytes:
    check_format(run.tags, f"Run {run.id[:8]}")
    return store.read(run, name)


def check_format(tags: Mapping[str, str], what: str) -> None:
    version = tags.get("format_version", "")
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise BadInput(f"{what} was stored by a newer Perceptron Lab. Upgrade this one.")


def _damaged(run: StoredRun, name: str, reason: object) -> BadInput:
    return _unusable(f"The {name} of run {run.id[:8]}", reason)


def _unusable(what: str, reason: object) -> BadInput:
    return BadInput(f"{what} can't be used: {str(reason).rstrip('.')}.")


def steps_to(path: str, folder: str) -> list[str]:
    """From a folder to a path, both of the system that made a run. Empty if there is no way."""
    system = ntpath if PureWindowsPath(folder).drive else posixpath
    try:
        return system.relpath(path, folder).split(system.sep) if system.isabs(path) else []
    except ValueError:  # on another drive
        return []


def _found_again(store: Store, run: StoredRun, path: str) -> str:
    """Look for a run's data where it would be if it had been imported, or moved with the store."""
    if own := imported_data.find(store, run, path):
        return str(own)
    steps = steps_to(path, run.tags.get(FOLDER, str(store.folder)))
    moved = os.path.normpath(store.folder.joinpath(*steps))
    if not steps or not Path(moved).exists():
        return path
    came_along = store.database and steps[0] != os.pardir
    return moved if came_along or not Path(path).exists() else path
