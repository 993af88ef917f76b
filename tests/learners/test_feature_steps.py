"""`features.steps`, against scikit-learn's own pipelines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pipeline import stages
from pipeline.config import classes
from pipeline.external import loading
from pipeline.hydra_app import compose
from pipeline.model import Model
from pipeline.model.sparse import is_sparse
from pipeline.plots import RUN_PLOTS
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.support import ROOT, SAMPLE, config, result

FRUIT = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv")
SOURCE = b"""
import numpy as np

class PCA:
    def __init__(self, size=3):
        self.size = size
    def fit(self, X, y):
        self.w = np.random.randn(X.shape[1], self.size)
    def transform(self, X):
        X *= 2
        return X @ self.w

class Shorter(PCA):
    def transform(self, X):
        return X[1:]

class Closure(PCA):
    def fit(self, X, y):
        self.transform = lambda rows: rows - X[0]

def first_is_best(X, y):
    return -np.arange(X.shape[1])
"""


def with_plugin():
    return plugins.using(plugins.Plugin("mine.py", SOURCE))


def reloaded(model):
    loaded = Model.from_bytes(model.to_bytes())
    loading.load(loaded, "it")
    return loaded


@pytest.mark.system
def test_a_stored_model_scores_as_the_same_pipeline_of_scikit_learn():
    steps = ("features.steps=[SelectKBest,PCA]", "features.degree=2")
    params = ("features.params.SelectKBest.k=50", "features.params.PCA.n_components=4")
    found = result("dataset=mnist_2v5", SAMPLE, *steps, *params, "train=RidgeClassifier")
    train, test = found.data.train, found.data.test
    products = PolynomialFeatures(2, include_bias=False)
    theirs = make_pipeline(SelectKBest(k=50), PCA(4), products, RidgeClassifier())
    expected = theirs.fit(train.x / 255, 1 - train.y).decision_function(test.x / 255)
    assert reloaded(found.model).scores(test.x)[:, 0] == pytest.approx(expected)


def test_feature_selection_on_noise_scores_at_chance():
    x, y = np.random.default_rng(0).normal(size=(200, 2000)), np.arange(200) % 2
    np.savez("noise.npz", x=x, y=y)
    data = ("dataset=file", "dataset.path=noise.npz", "dataset.group=none", "dataset.folds=4")
    steps = ("features.steps=[SelectKBest]", "features.params.SelectKBest.k=40")
    found = result(*data, *steps, "train=RidgeClassifier")
    assert abs(found.metrics["val/accuracy"] - 0.5) < 0.1
    leaked = SelectKBest(k=40).fit_transform(x, y)
    assert cross_val_score(RidgeClassifier(), leaked, y, cv=4).mean() > 0.75


@pytest.mark.system
def test_the_seed_decides_a_random_step_and_other_steps_are_shared():
    def digest(step, seed, memo):
        words = (f"features.steps={step}", "train=classic", "train.shuffle=false", f"seed={seed}")
        found = stages.run(config(*words, "report.plots=false"), memo)
        return found.model.sha256, found.examples

    memo = Memo()
    a, b, other = (digest("RBFSampler", seed, Memo())[0] for seed in (1, 1, 2))
    assert a == b
    assert a != other
    assert digest("Normalizer", 1, memo)[1] is digest("Normalizer", 2, memo)[1]


@pytest.mark.system
@pytest.mark.parametrize("learner", ["averaged", "kernel", "LinearSVC", "GaussianNB"])
def test_sparse_rows_go_into_a_step_and_come_out(learner):
    steps = "features.steps=[KBinsDiscretizer,StandardScaler,Binarizer,OneHotEncoder,MaxAbsScaler]"
    found = result("dataset=moons", steps, f"train={learner}")
    assert is_sparse(found.model.transforms[0].apply(found.data.test.x))
    predicted = reloaded(found.model).classify(found.data.test.x)[0]
    assert np.array_equal(predicted, found.evaluation.predicted)
    assert found.metrics["test/accuracy"] > 0.8


@pytest.mark.system
@pytest.mark.filterwarnings("ignore")
def test_every_transformer_that_fits_is_stored():
    fitted = []
    for name, kind in classes.of_sklearn("transformer").items():
        values = {"n_components": 2, "estimator": "LogisticRegression", "n_features_to_select": 1}
        own = classes.arguments(kind).keys() & values.keys()
        params = [f"features.params.{name}.{key}={values[key]}" for key in own]
        try:
            found = result(*FRUIT, f"features.steps=[MinMaxScaler,{name}]", *params)
        except (BadInput, ValueError):
            continue
        assert not found.model.why_not_stored or name == "Birch"  # skops refuses that one
        fitted.append(name)
    assert len(fitted) > 50


@pytest.mark.system
def test_the_plugins_step_wins_is_seeded_and_may_change_its_rows():
    with with_plugin():
        found, again = (result(*FRUIT, "features.steps=[PCA]") for _ in range(2))
        predicted = reloaded(found.model).classify(found.data.test.x)[0]
        replayed = config(*FRUIT, "features.steps=[PCA]")
    assert found.metrics["data/features"] == 3
    assert found.model.sha256 == again.model.sha256
    assert np.array_equal(predicted, found.evaluation.predicted)
    with pytest.raises(BadInput, match="PCA is a plugin's"):
        stages.load(replayed, Memo())


@pytest.mark.system
def test_an_argument_can_name_a_function_of_the_plugin():
    params = (
        "features.params.SelectKBest.score_func=first_is_best",
        "features.params.SelectKBest.k=1",
    )
    with with_plugin():
        found = result(*FRUIT, "features.steps=[SelectKBest]", *params)
        selected = reloaded(found.model).transforms[0].apply(found.data.test.x)
    assert np.array_equal(selected, found.data.test.x[:, :1])


def test_a_step_that_cannot_be_stored_leaves_the_run_without_a_model():
    with with_plugin():
        assert "Closure" in result("features.steps=[Closure]").model.why_not_stored


def test_in_a_sweep_the_arguments_go_to_the_jobs_with_that_step():
    words = ["-m", "features.steps=[],[PCA],[Normalizer]", "features.params.PCA.n_components=1,2"]
    configs = compose.Composer(compose.parse_flags(words)).request().configs
    assert [(c.features.steps, c.features.params) for c in configs] == [
        ((), {}),
        (("PCA",), {"PCA": {"n_components": 1}}),
        (("PCA",), {"PCA": {"n_components": 2}}),
        (("Normalizer",), {}),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("features.steps=[pca]", "Did you mean PCA"),
        ("features.steps=[TSNE]", "can't transform new rows"),
        ("features.params.PCA.n_components=1", "features.steps is empty"),
        ("features.steps=[PCA] features.params.n_components=1", "belongs to a step"),
        ("features.steps=[PCA] features.params.PCA.components=1", "It has n_components"),
        ("features.steps=[PCA] features.params.PCA.n_components=-1", "In features.params.PCA"),
        ("features.steps=[PCA] features.params.PCA.n_components=9", "40 rows of 2 features"),
        ("features.steps=[NMF]", "Put MinMaxScaler before it"),
        (f"dataset=mnist {SAMPLE} features.steps=[PolynomialFeatures]", "more than the limit"),
    ],
)
def test_a_wrong_step_or_argument_is_refused(words, message):
    with pytest.raises(BadInput, match=message):
        result(*words.split())


def test_a_step_must_keep_the_rows():
    with with_plugin(), pytest.raises(ValueError, match="one row for each"):
        result("features.steps=[Shorter]")


@pytest.mark.system
def test_no_plot_takes_the_features_of_a_step_for_the_columns():
    """PCA keeps the number of columns here, so only the model can tell that they are others."""
    assert "weights" in RUN_PLOTS.names(result(*FRUIT))
    assert "weights" not in RUN_PLOTS.names(result(*FRUIT, "features.steps=[PCA]"))


@pytest.mark.system
def test_the_legend_of_a_boundary_names_no_support_vectors_that_a_step_has_moved():
    figure = RUN_PLOTS.figure(
        result("dataset=moons", "train=kernel", "features.steps=PCA"), "boundary"
    )
    assert not [text for text in figure.findobj(Text) if "heavier" in text.get_text()]


@pytest.mark.system
def test_the_steps_are_rerun_and_applied_by_predict_and_by_the_mlflow_model(perceptron):
    Path("mine.py").write_bytes(SOURCE)
    mine, file = ("--plugin", "mine.py"), ROOT / "examples/fruit.csv"
    steps = ("features.steps=[Normalizer,PCA]", "features.params.PCA.size=8")
    run = perceptron(*mine, *FRUIT, *steps, "train.tune.margin=[0,1]", "report.replay=true").id
    assert "judged on their predictions" in perceptron("rerun", run, *mine).out
    assert "--plugin" in perceptron("predict", run, file, status=2).err
    lines = perceptron("predict", run, file, *mine).out.splitlines()[1:]
    code = (
        "import sys; sys.modules['pipeline'] = None; import json, mlflow, pandas; "
        "mlflow.set_tracking_uri('sqlite:///mlflow.db'); "
        f"model = mlflow.pyfunc.load_model('runs:/{run}/model'); "
        "print(json.dumps(model.predict(pandas.read_csv(sys.argv[1]).iloc[:, :-1]).tolist()))"
    )
    served = json.loads(subprocess.check_output([sys.executable, "-c", code, file]))
    assert served == [line.partition(",")[0] for line in lines]
