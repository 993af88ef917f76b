"""A plugin's classifier on many classes, and each way of storing it, or of not storing it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pipeline
from pipeline.external import loading
from pipeline.model import Model
from pipeline.runtime import plugins
from tests.support import ROOT, children, client, result

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.runtime.progress.Notice")

FRUIT = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv")
MINE = ("--plugin", "mine.py")
SOURCE = b"""
import pickle, threading
import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

class Signs:
    def fit(self, X, y):
        ridge = RidgeClassifier().fit(X, y == 1)
        self.w, self.b = ridge.coef_.ravel(), ridge.intercept_
    def predict(self, X):
        return X @ self.w + self.b >= 0

class Scores(Signs):
    def decision_function(self, X):
        return X @ self.w + self.b

class Strict(Scores):
    def fit(self, X, y):
        assert y.max() == 1, "two classes only"
        super().fit(X, y)

class InPasses(Scores):
    def partial_fit(self, X, y):
        Scores.fit(self, X, y)

class Commonest:
    def fit(self, X, y):
        self.k = np.bincount(y).argmax()
    def predict(self, X):
        return np.full(len(X), self.k)

class Closure:
    def fit(self, X, y):
        self.f = lambda rows: RidgeClassifier().fit(X, y).predict(rows)
    def predict(self, X):
        return self.f(X)

class Locked(Closure):
    def partial_fit(self, X, y):
        self.lock = threading.Lock()
        self.fit(X, y)

class Pickled(Scores):
    def save(self, folder):
        (folder / "deep").mkdir()
        (folder / "deep/model.pkl").write_bytes(pickle.dumps(self))
    @classmethod
    def load(cls, folder):
        loaded = pickle.loads((folder / "deep/model.pkl").read_bytes())
        loaded.came_from_load = True
        return loaded

class Forgetful(Closure):
    def save(self, folder):
        pass
    @classmethod
    def load(cls, folder):
        return cls()

def scaled(kind="Perceptron", random_state=0):
    import pipeline
    return make_pipeline(StandardScaler(), getattr(pipeline, kind)(epochs=3))
"""


def trained_and_loaded(*words):
    with plugins.using(plugins.Plugin("mine.py", SOURCE)):
        found = result(*FRUIT, *words)
        loaded = Model.from_bytes(found.model.to_bytes())
        loading.load(loaded, "it")
    assert np.array_equal(loaded.classify(found.data.test.x)[0], found.evaluation.predicted)
    return found, loaded


@pytest.mark.parametrize("rule", ["Scores", "Strict", "InPasses"])
def test_a_rule_for_two_classes_gets_one_against_the_rest(rule):
    found, loaded = trained_and_loaded(f"train={rule}")
    train, test = found.data.train, found.data.test
    theirs = OneVsRestClassifier(RidgeClassifier()).fit(train.x, train.y)
    assert loaded.classify(test.x)[1] == pytest.approx(theirs.decision_function(test.x), abs=1e-5)


@pytest.mark.system
@pytest.mark.parametrize(
    ("words", "members"),
    [
        ("train=Signs", 3),
        ("train=Commonest", 0),
        ("train=Signs train.one_vs_rest=false", 0),
        ("train=SVC train.one_vs_rest=true", 3),
    ],
)
def test_a_rule_with_no_scores_is_told_from_a_weak_one_for_many_classes(words, members):
    assert len(trained_and_loaded(*words.split())[1].predictor.members) == members


def test_save_and_load_store_it_also_after_folds_have_reloaded_the_plugin():
    _, loaded = trained_and_loaded("train=Pickled", "dataset.folds=2")
    assert [one.came_from_load for one in loaded.predictor.estimator] == [True] * 3


@pytest.mark.system
@pytest.mark.parametrize("kind", ["Perceptron", "KernelPerceptron", "MultilayerPerceptron"])
def test_our_estimators_are_stored_inside_a_pipeline(kind):
    _, loaded = trained_and_loaded("train=scaled", f"train.params.kind={kind}")
    assert type(loaded.predictor.estimator[-1]) is getattr(pipeline, kind)


@pytest.mark.system
@pytest.mark.parametrize("kind", ["Perceptron", "KernelPerceptron", "MultilayerPerceptron"])
def test_mlflow_stores_our_estimators(kind):
    import mlflow.sklearn

    x, y = load_iris(return_X_y=True)
    model = make_pipeline(StandardScaler(), getattr(pipeline, kind)(epochs=3)).fit(x, y)
    trusted = [f"pipeline.estimators.{kind}"]
    mlflow.sklearn.save_model(model, "model", pip_requirements=[], skops_trusted_types=trusted)
    assert np.array_equal(mlflow.sklearn.load_model("model").predict(x), model.predict(x))


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("Locked", "lock, f can't be stored"), ("Forgetful", "Forgetful.load make does not predict")],
)
def test_the_reason_why_it_is_not_stored_is_given(rule, reason):
    with plugins.using(plugins.Plugin("mine.py", SOURCE)):
        assert reason in result(*FRUIT, f"train={rule}").model.why_not_stored


@pytest.mark.system
def test_a_run_without_a_stored_model_finishes_and_reruns(perceptron):
    Path("mine.py").write_bytes(SOURCE)
    said = perceptron(*MINE, *FRUIT, "train=Closure", "report.plots=false")
    assert "This run has no stored model" in said.out
    assert not client().get_run(said.id).outputs.model_outputs
    refusal = perceptron("predict", said.id, ROOT / "examples/fruit.csv", status=2).err
    assert "has no stored model" in refusal
    assert "identical" in perceptron("rerun", said.id, *MINE).out
    Path("mine.py").write_bytes(SOURCE.replace(b".predict(rows)", b".predict(-rows)"))
    assert "differs" in perceptron("rerun", said.id, *MINE, status=1).out


LIGHTGBM = b"""
import lightgbm
from lightgbm import LGBMClassifier

