"""Starts and stops an MLflow UI that only this machine can reach."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

import psutil

from pipeline.runtime import interrupts
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.secrets import redact
from pipeline.store import QUIET, moves, settings, sqlite
from pipeline.store.store import Store

HOST = "127.0.0.1"
USUAL_PORT = 5000
START_SECONDS = 120
FIRST_QUERY = '{"query": "{ __typename }"}'
LIGHT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # it would start nine more processes
    "MLFLOW_MODEL_CATALOG_URI": "",  # it would fetch a catalogue from the internet
}


def free_port(asked: int | None) -> int:
    """Returns the port that was asked for. If none was, returns the usual one or any free one."""
    if asked is None:
        if not _why_unusable(USUAL_PORT):
            return USUAL_PORT
        with socket.create_server((HOST, 0)) as probe:
            return int(probe.getsockname()[1])
    if not 0 < asked < 2**16:
        raise BadInput("--port is a number from 1 to 65535.")
    if reason := _why_unusable(asked):
        raise BadInput(f"Can't use port {asked}: {reason}. Choose another with --port.")
    return asked


def _why_unusable(port: int) -> str | None:
    # macOS and Windows let us bind beside a program that listens on every address, as AirPlay does.
    with suppress(OSError), socket.create_connection((HOST, port), timeout=0.2):
        return "it is already in use"
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        return str(error.strerror)  # the system's own words: `os.strerror` lacks Winsock's
    return None


@contextmanager
def running(store: Store, port: int) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts the UI's server, yields its process, and kills it with its children at the end."""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--workers", "1"]
    database = store.database or store.folder / "mlflow.db"
    command += ["--host", HOST, "--port", str(port)]
    command += ["--default-artifact-root", moves.location_of(sqlite.artifact_root(database))]
    if (served := sqlite.served_root(database)).is_dir():
        command += ["--artifacts-destination", moves.location_of(served)]
    else:
        command += ["--no-serve-artifacts"]
    if store.database:
        with settings():
            sqlite.prepare(store.database, for_mlflow=True)
    # The URI may hold a password, so it must not be on the command line.
    variables = {**os.environ, **QUIET, **LIGHT, "MLFLOW_BACKEND_STORE_URI": store.uri}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        processes = [psutil.Process(process.pid)]
        try:
            if not _wait_until_ready(process, port):
                log.seek(0)
                last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise Failure(f"The UI did not start. {redact(last_line)}")
            processes += processes[0].children(recursive=True)  # they would outlive their parent
            yield process
        finally:
            with interrupts.deferred():
                with suppress(psutil.Error):
                    processes += processes[0].children(recursive=True)
                for one in processes:
                    with suppress(psutil.Error):
                        one.kill()
                process.wait()
                psutil.wait_procs(processes, timeout=1)


def _wait_until_ready(process: "subprocess.Popen[bytes]", port: int) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if _is_mlflow(port):
            _send_first_query(port)
            return process.poll() is None
        time.sleep(0.1)
    return False


def _send_first_query(port: int) -> None:
    """Makes the server define its database tables before a browser sends many requests at once.

    MLflow defines some of them during its first GraphQL query. Another request at that moment can
    find them half defined, and every page then fails until the server is restarted.
    """
    connection = HTTPConnection(HOST, port, timeout=START_SECONDS)
    with closing(connection), suppress(OSError, HTTPException):
        connection.request("POST", "/graphql", FIRST_QUERY, {"Content-Type": "application/json"})
        connection.getresponse().read()


def _is_mlflow(port: int) -> bool:
    """Asks the port directly, whatever proxy the environment names."""
    try:
        with closing(HTTPConnection(HOST, port, timeout=2)) as connection:
            connection.request("GET", "/health")
            reply = connection.getresponse()
            return reply.status == HTTPStatus.OK and reply.read(3) == b"OK"
    except (OSError, HTTPException):
        return False
