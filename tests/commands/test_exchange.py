"""`export` and `import`."""

import json
import re
import shutil
import socket
import tarfile
from pathlib import Path

import numpy as np
import pytest

from pipeline.store import lifecycle
from tests.exchange import FRUIT, edited, facts, imported, members, pack, rows, snapshot
from tests.support import POSIX, QUICK, ROOT, all_runs, artifacts, children, client

NOTE = "mlflow.note.content"


@pytest.fixture(autouse=True)
def fruit(folder):
    return Path(shutil.copy(ROOT / "examples/fruit.csv", folder))


@pytest.fixture
def move_to(tmp_path, empty_store, monkeypatch):
    def move(name):
        (tmp_path / name).mkdir()
        shutil.copy(empty_store, tmp_path / name)
        monkeypatch.chdir(tmp_path / name)

    return move


def test_a_sweep_arrives_whole_and_works_with_its_data(perceptron, move_to, tmp_path, fruit):
    words = ("-m", *FRUIT, "dataset.val_fraction=0.2", "seed=0,1", "report.plots=false")
    sweep = perceptron(*words).id
    job = children(sweep)[0].info.run_id
    client().set_tag(sweep, NOTE, f"See {job[:8]}, 0.{job[:8]}")
    before = {run.info.run_id: facts(run.info.run_id, tmp_path) for run in all_runs()}
    table, predicted = perceptron("compare").out, perceptron("predict", job, fruit).out
    assert "fruit.csv" in perceptron("export", "last", "../s.zip", "--with-data").out
    data = fruit.rename(tmp_path / "renamed.csv")

    move_to("other")
    new = perceptron("import", "../s.zip", "tracking.experiment=class").id
    here = {old: run.info for old, run in imported().items()}
    assert {old: facts(info.run_id, tmp_path) for old, info in here.items()} == before
    assert here[sweep].run_id == new and len(children(new)) == 2
    new_job, experiment = here[job].run_id, here[job].experiment_id
    note = client().get_run(new).data.tags[NOTE]
    [view] = set(re.findall(r"viewStateShareKey=([\w-]+)", note))
    assert f"nobody has checked:\n\n> See {new_job[:8]}, 0.{job[:8]}" in note
    assert new in client().get_experiment(experiment).tags[f"mlflow.sharedViewState.{view}"]
    assert f"#/experiments/{experiment}/runs/{new}" in client().get_run(new_job).data.tags[NOTE]
    assert sorted(re.findall(r"\d\.\d+", perceptron("compare", new).out)) == sorted(
        re.findall(r"\d\.\d+", table)
    )
    assert perceptron("predict", new_job, data).out == predicted
    assert [row["verdict"] for row in rows(perceptron, ".")] == [
        "identical"
    ] * 3  # with the sweep's note
    assert "identical" in perceptron("rerun", new).out


def test_importing_again_adds_nothing_wherever_the_file_came_from(perceptron, move_to, folder):
    sweep = perceptron("-m", *FRUIT, "seed=0,1", *QUICK).id
    perceptron("export", sweep, "../s.zip")
    perceptron("export", children(sweep)[0].info.run_id, "../job.zip")
    perceptron("export", sweep, "../data.zip", "--with-data")
    assert perceptron("import", "../s.zip", "../job.zip").out.count("nothing was added") == 2

    move_to("other")
    new = perceptron("import", "../s.zip").id
    perceptron("export", new, "../back.zip")
    said = perceptron("import", "../s.zip", "../back.zip", "../job.zip", "tracking.experiment=b")
    assert said.out.count("nothing was added") == 3 and len(all_runs()) == 3
    assert "now has its data" in perceptron("import", "../data.zip").out
    perceptron("import", "../back.zip", f"tracking.uri=sqlite:///{folder}/mlflow.db")
    assert len(all_runs(uri=f"sqlite:///{folder}/mlflow.db")) == 3

    client().delete_run(new)
    assert len(children(perceptron("import", "../s.zip").id)) == 2


def test_a_job_that_goes_alone_is_a_run(perceptron, move_to):
    job = children(perceptron("-m", "seed=0,1", *QUICK).id)[0].info.run_id
    perceptron("export", job, "../job.zip")
    move_to("other")
    assert perceptron("import", "../job.zip").id[:8] in perceptron("runs").out


