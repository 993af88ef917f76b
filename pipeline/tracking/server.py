"""A light MLflow UI on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from pipeline.runtime import interrupts
from pipeline.runtime.errors import BadInput, Failure, redact
from pipeline.tracking import QUIET, sqlite
from pipeline.tracking.store import Store

HOST = "127.0.0.1"
START_SECONDS = 120
LIGHT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # it would start nine more processes
    "MLFLOW_MODEL_CATALOG_URI": "",  # it would fetch a catalogue from the internet
}


def check_port(port: int) -> None:
    if not 0 < port < 2**16:
        raise BadInput("--port is a number from 1 to 65535.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise BadInput(f"Can't use port {port}: {reason}. Choose another with --port.") from None


@contextmanager
def running(store: Store, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """The URI may hold a password, so it is not on the command line."""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", HOST, "--port", str(port), "--no-serve-artifacts"]
    root = sqlite.artifact_root(store.database or store.folder / "mlflow.db")
    command += ["--default-artifact-root", root.as_uri()]
    variables = {**os.environ, **QUIET, **LIGHT, "MLFLOW_BACKEND_STORE_URI": store.uri}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        family = [psutil.Process(process.pid)]
        try:
            if not _comes_up(process, port):
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise Failure(f"The UI did not start. {redact(last_words)}")
            family += family[0].children(recursive=True)  # they would outlive their parent
            yield process
        finally:
            with interrupts.deferred():
                with suppress(psutil.Error):
                    family += family[0].children(recursive=True)
                for member in family:
                    with suppress(psutil.Error):
                        member.kill()
                process.wait()
                psutil.wait_procs(family, timeout=1)


def _comes_up(process: "subprocess.Popen[bytes]", port: int) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return True
        time.sleep(0.1)
    return False