class Boosted(LGBMClassifier):
    def __init__(self, **kwargs):
        super().__init__(**{"verbose": -1, "min_child_samples": 3} | kwargs)

class Native:
    def fit(self, X, y):
        settings = {"objective": "multiclass", "num_class": y.max() + 1, "verbose": -1}
        self.booster = lightgbm.train(settings | {"min_data": 3}, lightgbm.Dataset(X, y), 5)

    def predict(self, X):
        return self.booster.predict(X).argmax(1)
"""
TORCH = b"""
import torch
from torch import nn

class Activation(nn.Module):
    def __init__(self):
        super().__init__()
        self.functions = [nn.functional.relu, nn.functional.gelu, torch.tanh]

    def forward(self, x):
        return sum(function(x) for function in self.functions)

class Net:
    def __init__(self, hidden=8):
        self.hidden, self.device = hidden, torch.device("cpu")

    def layers(self, inputs, outputs):
        hidden = [nn.Linear(inputs, self.hidden), nn.BatchNorm1d(self.hidden), Activation()]
        return nn.Sequential(*hidden, nn.Dropout(0.1), nn.Linear(self.hidden, outputs))

    def fit(self, X, y):
        self.shape = X.shape[1], int(y.max()) + 1
        self.net = self.layers(*self.shape)
        self.optimizer = torch.optim.Adam(self.net.parameters(), 0.05)
        for _ in range(30):
            self.optimizer.zero_grad()
            scores = self.net(torch.tensor(X, dtype=torch.float32))
            nn.functional.cross_entropy(scores, torch.tensor(y)).backward()
            self.optimizer.step()
        self.net.eval()
        return self

    @torch.no_grad()
    def predict_proba(self, X):
        return self.net(torch.tensor(X, dtype=torch.float32)).softmax(1).numpy()

    def predict(self, X):
        return self.predict_proba(X).argmax(1)

class SavedNet(Net):
    def save(self, folder):
        torch.save((self.hidden, self.shape, self.net.state_dict()), folder / "net.pt")

    @classmethod
    def load(cls, folder):
        hidden, shape, state = torch.load(folder / "net.pt")
        model = cls(hidden)
        model.net = model.layers(*shape).eval()
        model.net.load_state_dict(state)
        return model
"""
SERVE = """
import sys; sys.modules['pipeline'] = None
import json, mlflow, pandas
mlflow.set_tracking_uri('sqlite:///mlflow.db')
rows = pandas.read_csv(sys.argv[1]).iloc[:, :-1]
models = [mlflow.pyfunc.load_model(f'runs:/{run}/model') for run in sys.argv[2:]]
print(json.dumps([model.predict(rows).tolist() for model in models]))
"""


@pytest.mark.system
@pytest.mark.parametrize(
    ("library", "names"),
    [
        ("numpy", "Pickled,Scores"),
        ("lightgbm", "LGBMClassifier,Boosted,Native"),
        ("torch", "Net,SavedNet"),
    ],
)
def test_it_is_swept_compared_rerun_and_served(library, names, perceptron):
    pytest.importorskip(library)  # CI installs LightGBM, but not PyTorch, which is too large
    Path("mine.py").write_bytes({"numpy": SOURCE, "lightgbm": LIGHTGBM, "torch": TORCH}[library])
    sweep = perceptron(*MINE, "-m", *FRUIT, f"train={names}", "report.plots=false").id
    assert len(json.loads(perceptron("compare", "--format", "json").out)) == names.count(",") + 1
    assert "identical" in perceptron("rerun", sweep, *MINE).out
    runs, file = [run.info.run_id for run in children(sweep)], ROOT / "examples/fruit.csv"
    tables = [perceptron("predict", run, file, *MINE).out.splitlines()[1:] for run in runs]
    Path("mine.py").unlink()
    served = subprocess.check_output([sys.executable, "-c", SERVE, file, *runs])
    assert json.loads(served) == [[line.partition(",")[0] for line in table] for table in tables]
