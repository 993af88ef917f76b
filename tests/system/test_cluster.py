"""Sweeps through a server, Ray and Slurm, and a server that goes away."""

import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import requests

from tests.support import (
    ENDLESS,
    PERCEPTRON,
    QUICK,
    ROOT,
    SAMPLE,
    all_runs,
    children,
    client,
    in_a_process,
    started,
    wait_for,
    weights_by_job,
)

pytestmark = pytest.mark.system
SWEEP = ("-m", "dataset=synthetic,mnist_2v5", SAMPLE, "train=lesson,averaged", "seed=range(3)")
RAY = ("hydra/launcher=ray", "hydra.launcher.ray.init.address=auto")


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


def test_slurm_gives_the_same_weights_and_can_be_stopped(server, slurm, folder):
    said = in_a_process("-m", "seed=range(3)", "hydra/launcher=submitit_slurm")
    assert "identical" in in_a_process("rerun", said.id).out and not list(folder.iterdir())
    with started(
        *PERCEPTRON, "-m", "seed=range(3)", ENDLESS, "hydra/launcher=submitit_slurm"
    ) as process:
        wait_for(lambda: len(running(server)) >= 2)
        process.send_signal(signal.SIGINT)
        assert "perceptron resume" in process.communicate(timeout=60)[1]
    wait_for(lambda: not subprocess.check_output(["squeue", "-h"]) and not running(server))
    files = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    assert files and not any(server.password.encode() in content for content in files)


@pytest.fixture
def gate(server):
    """The address of a proxy for the server, and the token that it asks for."""
    token = secrets.token_hex()

    class Gate(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = 401, b""
            if self.headers.get("Authorization") == f"Bearer {token}":
                kind = {"Content-Type": self.headers.get("Content-Type")}
                reply = requests.request(
                    self.command, server.uri + self.path, data=body, headers=kind
                )
                status, content = reply.status_code, reply.content
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", token
        proxy.shutdown()


@pytest.mark.parametrize("cluster", ["ray", "slurm"])
def test_workers_get_the_token_and_hydras_settings(cluster, gate, request, tmp_path):
    request.getfixturevalue(cluster)
    launcher = RAY if cluster == "ray" else ["hydra/launcher=submitit_slurm"]
    (uri, token), out = gate, tmp_path / "out"  # Ray's nodes can't see the driver's own folder
    words = ("-m", "seed=0,1", f"hydra.sweep.dir='{out}'", "hydra/job_logging=default", *QUICK)
    variables = os.environ | {"MLFLOW_TRACKING_URI": uri, "MLFLOW_TRACKING_TOKEN": token}
    assert "2 of 2 jobs finished" in in_a_process(*words, *launcher, env=variables).out
    assert (out / "1/weights.npz").exists() and "seed=1" in (out / "1/perceptron.log").read_text(
        "utf-8"
    )
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert any(file.suffix == ".pkl" for file in files) == (cluster == "slurm")
    assert not any(token.encode() in file.read_bytes() for file in files)


def test_a_sweep_from_python_lets_go_of_ray(server, ray):
    code = f"""
import signal, sys, pipeline, ray
state = lambda: (ray.is_initialized(), signal.getsignal(signal.SIGTERM), sys.excepthook)
before = state()
assert list(pipeline.sweep("seed=0,1", *{RAY + QUICK}).jobs["status"]) == ["FINISHED"] * 2
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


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
    assert not any(server.password.encode() in content for content in (*stored, str(said).encode()))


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
    assert server.password not in error and ("perceptron resume" in error) == bool(sweep)
    assert [run["status"] for run in json.loads(command("runs", "--format", "json").out)] == [
        "KILLED"
    ]
    for run in running(server):
        client(server.uri).set_terminated(run.info.run_id, "KILLED")
