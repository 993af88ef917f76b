import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import QUICK, ROOT, artifacts, children, client, sql

FRUIT = ("dataset=file", "dataset.path=fruit.csv")


@pytest.fixture(autouse=True)
def fruit(folder):
    return Path(shutil.copy(ROOT / "examples/fruit.csv", folder))


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_identical_also_with_overrides_that_cannot_matter(perceptron, fruit):
    old = perceptron(*FRUIT, "train.epochs=3", *QUICK).id
    fruit.rename("same fruit.csv")
    said = perceptron(
        "rerun", old[:8], "dataset.path=same fruit.csv", "report.replay=true", "train.log_every=2"
    )
    assert "identical" in said.out and (artifacts(said.id) / "replay.gif").exists()
    assert client().get_run(said.id).data.tags["rerun_of"] == old


def test_a_variation_keeps_the_rest_and_gets_no_verdict(perceptron):
    perceptron("train=classic", "train.epochs=3", "train.margin=2", *QUICK)
    said = perceptron("rerun", "last", "train=pocket", "seed=5")
    expected = {"train.keep": "best", "train.epochs": "3", "train.margin": "2.0", "seed": "5"}
    assert expected.items() <= client().get_run(said.id).data.params.items()
    assert "variation" in said.out and "identical" not in said.out


def test_a_changed_file_is_noticed(perceptron, fruit):
    perceptron(*FRUIT, *QUICK)
    edit(fruit, "red", "green")
    said = perceptron("rerun", "last", status=1).out
    assert "the data changed" in said and "identical" not in said


def test_other_weights_are_explained_by_the_code_and_the_packages(perceptron):
    sweep = perceptron("-m", "seed=0,1", *QUICK).id
    job = children(sweep)[0].info.run_id
    client().set_tag(job, "weights_sha256", "0" * 64)
    file = artifacts(job) / "environment.json"
    then = json.loads(file.read_text("utf-8"))
    del then["packages"]["numpy"]  # not listed is not changed
    file.write_text(
        json.dumps(then | {"version": "0.0.1", "packages": then["packages"] | {"numba": "0.1"}}),
        "utf-8",
    )
    said = perceptron("rerun", sweep, status=1).out
    assert f"differs from {job[:8]}:" in said and "the weights changed" in said
    assert "the code was 0.0.1" in said and "numba was 0.1" in said and "numpy" not in said


@pytest.mark.parametrize(
    "value",
    [
        "${oc.env:SECRET}",
        "!!python/object/apply:os.mkdir [sprung]",
        "{_target_: os.mkdir, path: sprung}",
        "[&a [1, 1], *a]",
    ],
)
def test_a_stored_config_is_only_data(value, perceptron, monkeypatch):
    monkeypatch.setenv("SECRET", "7777")
    old = perceptron(*QUICK).id
    edit(artifacts(old) / "config.yaml", "\nseed: 0", f"\nseed: {value}")
    said = perceptron("rerun", old, status=2)
    assert "config.yaml" in said.err and "7777" not in said.err and not Path("sprung").exists()


def test_a_newer_format_is_refused(perceptron):
    client().set_tag(perceptron(*QUICK).id, "format_version", "999")
    assert "newer Perceptron Lab" in perceptron("rerun", "last", status=2).err


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_store_works_in_a_new_place(relocate, perceptron, folder, monkeypatch):
    import mlflow

    sweep = perceptron("-m", *FRUIT, "seed=0,1", "report.plots=false").id
    job = children(sweep)[0].info.run_id
    foreign = client().create_experiment("theirs", str(folder / "mlruns/theirs"))
    name = "new 100% 实验" if os.name == "nt" else "new 100% 实验?"  # Windows allows no ?
    monkeypatch.chdir(folder.parent)  # nor does it move the current folder
    monkeypatch.chdir(relocate(folder, folder.with_name(name)))
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    if before:
        (folder / "fruit.csv").write_text("", "utf-8")  # the copy must use its own
        before[folder / "fruit.csv"] = (folder / "fruit.csv").stat().st_mtime_ns

    assert "identical" in perceptron("rerun", sweep).out
    assert perceptron("predict", job, "fruit.csv").out.count("\n") == 61
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*")} == before
    [(place,)] = sql("SELECT artifact_location FROM logged_models WHERE source_run_id = ?", job)
    assert place.startswith(Path.cwd().as_uri())
    assert Path(mlflow.utils.file_utils.local_file_uri_to_path(place), "MLmodel").exists()
    assert client().get_experiment(foreign).artifact_location == str(folder / "mlruns/theirs")


def verdict(said):
    return client().get_run(said.id).data.tags.get("rerun_verdict")


def change_arrays(path, **changes):
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


