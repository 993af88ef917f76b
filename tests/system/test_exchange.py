"""Exported files and an MLflow server, and a real Ctrl-C."""

import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.exchange import FRUIT, edited, facts, imported, members, rows
from tests.support import (
    PERCEPTRON,
    QUICK,
    ROOT,
    all_runs,
    children,
    free_port,
    listens,
    started,
    wait_for,
)

pytestmark = pytest.mark.system


@pytest.fixture
def uri(tmp_path, empty_store):
    (home := tmp_path / "server").mkdir()
    database, port = shutil.copy(empty_store, home), free_port()
    words = ("--backend-store-uri", f"sqlite:///{database}", "--artifacts-destination", home)
    command = (sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", port, *words)
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        (home / "log").open("w", encoding="utf-8") as log,
        started(*command, env=light, cwd=home, stdout=log, stderr=log),
    ):
        wait_for(lambda: listens(port))
        yield f"http://ada:pa55-w0rd@127.0.0.1:{port}"


def test_a_sweep_goes_to_a_server_and_back(perceptron, uri, tmp_path, monkeypatch):
    fruit = Path(shutil.copy(ROOT / "examples/fruit.csv", "."))
    sweep = perceptron("-m", *FRUIT, "seed=0,1", "report.plots=false").id
    perceptron("export", sweep, "s.zip", "--with-data")
    before = {run.info.run_id: facts(run.info.run_id, tmp_path) for run in all_runs()}
    fruit.unlink()

    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        new = perceptron("import", "s.zip").id
        assert "nothing was added" in perceptron("import", "s.zip").out
        there = {old: facts(run.info.run_id, tmp_path, uri) for old, run in imported(uri).items()}
        assert there == before and len(children(new, uri)) == 2
        assert "identical" in perceptron("rerun", new).out
        perceptron("export", "last", "rerun.zip", "--with-data")
        perceptron("export", new, "back.zip", "--with-data")

    everything = b"".join(members("rerun.zip").values())
    assert b"pa55-w0rd" not in everything and b"127.0.0.1" not in everything
    assert members("back.zip").keys() == members("s.zip").keys()
    assert "nothing was added" in perceptron("import", "back.zip").out
    assert len(rows(perceptron, "back.zip", "rerun.zip")) == 5  # four jobs, and the rerun's claim


def test_a_config_that_would_train_for_years_is_stopped(perceptron):
    perceptron("export", perceptron(*QUICK).id, "a.zip")
    years = b"iterations: 1000000000000000"
    edited(
        "a.zip", "years.zip", "config.yaml", lambda text: text.replace(b"iterations: 100", years)
    )
    with started(*PERCEPTRON, "verify", "a.zip", "years.zip") as process:
        running = psutil.Process(process.pid)
        wait_for(lambda: any("years.zip" in file.path for file in running.open_files()))
        began = running.cpu_times().user
        wait_for(lambda: running.cpu_times().user > began + 1)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=30)
    assert process.returncode == 130 and "identical" in out and "years.zip was not checked" in err
