"""Plugins as students write them."""

import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skops.io
from sklearn.datasets import make_blobs

from pipeline import MultilayerPerceptron
from pipeline.cli import main
from pipeline.datasets.data import Examples
from pipeline.external import loading
from pipeline.learners.sklearn.learner import SklearnLearner
from pipeline.model import Model
from pipeline.model.encoding import Encoding
from pipeline.model.predictor import decide
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, children, result

BASE = """
import collections, random
import numpy as np
import pipeline
from sklearn.linear_model import SGDClassifier

def sign(z):
    return z >= 0

class Plane:
    def fit(self, X, y):
        self.w = X.T @ (2 * y - 1)
    def predict(self, X):
        return X @ self.w >= 0
"""
MINE = ("--plugin", "mine.py", "dataset=moons", "train=sklearn", "train.estimator=Mine", *QUICK)
FRUIT = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", "dataset.pair=[apple,orange]")
X, Y = make_blobs(60, centers=[[-1, 0], [1, 1]], random_state=0)


def plugin(source):
    return plugins.Plugin("mine.py", (BASE + source).encode())


def load(predictor):
    loading.load(Model(Encoding(["a", "b"]), ("yes", "no"), predictor), "it")


def trained(source, name="Mine", seed=0, **params):
    learner = SklearnLearner(name="sklearn", estimator=name, params=params, log_every=None)
    with plugins.using(plugin(source)):
        learner.check()
        checkpoints = list(learner.checkpoints(Examples(X, Y.astype(np.int32), 1.0), 2, seed))
        checkpoints[-1].predictor.arrays()  # storing the model is what checks it
        return checkpoints


KEEPS = """
class Mine(Plane):
    def __init__(self, side=1):
        self.side, self.step = side, {}
    def own(self, z):
        return self.side * z >= 0
    def fit(self, X, y):
        super().fit(X, y)
        self.seen, self.dice = collections.Counter(y.tolist()), random.Random(0)
    def predict(self, X):
        assert self.seen[1]
        return self.step(X @ self.w)
"""
COMMITTEE = """
class Mine:
    def fit(self, X, y):
        kinds = (pipeline.Perceptron, pipeline.KernelPerceptron, pipeline.MultilayerPerceptron)
        self.members = [kind(epochs=5).fit(X, y) for kind in kinds]
    def predict(self, X):
        return sum(member.predict(X) for member in self.members) >= 2
"""


@pytest.mark.parametrize(
    "source",
    [
        KEEPS.format("lambda z: side * z >= 0"),
        KEEPS.format("self.own"),
        KEEPS.format("sign"),
        "class Mine(pipeline.Perceptron): pass",
        "class Mine(pipeline.KernelPerceptron): pass",
        "class Mine(pipeline.MultilayerPerceptron): pass",
        "class Mine(Plane):\n def __init__(self, *some, **more): pass",
        COMMITTEE,
    ],
    ids=["lambda", "method", "function", "plane", "kernel", "network", "kwargs", "committee"],
)
def test_what_is_stored_loads_and_predicts(source):
    last = trained(source, **({"side": -1} if "side" in source else {}))[-1].predictor
    stored = SklearnPredictor.from_arrays(last.arrays() | {"classes": np.arange(2)}, 1.0)
    with plugins.using(plugin(source)):
        load(stored)
    assert np.array_equal(stored.scores(X), last.scores(X))
    assert b'"pipeline.' not in last.stored  # no module of ours, which could move
    is_turned = "side" in source and "side, sign" not in source
    assert np.mean((decide(stored.scores(X)) == Y) != is_turned) > 0.7


def test_models_of_format_2_that_name_our_old_modules_verify(command):
    """Release 0.2.0 made this export, of a subclass of each of our three estimators."""
    export = ROOT / "tests/learners/format-2/estimators.zip"
    with zipfile.ZipFile(export) as archive:
        [name, *_] = (name for name in archive.namelist() if name.endswith("plugin.py"))
        Path("ours.py").write_bytes(archive.read(name))
    found = json.loads(command("verify", export, "--plugin", "ours.py", "--format", "json").out)
    assert [row["verdict"] for row in found] == ["identical"] * 3


