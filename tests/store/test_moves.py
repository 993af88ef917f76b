"""`mlflow.db` and `mlruns/` are the whole store, wherever they go."""

import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import mlflow
import pytest

from pipeline.store import failures, moves, sqlite, sqlite_backend
from pipeline.store.artifacts import write
from tests.store.support import copy_the_two_names, die_after, every_byte
from tests.support import POSIX, QUICK, artifacts, client, count, sql, started

MODEL = ("dataset=xor", "report.plots=false")


@contextmanager
def held_open():
    """By another program, as by the UI."""
    code = "import sqlite3; c = sqlite3.connect('mlflow.db'); "
    code += "print(c.execute('SELECT count(*) FROM runs').fetchall(), flush=True); input()"
    with started(sys.executable, "-c", code, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        yield


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_finished_run_is_in_the_one_file_while_another_program_has_it_open(
    mode, perceptron, tmp_path, monkeypatch
):
    sql(f"PRAGMA journal_mode={mode}")
    with held_open():
        perceptron(*QUICK)
    monkeypatch.chdir(copy_the_two_names(tmp_path / "copy"))
    assert count("FINISHED") == 1


def test_a_log_that_was_left_behind_is_folded_in_and_turned_off(perceptron):
    perceptron(*QUICK)
    die_after("PRAGMA journal_mode=wal", "UPDATE runs SET name = 'renamed'")
    assert b"renamed" not in Path("mlflow.db").read_bytes()
    assert "renamed" in perceptron("runs").out
    assert sorted(path.name for path in Path().iterdir()) == ["mlflow.db", "mlruns"]
    assert sql("PRAGMA journal_mode") == [("delete",)]


def test_half_a_commit_is_rolled_back(perceptron):
    run = perceptron(*QUICK).id
    spill = "CREATE TABLE big AS SELECT zeroblob(1000000)"
    die_after("PRAGMA cache_size=1", "BEGIN", "DELETE FROM runs", spill)
    assert Path("mlflow.db-journal").exists()
    assert run[:8] in perceptron("runs").out
    assert not Path("mlflow.db-journal").exists()


def test_a_reader_that_outlasts_sqlites_patience_fails_no_run(perceptron, monkeypatch):
    reader, waits = sqlite3.connect("mlflow.db", isolation_level=None), []
    add = sqlite_backend.SqliteBackend.add

    def while_reading(*arguments):
        if not waits:
            reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        add(*arguments)

    def pauses():
        waits.append(reader.close())
        yield 0

    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    monkeypatch.setattr(sqlite_backend.SqliteBackend, "add", while_reading)
    monkeypatch.setattr(failures, "_backoff", pauses)
    perceptron(*QUICK)
    assert len(waits) == 1 and count("FINISHED") == 1


@pytest.mark.parametrize("experiment", ["Default", "theirs", "ours"])
def test_a_copy_keeps_to_itself_in_any_experiment(
    experiment, perceptron, folder, tmp_path, monkeypatch
):
    theirs = client().create_run(client().create_experiment("theirs")).info
    old = perceptron(*MODEL, f"tracking.experiment={experiment}").id
    monkeypatch.chdir(copy_the_two_names(tmp_path / "copy"))
    before = every_byte(folder)
    assert "identical" in perceptron("rerun", old).out
    assert every_byte(folder) == before
    places = sql("SELECT artifact_uri FROM runs WHERE run_uuid != ?", theirs.run_id)
    places += sql("SELECT artifact_location FROM logged_models")
    assert len(places) == 4 and all(place.startswith(Path.cwd().as_uri()) for (place,) in places)
    assert client().get_run(theirs.run_id).info.artifact_uri == theirs.artifact_uri


@pytest.mark.parametrize("experiment", ["Default", "ours"])
def test_registered_models_move_with_the_store(
    experiment, perceptron, folder, tmp_path, monkeypatch
):
    run = client().get_run(perceptron(*MODEL, f"tracking.experiment={experiment}").id)
    model = client().get_logged_model(run.outputs.model_outputs[0].model_id)
    elsewhere = (tmp_path / "other/mlruns/0" / ("a" * 32) / "artifacts/model").as_uri()
    client().create_registered_model("xor")
    for source in (model.model_uri, model.artifact_location, elsewhere):
        client().create_model_version("xor", source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(folder.rename(tmp_path / "moved"))
    perceptron("runs")
    uri = client().tracking_uri
    for version in (1, 2):
        files = mlflow.artifacts.download_artifacts(
            f"models:/xor/{version}", dst_path=f"../{version}", tracking_uri=uri, registry_uri=uri
        )
        assert Path(files, "weights.npz").exists()
    assert client().get_model_version_download_uri("xor", "3") == elsewhere


def test_files_that_a_server_kept_in_the_folder_are_used_there(perceptron, tmp_path, monkeypatch):
    served = client().create_experiment("served", "mlflow-artifacts:/1", {moves.OURS: "true"})
    assert "behind an MLflow server" in perceptron("tracking.experiment=served", status=2).err
    Path("mlartifacts", served).mkdir(parents=True)
    run = perceptron(*MODEL, "tracking.experiment=served").id
    assert Path("mlartifacts", served, run, "artifacts/weights.npz").exists()
    assert "identical" in perceptron("rerun", run).out
    assert client().get_experiment(served).artifact_location == "mlflow-artifacts:/1"


def test_a_place_that_the_user_chose_is_kept(perceptron, tmp_path):
    client().create_experiment("big", (tmp_path / "disk").as_uri())
    run = perceptron(*QUICK, "tracking.experiment=big").id
    assert (tmp_path / "disk" / run / "artifacts/weights.npz").exists()


@pytest.mark.parametrize(
    "root", ["file:///C:/Users/Ada%20L/mlruns", r"C:\Users\Ada L\mlruns", "/home/ada/mlruns"]
)
def test_a_store_from_another_system_finds_its_files(root, perceptron, folder):
    runs = [perceptron(*MODEL, f"tracking.experiment={name}").id for name in ("ours", "Default")]
    for table, column, _ in (*moves.PATH_COLUMNS, ("experiments", "artifact_location", "")):
        here = (folder / "mlruns").as_uri()
        sql(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", here, root)
    perceptron("runs")
    for run in runs:
        assert "weights.npz" in [file.path for file in client().list_artifacts(run)]
    assert sql("SELECT count(*) FROM logged_models WHERE instr(artifact_location, ?)", here) == [
        (2,)
    ]


@POSIX
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="it no longer takes a host for a folder")
def test_a_mapped_drive_gets_a_location_that_mlflow_takes(perceptron, folder):
    """Here, too, a path may start with two slashes: the "host" is then our first folder."""
    share = PureWindowsPath(f"/{folder}/my share")
    assert share.as_uri().startswith(f"file://{folder.parts[1]}/")
    client().create_experiment("mapped", moves.location_of(share))
    run = client().get_run(perceptron(*QUICK, "tracking.experiment=mapped").id).info
    assert (folder / "my share" / run.run_id / "artifacts/weights.npz").exists()
    assert "weights.npz" in [file.path for file in client().list_artifacts(run.run_id)]
    assert moves.location_of(PureWindowsPath("C:/a b")) == "file:///C:/a%20b"


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/x", r"..\x", "C:x"])
def test_no_file_lands_outside_its_run(name, folder):
    with pytest.raises(ValueError, match="leads out"):
        write("", (folder / artifacts("run")).as_uri(), {name: b""})
