"""Adding to a run: in one transaction in a local store, and by MLflow's public calls elsewhere."""

import itertools
import uuid
from collections.abc import Mapping
from dataclasses import replace

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric
from mlflow.exceptions import MlflowException

from pipeline.runs.stored_run import TESTED_ON, VALIDATED_ON, StoredRun
from pipeline.store import mlflow_internals
from pipeline.store.batch import Batch, NewModel
from pipeline.store.retries import insisting, once
from pipeline.store.store import Store

MODEL = "model"  # `runs:/ID/model` finds it by this name, so the run's own is a param
MAX_TEXTS, MAX_ENTRIES = 100, 1000  # MLflow's limits on params or tags, and on all, in a request


def in_bulk(store: Store, run: StoredRun, batch: Batch, files: Mapping[str, bytes] | None) -> None:
    """`files` are those of the run's model, if it has one."""
    model = None
    if files:
        model_id, root = f"m-{uuid.uuid4().hex}", run.artifact_uri.rpartition(f"/{run.id}/")[0]
        location = f"{root}/models/{model_id}/artifacts"
        model = NewModel(model_id, MODEL, location, {"run": run.name}, _scores(run, batch))
        _write_model(store, run, model_id, location, files)
    insisting(lambda: mlflow_internals.insert_all(store.client, run, batch, model))


def by_calls(store: Store, run: StoredRun, batch: Batch, files: Mapping[str, bytes] | None) -> None:
    if files:
        model_id, scores = _log_model(store, run, files), _scores(run, batch)
        tied = {id(m): Metric(m.key, m.value, m.timestamp, m.step, model_id) for m in scores}
        batch = replace(batch, metrics=[tied.get(id(m), m) for m in batch.metrics])
    _log_batch(store, run, batch)
    if batch.dataset:
        _log_dataset(store, run, Dataset(*batch.dataset))


def _scores(run: StoredRun, batch: Batch) -> list[Metric]:
    """The Models page ranks by these, and has no room to say that one is of the training rows."""
    tags = run.tags | {tag.key: tag.value for tag in batch.tags}
    parts = {"val/": VALIDATED_ON, "test/": TESTED_ON}
    return batch.scores(tuple(part for part, tag in parts.items() if tags.get(tag) != "training"))


def _write_model(
    store: Store, run: StoredRun, model_id: str, location: str, files: Mapping[str, bytes]
) -> None:
    ids = f"model_id: {model_id}\nrun_id: '{run.id}'\n".encode()
    store.write(location, {**files, "MLmodel": files["MLmodel"] + ids})


def _log_model(store: Store, run: StoredRun, files: Mapping[str, bytes]) -> str:
    client, experiment = store.client, run.experiment_id
    ours = f"source_run_id = '{run.id}'"
    model = once(
        lambda: client.create_logged_model(experiment, MODEL, run.id, params={"run": run.name}),
        lambda: client.search_logged_models([experiment], ours),
    )
    _write_model(store, run, model.model_id, model.artifact_location, files)
    insisting(lambda: client.finalize_logged_model(model.model_id, "READY"))

    def linked() -> list[object]:
        outputs = client.get_run(run.id).outputs
        return list(outputs.model_outputs) if outputs else []

    once(lambda: client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)]), linked)
    return str(model.model_id)


def _log_batch(store: Store, run: StoredRun, batch: Batch) -> None:
    backend = mlflow_internals.backend(store.client)
    params, tags, metrics = iter(batch.params), iter(batch.tags), iter(batch.metrics)

    def send_some() -> bool:
        texts = [list(itertools.islice(kind, MAX_TEXTS)) for kind in (params, tags)]
        numbers = list(itertools.islice(metrics, MAX_ENTRIES - sum(map(len, texts))))
        if not numbers and not any(texts):
            return False
        insisting(lambda: backend.log_batch(run.id, numbers, *texts))
        return True

    while send_some():
        pass


def _log_dataset(store: Store, run: StoredRun, dataset: Dataset) -> None:
    inputs = [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])]

    def send() -> None:
        once(lambda: store.client.log_inputs(run.id, inputs), list)  # twice does no harm

    try:
        send()
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":
            raise
        send()  # another run added the dataset at that moment
