"""Storing a run's MLflow model."""

from collections.abc import Mapping

from mlflow.entities import LoggedModelOutput

from pipeline.tracking.records import Record
from pipeline.tracking.store import Store
from pipeline.tracking.trouble import insisting


def log(store: Store, run: Record, files: Mapping[str, bytes]) -> None:
    logged = insisting(store.client.create_logged_model, run.experiment_id, "model", run.id)
    ids = f"model_id: {logged.model_id}\nrun_id: '{run.id}'\n".encode()
    store.write(logged.artifact_location, {**files, "MLmodel": files["MLmodel"] + ids})
    store.client.finalize_logged_model(logged.model_id, "READY")
    insisting(store.client.log_outputs, run.id, [LoggedModelOutput(logged.model_id, 0)])
