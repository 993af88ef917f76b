"""The files that a run stores, written and read back. They are data: nothing in them is run."""

import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pipeline.config import Config
from pipeline.config.data import File
from pipeline.model import FORMAT_VERSION, Model
from pipeline.runtime import provenance
from pipeline.runtime.errors import BadInput
from pipeline.tracking.records import FOLDER, Record
from pipeline.tracking.store import Store
from pipeline.validation import validate

CONFIG, ENVIRONMENT, PLAN, WEIGHTS = "config.yaml", "environment.json", "jobs.json", "weights.npz"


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


def config(store: Store, run: Record) -> Config:
    content = _read(store, run, CONFIG)
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(content)):
            raise ValueError("it has aliases")  # a few of them can stand for gigabytes
        return _found_again(validate(yaml.safe_load(content)), store, run)
    except yaml.YAMLError:
        raise _damaged(run, CONFIG, "it is not plain YAML") from None
    except ValueError as error:
        raise _damaged(run, CONFIG, error) from None


def plan(store: Store, sweep: Record) -> list[Planned]:
    content = _read(store, sweep, PLAN)
    try:
        return [
            Planned(_found_again(validate(job["config"]), store, sweep), job["rerun_of"])
            for job in json.loads(content)
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(sweep, PLAN, error) from None


def environment(store: Store, run: Record) -> dict[str, Any]:
    content = _read(store, run, ENVIRONMENT)
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        raise _damaged(run, ENVIRONMENT, error) from None


def model(store: Store, run: Record) -> Model:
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
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise BadInput(
            f"{what} is damaged, or is not from this or an earlier Perceptron Lab."
        ) from None


def _read(store: Store, run: Record, name: str) -> bytes:
    version = run.tags.get("format_version", "")
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise BadInput(f"Run {run.id[:8]} was stored by a newer Perceptron Lab. Upgrade this one.")
    return store.read(run, name)


def _damaged(run: Record, name: str, reason: object) -> BadInput:
    return BadInput(f"The {name} of run {run.id[:8]} can't be used: {str(reason).rstrip('.')}.")


def _found_again(config: Config, store: Store, run: Record) -> Config:
    """Look for a run's data where it would be if it had moved together with the store."""
    if not isinstance(data := config.dataset, File):
        return config
    then = run.tags.get(FOLDER, str(store.folder))

    def now(path: str | None) -> str | None:
        if path is None:
            return None
        relative = os.path.relpath(path, then)
        moved = os.path.normpath(store.folder / relative)
        came_along = store.database and not relative.startswith(os.pardir)
        return moved if Path(moved).exists() and (came_along or not Path(path).exists()) else path

    paths = {"path": now(data.path), "test_path": now(data.test_path)}
    return config.model_copy(update={"dataset": data.model_copy(update=paths)})
