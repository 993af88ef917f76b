"""Stores that are not as we left them."""

import csv
import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from tests.support import POSIX, QUICK, ROOT, all_runs, client, count, free_port, sql


@pytest.mark.parametrize("name", [pytest.param("a b?c=d", marks=POSIX), "100%20 实验 #1"])
@pytest.mark.system
def test_the_store_is_in_the_folder_whatever_its_name(name, command, folder, monkeypatch):
    (folder / name).mkdir()
    monkeypatch.chdir(name)
    run = command().id
    assert [file.name for file in folder.iterdir()] == [name]
    assert sorted(file.name for file in Path().iterdir()) == ["mlflow.db", "mlruns"]
    assert Path("mlruns", run, "artifacts/pca.png").exists()
    assert "identical" in command("rerun", "last").out


@pytest.mark.parametrize("kind", ["newer MLflow", "not an MLflow store"])
def test_a_store_that_we_cannot_use_is_left_alone(kind, perceptron):
    if kind == "newer MLflow":
        sql("UPDATE alembic_version SET version_num = 'from_the_future'")
    else:
        Path("mlflow.db").write_text("my notes, " * 100, "utf-8")
    before = Path("mlflow.db").read_bytes()
    assert kind in perceptron(status=2).err and kind in perceptron("runs", status=2).err
    assert Path("mlflow.db").read_bytes() == before


def test_a_deleted_experiment_gets_the_way_out(perceptron):
    experiment = client().get_run(perceptron(*QUICK).id).info.experiment_id
    client().delete_experiment(experiment)
    assert f"mlflow experiments restore -x {experiment}" in perceptron(status=2).err
    perceptron("tracking.experiment=new", *QUICK)
    client().restore_experiment(experiment)
    perceptron(*QUICK)
    assert count("FINISHED") == 3


def test_an_artifact_that_cannot_be_written_fails_the_run_and_the_weights_are_saved(perceptron):
    earlier = perceptron(*QUICK).id
    Path("mlruns/models").write_text("in the way", "utf-8")
    error = perceptron("report.plots=false", status=1).err
    [saved] = Path().glob("unsaved-*/weights.npz")
    assert ("already exists" if os.name == "nt" else "Not a directory") in error
    assert str(saved) in error
    assert [run.info.status for run in all_runs()] == ["FAILED", "FINISHED"]
    Path("new.csv").write_text("1,2\n", "utf-8")
    assert (
        perceptron("predict", saved, "new.csv").out == perceptron("predict", earlier, "new.csv").out
    )


@pytest.mark.parametrize("state", ["closed", "silent"])
@pytest.mark.system
def test_a_server_that_is_down_stops_all_and_its_password_is_not_shown(
    state, command, monkeypatch, folder
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if state == "silent" else free_port()
        uri = f"http://ada:s3cret%21@127.0.0.1:{port}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        error = command("train.iterations=1e12", status=1).err
    assert f"127.0.0.1:{port}: it does not answer" in error and "s3cret" not in error
    for words in ([], ["--cfg", "job"], ["runs"]):
        assert "s3cret" not in "".join(command(*words, f"tracking.uri={uri}", status=2))
    assert not list(folder.iterdir())


@pytest.mark.parametrize("uri", ["ada:s3cret@127.0.0.1:9", "http://127.0.0.1:s3cr/et@127.0.0.1:9"])
def test_nor_is_that_of_a_malformed_uri(uri, command, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert "s3cr" not in command("runs", status=2).err


@pytest.mark.parametrize(
    "archive", sorted(ROOT.glob("tests/stores/*.tar.gz")), ids=lambda a: a.name
)
def test_what_a_release_stored_opens_predicts_and_reruns(archive, command):
    shutil.unpack_archive(archive, filter="data")
    listed = json.loads(command("runs", "--format", "json").out)
    assert {run["kind"] for run in listed} == {"run", "sweep"}
    assert command("predict", "fruit", "fruit.csv").out == Path("predictions.csv").read_text(
        "utf-8"
    )
    then = Path("compared.csv").read_text("utf-8").splitlines()
    now = command("compare", "--format", "csv", "learners").out.splitlines()
    for old, new in zip(csv.DictReader(then), csv.DictReader(now), strict=True):
        exact = [column for column in old if not column.endswith(("_low", "_high", "p_value"))]
        assert [new[column] for column in exact] == [old[column] for column in exact]
    plugin = ["--plugin", "my_rule.py"] if Path("my_rule.py").exists() else []
    verified = json.loads(command("verify", ".", "--format", "json", *plugin).out)
    assert len(verified) >= 11 and {row["verdict"] for row in verified} == {"identical"}
    for run in listed:
        own = plugin if "MyRule" in run["name"] else []
        assert "identical" in command("rerun", run["id"], "report.plots=false", *own).out
