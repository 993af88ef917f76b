"""Where runs are kept: an MLflow store in a folder, in a database or behind a server.

`store.open_store` gives a `Store`, `lookup` finds runs in it and `lifecycle` writes them. A run's
params, tags and metrics come from one of two backends (see `backend`), and its files from
`artifacts`. Only the modules named `mlflow_*` import MLflow. That takes a second, so they are
imported only where they are needed.
"""

import logging
import threading
import warnings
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
RETRY_DEFAULTS = {  # a request is tried again for about 30 seconds
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}

# MLflow imports tqdm, which in a notebook asks for ipywidgets, though none of its bars is shown.
warnings.filterwarnings("ignore", "IProgress not found")

_lock = threading.RLock()
_levels: list[int] = []  # the logging level that each open `settings` block will restore


@contextmanager
def settings() -> Iterator[None]:
    """Turns off MLflow's telemetry and all logging, for as long as any thread is in the block."""
    with _lock:
        _levels.append(logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
    try:
        with environ.changed(QUIET, defaults=RETRY_DEFAULTS):
            yield
    finally:
        with _lock:
            logging.disable(_levels.pop())
