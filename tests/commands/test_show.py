import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import QUICK, ROOT, SAMPLE, all_runs, artifacts

AND = ("dataset=and", "train=classic", "train.shuffle=false", *QUICK)


def weights_in(said):
    pairs = re.findall(r"(\S+) = ([-.\de]+)", said.out.partition("Weights")[2])
    return [(name, float(value)) for name, value in pairs]


def stored_weights(run):
    with np.load(artifacts(run.id) / "weights.npz") as stored:
        return stored["weights"]


def test_it_repeats_the_summary_and_adds_the_weights(perceptron):
    run = perceptron(*AND, "train.learning_rate=0.1")
    shown = perceptron("show", run.id[:8])
    assert set(run.out.splitlines()) <= set(shown.out.splitlines())
    assert "a = 0.2, b = 0.1, bias = -0.3\n" in shown.out


def test_the_names_of_products_give_the_models_own_scores(perceptron):
    from pipeline import load_model

    run = perceptron("dataset=xor", "features.degree=3", *QUICK)
    values = {"a": 2, "b": 5, "bias": 1}
    terms = weights_in(perceptron("show", "last"))
    score = sum(w * eval(name.replace("^", "**"), values) for name, w in terms)
    assert score == load_model(run.id).scores([[2, 5]])[0, 0]


@pytest.mark.system
def test_of_many_weights_it_shows_the_largest(perceptron):
    run = perceptron("dataset=mnist_2v5", SAMPLE, *QUICK)
    *largest, _ = (abs(w) for _, w in weights_in(perceptron("show", "last")))
    expected = np.sort(np.abs(stored_weights(run)[0, :-1]))[::-1][:8]
    assert largest == pytest.approx(expected, rel=1e-3)


@pytest.mark.system
def test_each_of_several_classes_has_its_line(perceptron):
    run = perceptron("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", *QUICK)
    shown = perceptron("show", "last")
    assert [w for _, w in weights_in(shown)] == pytest.approx(stored_weights(run).ravel(), rel=1e-3)
    assert "standardised" in shown.out.partition("Weights")[2]


@pytest.mark.system
def test_it_repeats_the_summary_of_a_sweep(perceptron):
    sweep = perceptron("-m", "dataset=and,or", *QUICK)
    assert perceptron("show", "last").out == sweep.out


@pytest.mark.system
@pytest.mark.parametrize(
    ("file", "rule"), [("my_rule", "MyRule"), ("winnow", "Winnow"), ("voted", "Voted")]
)
def test_a_plugins_weights_are_shown_if_it_is_given_and_linear(perceptron, file, rule):
    from pipeline import load_model

    plugin = ("--plugin", str(ROOT / "examples" / f"{file}.py"))
    run = perceptron(*plugin, "dataset=moons", f"train={rule}", *QUICK)
    assert "add --plugin" in perceptron("show", "last").out
    shown = [w for _, w in weights_in(perceptron("show", "last", *plugin))]
    if rule == "Voted":
        assert shown == []
    else:
        score = load_model(run.id, plugin=plugin[1]).scores([[2, 5]])[0, 0]
        assert np.dot(shown, [2, 5, 1]) == pytest.approx(score, rel=1e-2)


@pytest.mark.system
def test_a_plugin_that_only_scores_is_not_needed_for_weights_or_steps(perceptron):
    Path("metric.py").write_text(
        "def share(true, said): return float((true == said).mean())", "utf-8"
    )
    scored = ("--plugin", "metric.py", "report.metrics=[share]", "dataset=moons", *QUICK)
    perceptron(*scored, "train=LogisticRegression")
    assert [name for name, _ in weights_in(perceptron("show", "last"))] == ["x", "y", "bias"]
    perceptron(*scored)
    assert "start" in perceptron("steps", "last").out


def test_a_failed_run_shows_its_error(perceptron):
    perceptron("train.learning_rate=1e308", *QUICK, status=1)
    assert "overflowed" in perceptron("show", "last").out


@pytest.mark.system
def test_damaged_weights_leave_the_rest_of_the_summary(perceptron):
    (artifacts(perceptron(*AND).id) / "weights.npz").write_bytes(b"damaged")
    shown = perceptron("show", "last").out
    assert "11 updates" in shown
    assert "weights.npz of run" in shown


@pytest.mark.system
def test_showing_a_run_imports_nothing_heavy(perceptron):
    perceptron(*AND)
    code = "import sys, pipeline.cli; pipeline.cli.main(['show', 'last']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "Weights" in words
    assert {"hydra", "matplotlib", "numba", "pandas", "sklearn"}.isdisjoint(words)


@pytest.mark.system
@pytest.mark.parametrize("number", [1, 2])
def test_runs_of_old_formats_are_shown_and_have_their_steps(command, number, monkeypatch):
    with tarfile.open(ROOT / "tests" / "stores" / f"format-{number}.tar.gz") as archive:
        archive.extractall(filter="data")
    monkeypatch.chdir(next(Path().rglob("mlflow.db")).parent)
    command("runs")
    tables = 0
    for run in all_runs():
        shown = command("show", run.info.run_id)
        assert shown.id == run.info.run_id
        if run.info.status == "FINISHED" and "train.init" in run.data.params:
            assert weights_in(shown)
            if run.data.params["dataset.name"] in ("synthetic", "xor"):
                tables += "start" in command("steps", run.info.run_id).out
    assert tables