@pytest.mark.parametrize(
    "order", [pytest.param(("old", "new"), marks=pytest.mark.system), ("new", "old")]
)
def test_a_rerun_finds_its_original(perceptron, move_to, order):
    perceptron("export", perceptron("-m", "seed=0,1", *QUICK).id, "../old.zip")
    perceptron("export", perceptron("rerun", "last").id, "../new.zip")
    before = {run.info.run_id: run.data.tags.get("rerun_of") for run in all_runs()}
    move_to("other")
    perceptron("import", *(f"../{name}.zip" for name in order))
    here = imported()
    for rerun, original in before.items():
        expected = original and here[original].info.run_id
        assert here[rerun].data.tags.get("rerun_of") == expected
    [plan] = [
        p for p in Path("mlruns").rglob("jobs.json") if 'rerun_of": "' in p.read_text("utf-8")
    ]
    assert all(client().get_run(job["rerun_of"]) for job in json.loads(plan.read_text("utf-8")))
    assert "nothing was added" in perceptron("import", "../new.zip").out


def test_another_version_of_a_run_is_refused_and_the_rest_come(perceptron, move_to):
    perceptron("export", perceptron(*QUICK).id, "../a.zip")
    perceptron("export", perceptron("seed=1", *QUICK).id, "../b.zip")
    edited("../a.zip", "../x.zip", "run.json", lambda r: r["metrics"].update({"test/f1": [[0, 2]]}))
    move_to("other")
    said = perceptron("import", "../a.zip", "../x.zip", "../none.zip", "../b.zip", status=2)
    assert "x.zip was not imported" in said.err and "test/f1" in said.err and "none" in said.err
    assert len(all_runs()) == 2


@pytest.mark.parametrize("stop_at", [2, 3], ids=["in a job", "in the sweep's own run"])
def test_an_interrupted_import_is_finished_by_the_next(
    perceptron, move_to, monkeypatch, tmp_path, stop_at
):
    perceptron("export", perceptron("-m", "seed=0,1", "report.plots=false").id, "../s.zip")
    before = {run.info.run_id: facts(run.info.run_id, tmp_path) for run in all_runs()}
    move_to("other")
    fill, calls = lifecycle.fill, []

    def interrupted(*arguments):
        fill(*arguments)
        calls.append(arguments)
        if len(calls) == stop_at:
            raise KeyboardInterrupt

    monkeypatch.setattr(lifecycle, "fill", interrupted)
    assert "again to finish" in perceptron("import", "../s.zip", status=130).err
    assert [run.info.status for run in all_runs()].count("FINISHED") == stop_at - 1
    assert "was interrupted" in perceptron("export", "last", "half.zip", status=2).err
    assert len(children(perceptron("import", "../s.zip").id)) == 2
    assert {old: facts(run.info.run_id, tmp_path) for old, run in imported().items()} == before


def test_the_model_is_rebuilt_and_its_code_never_runs(perceptron, move_to, fruit):
    import mlflow
    import pandas as pd

    perceptron("export", perceptron(*FRUIT, "report.plots=false").id, "../a.zip", "--with-data")
    edited("../a.zip", "../x.zip", "__init__.py", lambda code: b"open('ran', 'w')\n" + code)
    move_to("other")
    new = perceptron("import", "../x.zip").id
    assert not any(b"'ran'" in file.read_bytes() for file in Path("mlruns").rglob("*.py"))
    model_id = client().get_run(new).outputs.model_outputs[0].model_id
    model = mlflow.pyfunc.load_model(client().get_logged_model(model_id).artifact_location)
    ours = [line.split(",")[-2] for line in perceptron("predict", new, fruit).out.splitlines()[1:]]
    assert list(model.predict(pd.read_csv(fruit))) == ours and not Path("ran").exists()


