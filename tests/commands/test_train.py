import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

import pipeline
from tests.support import POSIX, QUICK, ROOT, SAMPLE, all_runs, artifacts, client, in_a_process


def test_a_run_stores_all_that_is_promised(perceptron, folder, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    words = ("dataset=mnist_2v5", SAMPLE, "dataset.val_fraction=0.2", "train.learning_rate=1")
    said = perceptron(*words, "report.separability=true", "report.replay=true")
    run, files = client().get_run(said.id), artifacts(said.id)
    assert (run.info.status, run.info.run_name, said.err) == (
        "FINISHED",
        "sample-2v5-lesson-s0",
        "",
    )
    assert (
        f"accuracy {run.data.metrics['test/accuracy']:.4f}" in said.out and str(files) in said.out
    )
    assert "a separating linear boundary exists" in said.out
    assert {
        "dataset.pair": "2v5",
        "train.learning_rate": "1.0",
        "seed": "0",
    }.items() <= run.data.params.items()
    assert not any(key.startswith("tracking") for key in run.data.params)
    for curve in ("accuracy", "pos_accuracy", "neg_accuracy", "loss", "updates", "iteration"):
        history = client().get_metric_history(said.id, f"train/{curve}")
        assert sorted(point.step for point in history) == list(range(0, 201, 20))
    results = {"val/accuracy", "test/f1", "data/pca_variance_2", "data/max_margin", "time/train"}
    assert results <= set(run.data.metrics)
    assert (run.data.tags["format_version"], run.data.tags["stop_reason"]) == (
        "3",
        "max_iterations",
    )
    assert run.inputs.dataset_inputs[0].dataset.digest == run.data.tags["data_sha256"][:32]
    assert client().get_logged_model(run.outputs.model_outputs[0].model_id).name == "model"

    with np.load(files / "weights.npz", allow_pickle=False) as stored:
        assert stored["weights"].shape == (1, 785) and stored["classes"].tolist() == ["2", "5"]
        assert hashlib.sha256(stored["weights"]).hexdigest() == run.data.tags["weights_sha256"]
    assert yaml.safe_load((files / "config.yaml").read_text("utf-8"))["dataset"]["pair"] == "2v5"
    environment = (files / "environment.json").read_text("utf-8")
    assert (
        json.loads(environment)["packages"]["numpy"] == np.__version__
        and "hunter2" not in environment
    )
    assert {"pca.png", "replay.gif", "separability.json"} <= {file.name for file in files.iterdir()}
    assert {file.name.split("-")[0] for file in folder.iterdir()} == {"mlflow.db", "mlruns"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.learning_rat=1", "Did you mean train.learning_rate?"),
        ("+typo=1", "no key typo"),
        ("dataset=cifar", "Choose from: and, circles, file, mnist"),
        ("dataset=mnist_pair dataset.pair=3v3", "two different digits"),
        ("dataset=mnist_pair dataset.pair=2v11", "two different digits"),
        ("train.learning_rate=0", "greater than 0"),
        ("train.learning_rate=nan", "is nan"),
        ("train.iterations=-1", "train.iterations is -1"),
        ("train=classic train.iterations=5", "set train.epochs"),
        ("train.epochs=5", "set train.iterations"),
        ("seed=1,2", "Add -m"),
        ("seed=(", "Can't read"),
        ("dataset=file", "dataset.path"),
        ("dataset=file dataset.path=absent.csv", "absent.csv"),
        (f"dataset=mnist {SAMPLE} features.degree=3", "80,931,144 features"),
        (f"dataset=mnist {SAMPLE} report.separability=true", "two classes"),
        ("tracking.uri=some/folder", "sqlite:///"),
        pytest.param(
            "tracking.uri=sqlite:////proc/none/mlflow.db", "Can't write the store", marks=POSIX
        ),
        ("train=nope --cfg job", "There is no train named nope"),
        ("-m train.learning_rate=1,-1", "greater than 0"),
        ("-m seed=range(1000000000)", "limit"),
        (f"-m dataset=xor,mnist {SAMPLE} features.degree=1,4", "features"),
        ("-m hydra/sweeper=optuna train.margin=interval(0,1)", "dataset.val_fraction"),
        ("-m hydra/launcher=submitit_slurm seed=0,1", "mlflow server"),
        ("+experiment=optuna seed=range(5)", "only luck"),
        ("+experiment=optuna train.epochs=interval(1,9)", "use range()"),
        ("-m train=classic,pocket train.iterations=3", "set train.epochs"),
        ("-m seed=0,1 hydra.launcher.n_jobs=2", "hydra/launcher="),
        ("train.lr=0.1", "Did you mean train.learning_rate?"),
        ("~train", "train.name has no value"),
        ("--bogus", "--bogus"),
        ("rnus", "Did you mean runs?"),
        ("compare", "no runs here"),
        ("runs --format xml", "invalid choice"),
        ("runs seed=1", "takes no seed"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(words, message, command, folder):
    said = command(*words.split(), status=2)
    assert message in said.err and said.err.count("\n") == 1
    assert not said.out and not list(folder.iterdir())


def test_overflow_fails_the_run(perceptron):
    assert "overflowed" in perceptron("train.learning_rate=1e308", status=1).err
    [run] = all_runs()
    assert run.info.status == "FAILED" and "overflowed" in run.data.tags["error"]
    assert not run.data.metrics and not (artifacts(run.info.run_id) / "weights.npz").exists()


def test_xor_says_what_it_is_tested_on_and_points_to_the_proof(perceptron):
    said = perceptron("dataset=xor", "train.iterations=1e5", *QUICK).out
    assert "their own test set" in said and "report.separability=true" in said
    assert (
        "more training won't reach 100%"
        in perceptron("dataset=xor", "report.separability=true", *QUICK).out
    )


def test_tracking_comes_from_the_config_or_else_the_environment(perceptron, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "week 1")
    monkeypatch.setenv("MLFLOW_RUN_ID", "0" * 32)
    for words, name in (((), "week 1"), (("tracking.experiment=第二周 (b)",), "第二周 (b)")):
        run = client().get_run(perceptron(*words, *QUICK).id)
        assert client().get_experiment(run.info.experiment_id).name == name


def test_help_version_config_and_completion(command, monkeypatch):
    assert command("--version").out == f"perceptron-lab {pipeline.__version__}\n"
    assert re.search(r"rerun RUN.*mnist_pair.*learning_rate", command("--help").out, re.DOTALL)
    assert (
        yaml.safe_load(command("dataset=mnist", "--cfg", "job").out)["train"]["name"] == "averaged"
    )
    for line, offered in (
        ("re", "rerun"),
        ("dataset=x", "dataset=xor"),
        ("train.it", "train.iterations="),
    ):
        monkeypatch.setenv("COMP_LINE", f"perceptron {line}")
        assert offered in command("-sc", "query=bash").out.split()


@pytest.mark.system
def test_the_same_weights_on_a_plain_cpu_with_other_threads(perceptron, tmp_path):
    words = (
        "-m",
        "dataset=synthetic,mnist",
        SAMPLE,
        "train=lesson,averaged",
        "train.init=random",
        *QUICK,
    )
    sweep = perceptron(*words).id
    other = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path), "OMP_NUM_THREADS": "3"}
    said = in_a_process("rerun", sweep, env=os.environ | other)
    assert "identical" in said.out and said.err == ""


@pytest.mark.system
def test_the_kernel_is_cached_where_the_package_cannot_be_written(tmp_path):
    shutil.copytree(ROOT / "pipeline", "pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    open("pipeline/learners/linear/__pycache__", "w").close()  # noqa: PTH123 (this stops root too)
    code = "import pipeline; pipeline.Perceptron().fit([[0], [1]], [0, 1])"
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, check=True
    )
    assert list(tmp_path.glob("numba/**/fast.learn*.nbi"))
