"""A plain `mlflow server` in a store's folder, and clients that can't see that folder."""

import json
import os
import secrets
import subprocess
import sys
import zipfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests

from tests.support import (
    ENDLESS,
    PERCEPTRON,
    QUICK,
    Said,
    all_runs,
    children,
    client,
    count,
    free_port,
    in_a_process,
    listens,
    started,
    wait_for,
    weights_by_job,
)

pytestmark = pytest.mark.system
XOR = ("dataset=xor", "report.plots=false")
RAY = ("hydra/launcher=ray", "hydra.launcher.ray.init.address=auto")


@contextmanager
def serving(*words, **variables):
    """Yields the address of `mlflow server`, started in this folder."""
    port, unheard = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = (sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", port, *words)
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | variables
    with started(*command, env=variables, **unheard) as process:
        wait_for(lambda: listens(port) or process.poll() is not None, 300)
        assert process.poll() is None
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def elsewhere(folder, tmp_path):
    """Runs a command as on another machine, where the store's path is an empty disk."""
    (tmp_path / "client").mkdir()
    hidden = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', folder)

    def run(uri, *words, status=0):
        words = (*hidden, *PERCEPTRON, *words, f"tracking.uri={uri}")
        with started(*words, cwd=tmp_path / "client") as process:
            said = Said(*process.communicate(timeout=300))
        assert process.returncode == status, said
        assert "Traceback" not in said.err
        return said

    return run


def test_old_and_new_runs_work_through_the_server_and_then_in_the_folder(
    perceptron, elsewhere, tmp_path
):
    old, old_sweep = perceptron(*XOR).id, perceptron("-m", "seed=0", *XOR).id
    with serving() as uri:
        new = elsewhere(uri, "-m", "seed=0,1", *XOR)
        assert "perceptron-lab (served)" in new.err
        job = children(new.id, uri)[0].info.run_id
        assert "weights.npz" in [file.path for file in client(uri).list_artifacts(job)]
        rerun = elsewhere(uri, "rerun", old)
        assert "identical" in rerun.out
        elsewhere(uri, "export", old, "old.zip")
        assert any("MLmodel" in n for n in zipfile.ZipFile(tmp_path / "client/old.zip").namelist())
        before = len(all_runs())
        refusal = elsewhere(uri, "resume", old_sweep, "seed=1", status=1).err
        assert "on its own disk" in refusal
        assert len(all_runs()) == before
        assert client().get_run(old_sweep).info.status == "FINISHED"
        assert "2 of 2" in perceptron("resume", old_sweep, "seed=1", f"tracking.uri={uri}").out

    listed = perceptron("runs", "--format", "json", "tracking.experiment=perceptron-lab").out
    assert {run["id"] for run in json.loads(listed)} == {old, old_sweep, new.id, rerun.id}
    assert "3 of 3" in perceptron("resume", new.id, "seed=2").out
    assert "identical" in perceptron("rerun", rerun.id).out
    verified = json.loads(perceptron("verify", ".", "--format", "json").out)
    assert {row["verdict"] for row in verified} == {"identical"}
    port = free_port()
    with started(*PERCEPTRON, "ui", "--no-browser", "--port", port):
        wait_for(lambda: listens(port), 300)
        asked = {"run_id": job, "path": "config.yaml"}
        assert requests.get(f"http://127.0.0.1:{port}/get-artifact", asked, timeout=60).ok


def test_a_server_that_takes_no_files_fails_a_run_before_it_trains(perceptron, elsewhere, tmp_path):
    old = perceptron(*XOR).id
    theirs = f"tracking.uri=sqlite:///{tmp_path}/theirs/mlflow.db"
    perceptron("export", perceptron(*XOR, theirs).id, tmp_path / "run.zip", theirs)
    with serving("--no-serve-artifacts") as uri:
        for words in ([ENDLESS], ["-m", "seed=0,1", ENDLESS], ["rerun", old]):
            assert "on its own disk" in elsewhere(uri, *words, status=1).err
        assert "on its own disk" in elsewhere(uri, "import", tmp_path / "run.zip", status=1).err
        assert (count("FINISHED"), count("RUNNING")) == (1, 0)
        run = perceptron(*XOR, f"tracking.uri={uri}").id  # this machine shares the disk
        assert "weights.npz" in [file.path for file in client().list_artifacts(run)]
    assert not list(Path().rglob("*.draft"))


def test_workers_that_cannot_see_the_folder(perceptron, ray, folder):
    perceptron(*XOR)
    client().create_experiment("disk", (folder / "disk").as_uri())
    with serving() as uri:
        words = ("-m", "seed=0,1", *XOR, *RAY, f"tracking.uri={uri}")
        sweep = in_a_process(*words).id
        failed = in_a_process(*words, ENDLESS, "tracking.experiment=disk", status=1)
    assert "on its own disk" in failed.out + failed.err
    assert "identical" in perceptron("rerun", sweep).out


def test_no_growth_is_lost_when_commands_grow_a_sweep_at_once(perceptron):
    with serving() as uri, ExitStack() as stack:
        store, seeds = f"tracking.uri={uri}", (1, 2, 3)
        sweep = perceptron("-m", "dataset=xor", "seed=0", *QUICK, store).id
        racing = [
            stack.enter_context(started(*PERCEPTRON, "resume", sweep, f"seed={seed}", store))
            for seed in seeds
        ]
        errors = [process.communicate(timeout=300)[1] for process in racing]
        grown = {str(seed) for seed, p in zip(seeds, racing, strict=True) if p.returncode == 0}
        assert grown
        assert {job.data.params["seed"] for job in children(sweep)} == {"0", *grown}
        assert len(weights_by_job(sweep)) == 1 + len(grown)
        refused = [e for e in errors if "changed nothing" in e or "still running" in e]
        assert len(refused) == len(seeds) - len(grown)


def test_a_second_user_who_may_only_read_is_told_the_way_out(perceptron, monkeypatch):
    password = secrets.token_hex()
    keys = {"MLFLOW_FLASK_SERVER_SECRET_KEY": password, "MLFLOW_AUTH_ADMIN_PASSWORD": password}
    with serving("--app-name", "basic-auth", **keys) as uri:
        user = {"username": "bob", "password": password}
        create = f"{uri}/api/2.0/mlflow/users/create"
        requests.post(create, json=user, auth=("admin", password), timeout=60).raise_for_status()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        perceptron(*XOR)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "bob")
        error = perceptron(ENDLESS, status=1).err
        assert "tracking.experiment=NAME" in error
        assert "PASSWORD" not in error
        perceptron(*XOR, "tracking.experiment=bob")
