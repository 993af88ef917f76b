"""What many tests need. The store is read with MLflow and SQLite, never with our own code."""

import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil
import pytest

from pipeline import stages
from pipeline.hydra_app import compose
from pipeline.runtime.memo import Memo

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
PERCEPTRON = [sys.executable, "-m", "pipeline"]
QUICK = ("report.plots=false", "report.model=false")
SAMPLE = "dataset.source=sample"
ENDLESS = "train.iterations=1e12"
HOME = "USERPROFILE" if os.name == "nt" else "HOME"  # the variable that names the home folder

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the full MNIST and the public tables are not in ../shared/data"
)


POSIX = pytest.mark.skipif(os.name != "posix", reason="Windows lacks what this test uses")


class Said(NamedTuple):
    out: str
    err: str

    @property
    def id(self):
        return re.search(r"^(?:Run|Sweep) +([0-9a-f]{32})", self.out, re.MULTILINE)[1]


def config(*words):
    return compose.Composer(compose.parse_flags([str(word) for word in words])).request().configs[0]


def result(*words):
    return stages.run(config("report.plots=false", *words), Memo())


def load(path, *words):
    return stages.load(config("dataset=file", f"dataset.path={path}", *words), Memo())


def client(uri=None):
    from mlflow import MlflowClient

    from pipeline.store.sqlite import uri_of

    # A pool would keep the database open, and Windows can't move or delete an open file.
    with mock.patch.dict(os.environ, MLFLOW_SQLALCHEMYSTORE_POOLCLASS="NullPool"):
        return MlflowClient(uri or uri_of(Path("mlflow.db").absolute()))


def all_runs(query="", uri=None):
    experiments = [e.experiment_id for e in client(uri).search_experiments()]
    return client(uri).search_runs(experiments, query, max_results=5000)


def children(sweep_id, uri=None):
    return all_runs(f"tags.mlflow.parentRunId = '{sweep_id}'", uri)


def weights_by_job(sweep_id, uri=None):
    """Also checks that no job finished twice."""
    finished = [run for run in children(sweep_id, uri) if run.info.status == "FINISHED"]
    found = {int(r.data.tags["perceptron.job"]): r.data.tags["weights_sha256"] for r in finished}
    assert len(found) == len(finished)
    return found


def artifacts(run_id):
    return Path("mlruns", run_id, "artifacts")


def sql(query, *values):
    with closing(sqlite3.connect("mlflow.db", timeout=20)) as connection, connection:
        return connection.execute(query, values).fetchall()


def count(status):
    if Path("mlflow.db").exists():
        with suppress(sqlite3.OperationalError):
            return sql("SELECT count(*) FROM runs WHERE status = ?", status)[0][0]
    return 0


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.is_running() and process.status() != "zombie")
    return found


@contextmanager
def started(*words, **options):
    """A process in a group of its own, as a terminal would start it. None is left behind."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | options
    with subprocess.Popen(list(map(str, words)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                parent = psutil.Process(process.pid)
                for member in [*parent.children(recursive=True), parent]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def in_a_process(*words, status=0, **options):
    with started(*PERCEPTRON, *words, **options) as process:
        said = Said(*process.communicate(timeout=900))
    assert process.returncode == status, said
    assert "Traceback" not in said.err, said.err
    return said


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
