"""The variables that we read and set, and the machine that we are on."""

import logging
import os
import platform
import plistlib
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pipeline
from pipeline import store
from pipeline.runtime import environ, processes
from pipeline.store import uris
from tests.support import HOME, POSIX, QUICK, client, count


def test_blocks_may_end_in_any_order():
    before = dict(os.environ), logging.root.manager.disable
    first, second = store.settings(), store.settings()
    first.__enter__()
    second.__enter__()
    with environ.changed({"MLFLOW_HTTP_REQUEST_TIMEOUT": "1"}):
        first.__exit__(None, None, None)
        assert os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "1"
    assert os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "30"
    assert logging.root.manager.disable == logging.CRITICAL
    second.__exit__(None, None, None)
    assert (dict(os.environ), logging.root.manager.disable) == before


@pytest.mark.system
def test_two_threads_run_at_once_in_an_empty_folder_and_change_nothing():
    def state():
        root = logging.root
        return dict(os.environ), root.manager.disable, root.level, list(root.handlers)

    alone = pipeline.run(*QUICK, "tracking.uri=sqlite:///alone/mlflow.db").model.sha256
    before = state()
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(lambda _: pipeline.run(*QUICK), range(2)))
    assert [run.model.sha256 for run in both] == [alone] * 2 and count("FINISHED") == 2
    assert state() == before


def test_the_experiment_can_be_named_by_its_id(perceptron, monkeypatch):
    theirs = client().create_experiment("course")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", theirs)
    run, other = perceptron(*QUICK).id, perceptron(*QUICK, "tracking.experiment=other").id
    assert client().get_run(run).info.experiment_id == theirs
    listed = perceptron("runs").out
    assert run[:8] in listed and other[:8] not in listed
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "other")
    assert "Unset one" in perceptron(status=2).err
    for wrong in ("99", "course"):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", wrong)
        assert "no such experiment" in perceptron(status=2).err


def test_workers_get_the_login_and_no_other_secret(monkeypatch, tmp_path):
    monkeypatch.setenv(HOME, str(tmp_path))
    (tmp_path / ".mlflow").mkdir()
    login = "[mlflow]\nmlflow_tracking_username = ada\nmlflow_tracking_password = pw\n"
    (tmp_path / ".mlflow/credentials").write_text(login, "utf-8")
    for name in ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_URI", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    assert uris.variables_for_workers() == {
        "MLFLOW_TRACKING_USERNAME": "ada",
        "MLFLOW_TRACKING_PASSWORD": "pw",
        "MLFLOW_TRACKING_TOKEN": "dummy",
    }


@POSIX
@pytest.mark.parametrize(("hardware", "dead"), [("this Mac", True), ("its namesake", False)])
def test_a_mac_knows_its_dead_runs_under_another_name(hardware, dead, monkeypatch, folder):
    def become(name, hardware):
        said = plistlib.dumps([{"IOPlatformUUID": hardware}])
        (folder / "ioreg").write_text(f"#!{sys.executable}\nprint({said.decode()!r})", "utf-8")
        (folder / "ioreg").chmod(0o755)
        monkeypatch.setattr(socket, "gethostname", lambda: name)

    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setenv("PATH", str(folder))
    become("MacBook.local", "this Mac")
    living = processes.this_process()
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        gone = living.replace(f" {os.getpid()} ", f" {ended.pid} ")
    become("dhcp-17.campus" if dead else "MacBook.local", hardware)
    assert (processes.has_died(living), processes.has_died(gone)) == (False, dead)