@POSIX
def test_no_secret_and_no_host_is_exported(perceptron, monkeypatch):
    run = perceptron(*QUICK).id
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t0ken-value")
    command = (
        "perceptron tracking.uri=https://lab.example.org:5000 seed=3 hydra.launcher.n_jobs=2 "
        '"hydra.launcher.setup=[export K=hunter2]" +hydra.launcher.ray.init.address=head7:6379'
    )
    tags = {
        "command": command,
        NOTE: f"`{command}` See https://example.com/paper?token=abc123 "
        "postgresql&#58;//ada&#58;pa55word&#64;db.internal",
        "error": f"postgresql://ada:pa55word@db.internal/x refused t0ken-value on "
        f"{socket.gethostname()}.",
        "my_api_key": "k3y-value",
        "mlflow.source.git.repoURL": "https://gh0st@example.com/repo",
    }
    for key, value in tags.items():
        client().set_tag(run, key, value)
    (artifacts(run) / "link.txt").symlink_to(Path("fruit.csv").absolute())
    perceptron("export", run, "a.zip")
    everything = b" ".join(members("a.zip").values()).decode(errors="replace")
    private = "lab.example hunter2 head7 abc123 pa55word db.internal t0ken k3y gh0st orange"
    assert [word for word in private.split() if word in everything] == []
    assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", everything)
    assert "seed=3 hydra.launcher.n_jobs=2" in everything and "example.com/paper" in everything
    assert "nothing was added" in perceptron("import", "a.zip").out


def test_export_loses_nothing_and_packs_only_the_runs_data(perceptron, fruit):
    run = perceptron(*FRUIT, *QUICK).id
    pack("mine.zip", {"essay.txt": "words"})
    assert "--with-data" in perceptron("export", run, "a.zip").out
    perceptron("export", run, "a.zip")  # its own is replaced
    assert fruit.read_bytes() not in members("a.zip").values()
    fruit.write_text(fruit.read_text("utf-8").replace("red", "green"), "utf-8")
    before = {
        path: state for path, state in snapshot(".").items() if path.suffix in (".zip", ".csv")
    }
    assert ".zip" in perceptron("export", run, "fruit.csv", status=2).err
    assert "exists" in perceptron("export", run, "mine.zip", status=2).err
    assert "Can't write" in perceptron("export", run, "none/a.zip", status=2).err
    assert "no longer the data" in perceptron("export", run, "a.zip", "--with-data", status=2).err
    (artifacts(run) / "weights.npz").unlink()
    assert "has no weights.npz" in perceptron("export", run, "a.zip", status=2).err
    assert before == {
        p: state for p, state in snapshot(".").items() if p.suffix in (".zip", ".csv")
    }


def test_an_older_model_arrives_without_the_score_of_its_training_rows(perceptron, move_to):
    run = perceptron("dataset.test_fraction=0", "report.plots=false").id
    client().delete_tag(run, "perceptron.tested_on")  # as in format 1
    client().set_tag(run, "format_version", "1")
    for path in Path("mlruns").rglob("weights.npz"):
        np.savez(path, **dict(np.load(path)) | {"format_version": 1})
    perceptron("export", run, "../old.zip")
    move_to("other")
    perceptron("import", "../old.zip")
    [run] = all_runs()
    [model] = client().search_logged_models([run.info.experiment_id])
    assert "test/accuracy" in run.data.metrics and not model.metrics


def test_runs_of_format_1_are_verified_and_travel(command, move_to, fruit):
    with tarfile.open(ROOT / "tests/stores/format-1.tar.gz") as file:
        file.extractall(filter="data")
    before = snapshot(".")
    assert [row["verdict"] for row in rows(command, ".")] == ["identical"] * 11
    assert snapshot(".") == before
    command("export", "fruit", "../fruit.zip", "--with-data")
    command("export", "learners", "../learners.zip")
    predicted = Path("predictions.csv").read_text("utf-8")
    data = fruit.rename("../renamed.csv").resolve()
    move_to("other")
    assert len(rows(command, "../*.zip")) == 9
    command("import", "../*.zip")
    assert {run.data.tags["format_version"] for run in all_runs()} == {"1"}
    assert command("predict", "fruit", data).out == predicted
    assert "identical" in command("rerun", "fruit").out
    edited("../learners.zip", "x.zip", "summary.md", lambda t: t.replace(b"0.9375", b"0.9975"))
    assert "summary.md" in rows(command, "x.zip", status=1)[-1]["reason"]
