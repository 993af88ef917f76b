"""The login that a worker on another machine needs, to be let into the store as its driver is."""

import configparser
import os
from pathlib import Path

FOR_WORKERS = ("MLFLOW_TRACKING_", "MLFLOW_HTTP_", "MLFLOW_S3_", "MLFLOW_WORKSPACE")
LOGIN = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")


def of_driver() -> dict[str, str]:
    """Returns MLflow's variables, without the store's URI. They hold secrets: never store them.

    A cloud's own keys are not among them, as those open far more than the store.
    """
    found = {name: value for name, value in os.environ.items() if name.startswith(FOR_WORKERS)}
    found.pop("MLFLOW_TRACKING_URI", None)
    file = configparser.ConfigParser()
    file.read(os.path.expanduser(Path("~", ".mlflow", "credentials")))  # noqa: PTH111
    login = {name: found.get(name) or file.get("mlflow", name, fallback="") for name in LOGIN}
    return found | login if all(login.values()) else found