TAMPERING = {
    "test/accuracy was 0.99 and is": lambda run: client().log_metric(run, "test/accuracy", 0.99),
    "test/f1 was absent": lambda run: sql("DELETE FROM latest_metrics WHERE key = 'test/f1'"),
    "train/accuracy at step 48 was 0.5 and is": lambda run: sql(
        "UPDATE metrics SET value = 0.5 WHERE key = 'train/accuracy' AND step = 48"
    ),
    "data/separable was 1 and is absent": lambda run: client().log_metric(run, "data/separable", 1),
    "weights.npz is damaged": lambda run: (artifacts(run) / "weights.npz").write_text(
        "junk", "utf-8"
    ),
    "weights.npz is missing": lambda run: (artifacts(run) / "weights.npz").unlink(),
    "`direction` in weights.npz differs": lambda run: change_arrays(
        artifacts(run) / "weights.npz", direction=np.negative
    ),
    "the classes were orange": lambda run: change_arrays(
        artifacts(run) / "weights.npz", classes=np.flip
    ),
    "its MLflow model": lambda run: next(Path("mlruns/models").rglob("weights.npz")).unlink(),
    "`test_predicted` in predictions.npz": lambda run: change_arrays(
        artifacts(run) / "predictions.npz", test_predicted=np.zeros_like
    ),
    "train.epochs is 1, but": lambda run: sql(
        "UPDATE params SET value = 1 WHERE key = 'train.epochs'"
    ),
    "the columns changed from weight, width to width, weight": lambda run: edit(
        Path("fruit.csv"), "weight,width", "width,weight"
    ),
    "the categories changed": lambda run: edit(Path("fruit.csv"), "yellow", "yolk"),
}


@pytest.mark.parametrize("cause", TAMPERING)
@pytest.mark.system
def test_whatever_was_changed_is_named_and_a_second_try_does_not_hide_it(cause, perceptron):
    old = perceptron(*FRUIT, "report.plots=false").id
    TAMPERING[cause](old)
    for _ in range(2):
        said = perceptron("rerun", "last", status=1)
        assert f"differs from {old[:8]}" in said.out and cause in said.out
        assert verdict(said) == "differs" and "identical" not in said.out


@pytest.mark.parametrize("part", ["dataset.val_fraction=0.2", "dataset.folds=3"])
def test_a_sound_run_stays_identical_to_the_first(part, perceptron):
    first = perceptron(*FRUIT, part, "report.separability=false")
    client().log_metric(first.id, "my own", 1)
    for words in (["report.plots=false"], ["train.log_every=3"]):
        said = perceptron("rerun", "last", *words)
        assert verdict(said) == "identical" and f"match {first.id[:8]}" in said.out
    variation = perceptron("rerun", "last", "seed=1")
    assert verdict(variation) is None
    assert f"match {variation.id[:8]}" in perceptron("rerun", "last").out


def test_a_sweep_whose_rerun_lost_a_job_verifies_it_the_next_time(perceptron):
    sweep = perceptron("-m", "seed=0,1", *QUICK).id
    client().log_metric(changed := children(sweep)[0].info.run_id, "test/accuracy", 0.5)
    again = perceptron("rerun", "last", status=1)
    [bad] = [job for job in children(again.id) if job.data.tags["rerun_verdict"] == "differs"]
    client().delete_run(bad.info.run_id)
    said = perceptron("rerun", "last", status=1)
    assert (
        f"differs from {changed[:8]}:" in said.out and verdict(said) == verdict(again) == "differs"
    )


def test_a_sweep_with_one_seed_runs_each_config_once(perceptron):
    perceptron("-m", "train.margin=0,1", "seed=range(3)", *QUICK)
    jobs = children(perceptron("rerun", "last", "seed=3").id)
    assert sorted(job.data.params["train.margin"] for job in jobs) == ["0.0", "1.0"]


@pytest.mark.parametrize(
    "cause", [*list(TAMPERING)[:2], *list(TAMPERING)[4:7], *list(TAMPERING)[-3:]]
)
@pytest.mark.system
def test_a_run_of_format_1_is_held_to_the_same_standard(cause, command):
    shutil.unpack_archive(ROOT / "tests/stores/format-1.tar.gz", filter="data")
    [old] = [
        run["id"]
        for run in json.loads(command("runs", "--format", "json").out)
        if run["name"] == "fruit"
    ]
    TAMPERING[cause](old)
    assert cause in command("rerun", old, *QUICK, status=1).out


@pytest.mark.parametrize("words", [(), ("-m", "seed=0,1")])
def test_it_names_the_results_that_it_did_not_compute_again(perceptron, words):
    old = perceptron(*words, "dataset=xor", "report.separability=true", *QUICK).id
    assert "not checked" not in perceptron("rerun", old).err
    said = perceptron("rerun", old, "report.separability=false")
    assert "identical" in said.out and "Not checked: data/separable" in said.err


def test_only_curves_with_other_steps_are_said_to_be_checked_in_part(perceptron):
    old = perceptron(*FRUIT, "train.epochs=4", *QUICK).id
    assert "Not checked" not in perceptron("rerun", old).err
    assert (
        "Not checked: the points of the curves" in perceptron("rerun", old, "train.log_every=2").err
    )


def test_adding_or_removing_a_test_file_is_a_variation(perceptron, fruit):
    header, *rows = fruit.read_text("utf-8").splitlines(keepends=True)
    Path("test.csv").write_text("".join([header, *rows[::4]]), "utf-8")
    fruit.write_text("".join([header, *(row for n, row in enumerate(rows) if n % 4)]), "utf-8")
    old = perceptron(*FRUIT, *QUICK).id
    assert "A variation" in perceptron("rerun", old, "dataset.test_path=test.csv").out
    shutil.copy("test.csv", "moved.csv")
    assert "identical" in perceptron("rerun", "last", "dataset.test_path=moved.csv").out
    assert "A variation" in perceptron("rerun", "last", "dataset.test_path=null").out