def test_a_class_may_have_a_name_in_lower_case():
    assert trained("class mine(Plane): pass", "mine")[-1].predictor.estimator.w.shape == (2,)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def fit(s, X, y): Plane.w = X[0]", "all that it learns on `self`"),
        ("def predict(s, X): return np.random.randint(2, size=len(X))", "predicts differently"),
        (
            "def fit(s, X, y): s.f = lambda X: X[:, 0] > 0\n def predict(s, X): return s.f(X)",
            "Its f can't be stored",
        ),
    ],
)
def test_what_would_not_predict_as_it_scored_is_not_stored(body, message):
    assert message in trained(f"class Mine(Plane):\n {body}")[-1].predictor.why_not_stored


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def predict(s, X): return np.sign(X @ s.w)", r"gave -1.0, but.*2 \* y - 1"),
        ("def predict(s, X): return 1", "one for each row"),
        ("def decision_function(s, X): return np.zeros((2, len(X)))", r"shape \(2, 60\)"),
        ("def decision_function(s, X): return X[:, 0] * np.nan", "gave NaN"),
    ],
)
def test_a_wrong_output_fails_with_advice(body, message):
    with pytest.raises((Failure, ValueError), match=message):
        trained(f"class Mine(Plane):\n {body}")


def test_a_stored_classifier_may_not_name_what_the_plugin_only_imports(monkeypatch):
    given = plugin("from subprocess import Popen")
    monkeypatch.setattr(subprocess.Popen, "__module__", plugins.module_name(given.sha256))
    forged = SklearnPredictor(skops.io.dumps(subprocess.Popen), 2, 1.0, given.sha256)
    monkeypatch.undo()
    with plugins.using(given), pytest.raises(ValueError, match="Popen, which is not safe"):
        load(forged)


STEPS = """
class Mine(Plane):
    def __init__(self, {}=3, shuffle=True):
        self.calls = 0
    def partial_fit(self, X, y, classes=None):
        self.calls, self.w, self.first = self.calls + 1, X.T @ (2 * y - 1), X[0]
"""


def test_its_own_count_of_passes_and_order_are_kept():
    assert trained(STEPS.format("n_iter"))[-1].predictor.estimator.calls == 3
    last = trained(STEPS.format("n_epochs"), n_epochs=5, shuffle=False)[-1].predictor.estimator
    assert last.calls == 5 and np.array_equal(last.first, X[0])
    with pytest.warns(Notice, match="10 calls of partial_fit, and not by its fit"):
        trained(STEPS.format("rounds"))
    with pytest.raises(BadInput, match="epochs is 0"):
        trained(STEPS.format("epochs").replace("(Plane):", ":\n    predict = 0"), epochs=0)


def test_a_subclass_is_trained_by_the_fit_that_it_wrote():
    source = "class Mine(SGDClassifier):\n def fit(s, X, y): s.mine = 1; super().fit(X, y)"
    assert trained(source)[-1].predictor.estimator.mine
    ours = trained("class Mine(pipeline.MultilayerPerceptron): pass", hidden=4)[-1].predictor
    expected = MultilayerPerceptron(hidden=4).fit(X, 1 - Y).decision_function(X)
    assert np.array_equal(ours.scores(X)[:, 0], expected)


