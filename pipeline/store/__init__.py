"""Everything that knows MLflow. Importing this package imports it, with telemetry off."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.runtime import environ

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",  # FINISHED must mean stored
}
PATIENCE = {  # a request is tried again for about 30 seconds
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


_lock = threading.RLock()
_levels: list[int] = []  # as each user of `settings` found logging. The first is the program's own


@contextmanager
def settings() -> Iterator[None]:
    """MLflow as we need it, for as long as any thread uses it. Its logs are off: we tell errors."""
    with _lock:
        _levels.append(logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
    try:
        with environ.changed(QUIET, defaults=PATIENCE):
            yield
    finally:
        with _lock:
            logging.disable(_levels.pop())


with settings():
    import mlflow  # noqa: F401
