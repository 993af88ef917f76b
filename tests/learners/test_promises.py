"""The kernel and the multilayer perceptron keep the promises that the linear learners do."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import pipeline
from pipeline import stages
from pipeline.datasets.sources.mnist import SAMPLE as SAMPLE_FILE
from pipeline.runtime import interrupts, progress
from pipeline.runtime.memo import Memo
from tests.support import ROOT, SAMPLE, SHARED, artifacts, config, load, needs_shared, result

BOTH = pytest.mark.parametrize("learner", ["train=kernel", "train=mlp"])
FASHION = Path("/usr/share/datasets/fashion-mnist")
WITHOUT_US = """
import sys; sys.modules["pipeline"] = sys.modules["numba"] = sys.modules["sklearn"] = None
import mlflow, numpy
mlflow.set_tracking_uri("sqlite:///mlflow.db")
print(*mlflow.pyfunc.load_model(f"runs:/{sys.argv[1]}/model").predict(numpy.load("images.npy")))
"""
DIGESTS = """
from tests.support import SAMPLE, result
for data in (f"dataset=mnist {SAMPLE} features.deskew=true", "dataset=xor dataset.n_samples=300"):
    for rule in ("kernel", "kernel train.kernel=rbf", "mlp", "mlp train.activation=tanh"):
        run = result(*f"{data} train={rule} train.epochs=2".split())
        z = type(run.model).from_bytes(run.model.to_bytes()).scores(run.data.test.x)
        print(run.model.sha256, z.tobytes().hex(), [p.metrics for p in run.training.curve])
"""
# The bits of stored runs. If these change, such runs no longer rerun as identical.
KNOWN = {"train=kernel": "9b4461122cf4eaee", "train=mlp": "6efc3ea3e620901c"}


@BOTH
def test_the_weights_are_the_known_ones_whatever_is_logged(learner):
    words = ("dataset=mnist", SAMPLE, "dataset.train_size=300", "features.deskew=true", learner)
    run = result(*words, "train.log_every=3")
    assert run.model.sha256[:16] == KNOWN[learner] != result(*words, "seed=1").model.sha256[:16]
    stored = type(run.model).from_bytes(run.model.to_bytes())
    assert stored.sha256 == run.model.sha256
    assert np.array_equal(stored.classify(run.data.test.x)[0], run.evaluation.predicted)


@BOTH
@pytest.mark.parametrize(("data", "least"), [("xor", 1), ("moons", 0.95), ("circles", 0.95)])
@pytest.mark.system
def test_the_defaults_solve_the_toys_for_every_seed(learner, data, least):
    chosen = config(f"dataset={data}", learner)
    data = stages.load(chosen, Memo())
    kind = pipeline.MultilayerPerceptron if "mlp" in learner else pipeline.KernelPerceptron
    for seed in range(20):
        model = kind(random_state=seed).fit(data.train.x, data.train.y)
        assert model.score(data.train.x, data.train.y) >= least
        assert model.score(data.test.x, data.test.y) >= least


@BOTH
def test_progress_is_reported_and_ctrl_c_is_heard_within_a_pass(learner, monkeypatch):
    seen = []

    def listen(task, done, total):
        if task == progress.TRAINING:
            seen.append(done / total)
            monkeypatch.setattr(interrupts, "received", [2])

    with progress.listening(listen), pytest.raises(KeyboardInterrupt):
        result("dataset=moons", "dataset.n_samples=200000", learner, "train.epochs=1")
    assert 0 < seen[-1] < 0.5


@pytest.mark.system
@pytest.mark.parametrize(("learner", "plot"), [("kernel", "support_vectors"), ("mlp", "weights")])
def test_a_run_is_drawn_stored_served_and_rerun(learner, plot, perceptron):
    words = ("dataset=mnist", SAMPLE, "features.deskew=true", "train.epochs=3")
    run = pipeline.run(*words, f"train={learner}", "report.replay=true")
    assert (artifacts(run.id) / f"{plot}.png").exists()
    assert Image.open(artifacts(run.id) / "replay.gif").n_frames == 4
    assert "identical" in perceptron("rerun", run.id).out

    with np.load(SAMPLE_FILE) as sample:
        images, truth = sample["x_test"].reshape(-1, 784), sample["y_test"]
    np.save("images.npy", images.astype(np.float32))
    served = subprocess.check_output([sys.executable, "-c", WITHOUT_US, run.id], text=True)
    assert (np.array(served.split(), int) == truth).mean() == run.metrics["test/accuracy"] > 0.9

    files = [f"{n}.png" for n in range(0, len(images), 20)]
    for image, file in zip(images[::20], files, strict=True):
        ImageOps.invert(Image.fromarray(image.reshape(28, 28)).resize((140, 140))).save(file)
    lines = perceptron("predict", run.id, *files).out.splitlines()[1:]
    assert np.mean([int(line[0]) for line in lines] == truth[::20]) > 0.85


@pytest.mark.system
def test_the_bits_are_the_same_on_any_cpu_blas_and_thread_count(tmp_path):
    """Numba keeps this CPU's features unless NUMBA_CPU_FEATURES is emptied too."""
    oldest = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "OPENBLAS_CORETYPE": "Nehalem",
        "OPENBLAS_NUM_THREADS": "1",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    }
    outputs = {
        subprocess.check_output([sys.executable, "-c", DIGESTS], env=os.environ | env, cwd=ROOT)
        for env in ({"OPENBLAS_NUM_THREADS": "2"}, oldest)
    }
    assert len(outputs) == 1 and outputs.pop().count(b"\n") == 8


@pytest.mark.system
@needs_shared
@pytest.mark.parametrize(
    ("words", "least"),
    [
        ("train=kernel", 0.983),
        ("train=kernel features.deskew=true", 0.989),
        ("+experiment=mnist_99", 0.9901),
        ("+experiment=mnist_jitter", 0.9925),
        ("train=mlp", 0.98),
    ],
)
def test_accuracy_on_the_full_mnist(words, least):
    assert result("dataset=mnist", *words.split()).metrics["test/accuracy"] >= least


@pytest.mark.system
@pytest.mark.skipif(not FASHION.is_dir(), reason="Debian's dataset-fashion-mnist is not installed")
@BOTH
def test_accuracy_on_fashion_mnist(learner, folder, monkeypatch):
    (folder / "fashion").symlink_to(FASHION)
    monkeypatch.setenv("PERCEPTRON_DATA_DIR", str(folder))
    assert (
        result("dataset=mnist", "dataset.source=fashion", learner).metrics["test/accuracy"] >= 0.88
    )


@pytest.mark.system
@needs_shared
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "table", ["sonar.csv", "banknote_authentication.csv", "iris.data", "heart_scale", "glass.data"]
)
def test_the_defaults_are_near_the_peers_on_public_tables(table):
    from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC

    part = load(SHARED / "tables" / table).train
    folds = RepeatedStratifiedKFold(n_splits=4, n_repeats=2, random_state=0)
    for pair in (
        (pipeline.KernelPerceptron(), SVC()),
        (pipeline.MultilayerPerceptron(), MLPClassifier(random_state=0)),
    ):
        ours, theirs = (cross_val_score(model, part.x, part.y, cv=folds).mean() for model in pair)
        assert ours > theirs - 0.05
