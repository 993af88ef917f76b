"""What a worker on another machine must be told, to be let into the store as its driver is."""

import os

from pipeline.store import mlflow_internals

FOR_WORKERS = ("MLFLOW_TRACKING_", "MLFLOW_HTTP_", "MLFLOW_S3_", "MLFLOW_WORKSPACE")


def of_driver() -> dict[str, str]:
    """MLflow's variables, without the store's URI. They hold secrets: never write them to a file.

    A cloud's own keys are not among them, as they open far more than the store.
    """
    found = {name: value for name, value in os.environ.items() if name.startswith(FOR_WORKERS)}
    found.pop("MLFLOW_TRACKING_URI", None)
    login = mlflow_internals.read_mlflow_creds()  # it may come from ~/.mlflow/credentials
    if login.username and login.password:
        found["MLFLOW_TRACKING_USERNAME"] = login.username
        found["MLFLOW_TRACKING_PASSWORD"] = login.password
    return found
