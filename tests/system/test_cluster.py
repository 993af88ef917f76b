"""An MLflow server on PostgreSQL, and Ray with two nodes. It needs root, and only loopback."""

import itertools
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import (
    ENDLESS,
    PERCEPTRON,
    ROOT,
    SAMPLE,
    all_runs,
    children,
    client,
    free_port,
    in_a_process,
    listens,
    started,
    wait_for,
    weights_by_job,
)

pytestmark = pytest.mark.system
SWEEP = ("-m", "dataset=synthetic,mnist_2v5", SAMPLE, "train=lesson,averaged", "seed=range(3)")
RAY = ("hydra/launcher=ray", "hydra.launcher.ray.init.address=auto")
PASSWORD = "pa55-w0rd"
UNHEARD = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Server:
    def __init__(self, database, files):
        self.database, self.files, self.port, self.stack = database, files, free_port(), ExitStack()
        self.uri = f"http://ada:{PASSWORD}@127.0.0.1:{self.port}"

    def start(self):
        words = ("--backend-store-uri", self.database, "--artifacts-destination", self.files)
        light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command = (sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", self.port)
        self.stack.enter_context(started(*command, *words, env=light, cwd=self.files, **UNHEARD))
        wait_for(lambda: listens(self.port))

    @contextmanager
    def outage(self):
        self.stack.close()
        try:
            yield
        finally:
            self.start()


@pytest.fixture(scope="module")
def postgres():
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin")), free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, "postgres")
        options = {"user": "postgres", "cwd": folder, **UNHEARD}
        subprocess.run(
            [programs / "initdb", "-A", "trust", "-E", "UTF8", "data"], check=True, **options
        )
        with started(
            programs / "postgres", "-D", "data", "-p", port, "-k", folder, **options
        ) as process:
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres"
            process.send_signal(signal.SIGINT)
            process.wait()


@pytest.fixture(scope="module")
def running_server(postgres, tmp_path_factory):
    server = Server(postgres, tmp_path_factory.mktemp("artifacts"))
    with server.stack:
        server.start()
        yield server


@pytest.fixture
def server(running_server, monkeypatch, request):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server.uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return running_server


@pytest.fixture
def ray(folder, monkeypatch):
    """Its nodes can't see the driver's folder, and are not told of the store."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    assert up == {"lo"}, "Ray listens on every interface: run this through .ci/run"
    port, hide = free_port(), 'mount -t tmpfs none "$0" && exec "$@"'
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    variables["RAY_USAGE_STATS_ENABLED"] = "0"
    node = (
        "unshare",
        "--mount",
        "sh",
        "-c",
        hide,
        folder,
        Path(sys.executable).with_name("ray"),
        "start",
        "--block",
    )
    node += ("--disable-usage-stats", "--num-cpus=1", "--object-store-memory=100000000")
    options = {"env": variables, "cwd": "/", "stderr": subprocess.STDOUT}
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        head = ("--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={scratch}")
        for words in (head, (f"--address=127.0.0.1:{port}",)):
            process = stack.enter_context(
                started(*node, *words, **options | {"env": variables | {"PYTHONUNBUFFERED": "1"}})
            )
            said = list(itertools.takewhile(lambda line: "--block" not in line, process.stdout))
            assert any("Ray runtime started" in line for line in said), "".join(said)
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
        yield


def running(server):
    return all_runs("attributes.status = 'RUNNING'", server.uri)


def test_ray_and_submitit_give_the_weights_of_the_basic_launcher(server, ray, folder):
    basic = weights_by_job(in_a_process(*SWEEP).id, server.uri)
    for launcher in (RAY, ["hydra/launcher=submitit_local"]):
        said = in_a_process(*SWEEP, *launcher)
        jobs = children(said.id, server.uri)
        assert weights_by_job(said.id, server.uri) == basic and len(jobs) == 12 and said.err == ""
        assert len({job.data.tags["perceptron.process"] for job in jobs}) > 1
        assert "pca.png" in [
            file.path for file in client(server.uri).list_artifacts(jobs[0].info.run_id)
        ]
    assert len(all_runs("tags.`perceptron.kind` = 'sweep'", server.uri)) == 3
    assert not list(folder.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_sweep_on_ray_can_be_stopped(number, server, ray):
    with started(*PERCEPTRON, "-m", "seed=range(5)", ENDLESS, *RAY) as process:
        wait_for(lambda: len(running(server)) == 3)
        workers = [int(run.data.tags["perceptron.process"].split()[-3]) for run in running(server)]
        process.send_signal(number)
        assert "perceptron resume" in process.communicate(timeout=60)[1]
    assert not running(server)
    wait_for(lambda: not any(map(psutil.pid_exists, workers)), 60)


def test_ray_is_refused_with_a_local_store(command):
    assert "mlflow server" in command("-m", "seed=0,1", *RAY, status=2).err


def test_every_subcommand_works_and_the_password_shows_nowhere(server, command):
    fruit = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", "report.replay=true")
    said = [command(*fruit), command("-m", "train.learning_rate=1,1e308", status=1)]
    said += [command("resume", "last", status=1), command("ui", "--no-browser"), command("compare")]
    said += [
        command("predict", "last", ROOT / "examples/fruit.csv"),
        command("rerun", said[0].id[:9]),
    ]
    assert "identical" in said[-1].out and "viewStateShareKey" in said[3].out
    assert len(json.loads(command("runs", "--format", "json").out)) == 3
    dump = subprocess.check_output(["pg_dump", server.database.replace("+psycopg", "")])
    stored = [dump, *(file.read_bytes() for file in server.files.rglob("*") if file.is_file())]
    assert said[0].id.encode() in dump and len(stored) > 20
    assert not any(PASSWORD.encode() in content for content in (*stored, str(said).encode()))


def test_a_short_outage_is_ridden_out(server):
    with started(*PERCEPTRON, "dataset=xor", "train.iterations=3e7") as process:
        [run] = wait_for(lambda: running(server))
        with server.outage():
            time.sleep(6)
            assert process.poll() is None, process.communicate()
        assert process.wait(120) == 0
    assert client(server.uri).get_run(run.info.run_id).info.status == "FINISHED"


@pytest.mark.parametrize("sweep", [(), ("-m", "seed=range(50)")], ids=["run", "sweep"])
def test_after_a_long_outage_the_weights_are_saved_here(sweep, server, command):
    with started(*PERCEPTRON, "dataset=xor", "train.iterations=1e8", *sweep) as process:
        wait_for(lambda: any(run.inputs.dataset_inputs for run in running(server)))
        with server.outage():
            _, error = process.communicate(timeout=150)
    [saved] = Path().glob("unsaved-*/weights.npz")
    assert process.returncode == 1 and str(saved) in error and "does not answer" in error
    assert PASSWORD not in error and ("perceptron resume" in error) == bool(sweep)
    assert [run["status"] for run in json.loads(command("runs", "--format", "json").out)] == [
        "KILLED"
    ]
    for run in running(server):
        client(server.uri).set_terminated(run.info.run_id, "KILLED")