@pytest.mark.parametrize(
    "drawn", ["np.random.randn(2)", "[random.random(), 1]", "[self.seed, 1]", "DICE.random(2)"]
)
def test_the_same_seed_gives_the_same_model(drawn):
    source = f"""
DICE = np.random.default_rng(0)
class Mine(Plane):
    def __init__(self, seed=0):
        self.seed = seed
    def fit(self, X, y):
        self.w = np.array({drawn})
"""
    before = random.getstate(), np.random.get_state()[1].tolist()
    a, b, other = (trained(source, seed=s)[-1].predictor.estimator.w.tolist() for s in (1, 1, 2))
    assert a == b and (a == other) == ("DICE" in drawn)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_no_fold_finds_what_another_training_left():
    source = """
class Mine(Plane):
    shared = []
    def fit(self, X, y):
        assert not self.shared
        self.shared.append(X)
        super().fit(X, y)
"""
    with plugins.using(plugin(source)):
        assert result(*MINE[2:], "dataset.folds=3").metrics["val/accuracy"] > 0.7


def test_a_coef_that_holds_a_bias_is_not_drawn_as_the_weights_of_the_features():
    source = "class Mine(Plane):\n def fit(s, X, y): s.w = X[0]; s.coef_ = np.r_[{}s.w]"
    for bias in ("", "1, "):
        with plugins.using(plugin(source.format(bias))):
            found = result(*MINE[2:], "report.plots=true", *FRUIT)
        assert ("weights.png" in found.drawings.files) != bool(bias)


def test_what_it_prints_stays_out_of_the_results_and_a_lambda_reruns(perceptron):
    source = KEEPS.format("lambda z: print('step') or z >= 0") + "print('loaded')"
    Path("mine.py").write_bytes(plugin(source).source)
    Path("rows.csv").write_text("0,1\n1,0\n", encoding="utf-8")
    assert "step" not in perceptron(*MINE).out
    assert "identical" in perceptron("rerun", "last", *MINE[:2]).out
    sys.modules.pop(plugins.module_name(plugin(source).sha256))
    said = perceptron("predict", "last", "rows.csv", *MINE[:2])
    assert said.out == "class,score\nupper,-1.0\nlower,1.0\n"
    assert "step" in said.err and "loaded" in said.err


def test_it_is_said_if_the_plugin_is_not_used_or_has_changed(perceptron):
    Path("mine.py").write_bytes(plugin("class Mine(Plane): pass").source)
    assert "mine.py was not used" in perceptron(*MINE[:4], *QUICK).out
    sweep = perceptron("-m", *MINE).id
    Path("mine.py").write_bytes(plugin("class Mine(Plane): changed = True").source)
    with pytest.warns(Notice, match="differs from the plugin that sweep"):
        perceptron("resume", sweep, "seed=0,1", *MINE[:2])
    assert len(children(sweep)) == 2


@pytest.mark.parametrize(
    ("name", "params"), [("SVC", {"decision_function_shape": "ovo"}), ("NearestCentroid", {})]
)
def test_scores_that_mean_something_else_do_not_decide(name, params):
    x, y = make_blobs(300, centers=[[0, 0], [3, 1], [6, 0]], random_state=0)
    x[:, 1] /= 10
    learner = SklearnLearner(name="sklearn", estimator=name, params=params, log_every=None)
    [last] = learner.checkpoints(Examples(x, y, 1.0), 3, 0)
    assert np.array_equal(decide(last.predictor.scores(x)), last.predictor.estimator.predict(x))


def test_a_changed_plugin_that_cannot_predict_says_why(perceptron, capfd):
    source = KEEPS.format("lambda z: z >= 0")
    Path("mine.py").write_bytes(plugin(source).source)
    Path("rows.csv").write_text("0,1\n", encoding="utf-8")
    perceptron(*MINE, "train.params.side=1")
    for old, new, shown in (
        ("step(X @", "step(X.T @", "in predict"),
        ("side=1", "other=1", "unexpected keyword argument 'side'"),
    ):
        Path("mine.py").write_bytes(plugin(source.replace(old, new)).source)
        with pytest.warns(Notice, match="differs"):
            assert main(["predict", "last", "rows.csv", *MINE[:2]])
        assert shown in capfd.readouterr().err
