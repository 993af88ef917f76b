"""All of one run as plain values: out of a store, and into another."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pipeline.model import Model
from pipeline.runs import mlflow_model
from pipeline.runs.contents import Contents, Origin
from pipeline.runs.stored_run import IMPORTED, PLUGIN, PROCESS, TESTED_ON, StoredRun, this_process
from pipeline.runtime import plugins, progress
from pipeline.store import artifacts, lifecycle, lookup
from pipeline.store.loading import WEIGHTS
from pipeline.store.retries import insisting, once
from pipeline.store.store import Store

IMPORTING = "perceptron.importing"  # it stands on a run until all of that has arrived
COMMIT = "mlflow.source.git.commit"


class Whole(NamedTuple):
    record: StoredRun  # with the params and the tags
    contents: Contents  # all else

    def with_tags(self, tags: Mapping[str, str]) -> "Whole":
        return Whole(replace(self.record, tags=dict(tags)), self.contents)

    def with_files(self, found: Mapping[str, bytes]) -> "Whole":
        return Whole(self.record, replace(self.contents, files=dict(found)))


def read(store: Store, run: StoredRun) -> Whole:
    def files_in(location: str) -> dict[str, bytes]:
        there = replace(run, artifact_uri=location)
        return {name: store.read(there, name) for name in artifacts.names(store.uri, location)}

    place = lookup.model_place(store, run)
    contents = Contents(
        points=store.curves(run.id),
        files=files_in(run.artifact_uri),
        dataset=_dataset(store, run),
        model=files_in(place) if place else None,
    )
    return Whole(run, contents)


def _dataset(store: Store, run: StoredRun) -> Origin | None:
    inputs = insisting(lambda: store.client.get_run(run.id)).inputs
    for data in (one.dataset for one in (inputs.dataset_inputs if inputs else ())):
        return Origin(data.name, data.digest, data.source_type, data.source)
    return None


def begin(store: Store, experiment_id: str, old: StoredRun) -> StoredRun:
    """An empty run that stands for `old`, whose id it keeps in a tag."""
    tags = old.tags | {IMPORTED: old.id, IMPORTING: "true", PROCESS: this_process()}
    return lifecycle.create(store, experiment_id, old.name, tags, None, old.started)


def finish(store: Store, run: StoredRun, whole: Whole) -> None:
    """Its status is written once all else is stored."""
    old, contents = whole
    if old.tested_on_training:  # so the Models page does not rank it, though it may lack the tag
        run = replace(run, tags=run.tags | {TESTED_ON: "training"})
    if run.metrics:  # from an import that was broken off. MLflow would store them twice
        there = {(step, name) for step, values in store.curves(run.id) for name in values}
        points = ((step, name, values[name]) for step, values in contents.points for name in values)
        rest = [(step, {name: value}) for step, name, value in points if (step, name) not in there]
        contents = replace(contents, points=rest)
    model = _rebuilt(old, contents.model) if contents.model else None
    lifecycle.fill(store, run, replace(contents, params=old.params, tags=old.tags, model=model))
    lifecycle.close(store, run, old.stored_status, ended=old.ended)
    not_its_own = [COMMIT] if COMMIT in run.tags and COMMIT not in old.tags else []
    _untag(store, run, [*not_its_own, IMPORTING])


def _rebuilt(run: StoredRun, model: Mapping[str, bytes]) -> dict[str, bytes] | None:
    """MLflow runs the code in a model that it loads. So we take the weights, and add our own."""
    weights, plugin = model.get(WEIGHTS, b""), plugins.current() if PLUGIN in run.tags else None
    if PLUGIN in run.tags and not (plugin and plugin.sha256 == run.tags[PLUGIN]):
        progress.tell(
            f"Run {run.id[:8]} comes without its MLflow model, which would run its plugin. A "
            "first import keeps the model if you give that file with --plugin."
        )
        return None
    try:
        return mlflow_model.files(Model.from_bytes(weights), weights, plugin)
    except ValueError:
        progress.tell(f"Run {run.id[:8]} comes without its MLflow model, which is damaged.")
        return None


def _untag(store: Store, run: StoredRun, keys: Iterable[str]) -> None:
    def is_gone(key: str) -> list[None]:
        return [] if key in store.get(run.id).tags else [None]

    for key in keys:
        once(partial(store.client.delete_tag, run.id, key), partial(is_gone, key))


def abandon(store: Store, run: StoredRun) -> None:
    """After an import broke off, unless that was just after all of this run had arrived."""
    with lifecycle.last_try():
        if IMPORTING in store.get(run.id).tags:
            lifecycle.close(store, run, "KILLED")


def discard(store: Store, run: StoredRun) -> None:
    """As the UI deletes a run."""
    insisting(lambda: store.client.delete_run(run.id))
