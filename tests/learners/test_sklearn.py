"""`train=sklearn` and `--plugin`."""

import json
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import sklearn
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils import all_estimators

import pipeline
from pipeline.datasets.data import Examples
from pipeline.learners.sklearn.learner import SklearnLearner
from pipeline.model import estimator
from pipeline.model.predictor import decide
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime.errors import BadInput
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, artifacts, children, client, in_a_process, result

FRUIT = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv")
MINE = ("--plugin", "rule.py", "train=sklearn", "train.estimator=MyRule")
SMALL = {"n_estimators": 3, "max_iter": 20}


@pytest.fixture
def rule():
    return Path(shutil.copy(ROOT / "examples/my_rule.py", "rule.py"))


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_classifier_predicts_as_itself_also_when_stored(n_classes):
    random, tried = np.random.default_rng(0), 0
    x, y = random.integers(0, 4, (60, 2)) + random.random((60, 2)) / 9, np.arange(60) % n_classes
    for name, kind in all_estimators("classifier"):
        params = {key: value for key, value in SMALL.items() if key in kind._get_param_names()}
        learner = SklearnLearner(name="sklearn", estimator=name, params=params, log_every=None)
        try:
            learner.check()
        except BadInput:
            assert {"estimator", "estimators"} & set(kind._get_param_names()), name
            continue
        [last] = learner.checkpoints(Examples(x, y, 1.0), n_classes, 0)
        arrays = last.predictor.arrays() | {"classes": np.arange(n_classes)}
        own = last.predictor.estimator.predict(x)
        stored = decide(SklearnPredictor.from_arrays(arrays, 1.0).scores(x))
        assert np.array_equal(stored, 1 - own if n_classes == 2 else own), name
        tried += 1
    assert tried >= 30


@pytest.mark.parametrize(
    "words",
    [
        ["train.params.categorical_features=[0]"],
        ["train.params.scoring=accuracy", "train.params.early_stopping=true"],
    ],
)
def test_boosting_is_stored_with_any_arguments(words, perceptron):
    rows = "".join(f"{n % 3},{n * 7 % 31 / 3},{'ab'[n % 3 == 0]}\n" for n in range(90))
    Path("rows.csv").write_text(f"kind,size,class\n{rows}", "utf-8")
    data = ("dataset=file", "dataset.path=rows.csv", "dataset.scale=none", "dataset.group=none")
    boosting = ("train.estimator=HistGradientBoostingClassifier", "train.params.max_iter=9")
    with warnings.catch_warnings(action="ignore"):
        perceptron(*data, "train=sklearn", *boosting, *words, *QUICK)
        assert pipeline.load_model("last").predict([[0, 1], [1, 1]]).tolist() == ["b", "a"]
        assert "identical" in perceptron("rerun", "last").out


def test_a_model_that_would_not_load_is_not_stored(monkeypatch):
    monkeypatch.setattr(estimator, "TRUSTED", re.compile("nothing"))
    reason = result("train=DecisionTreeClassifier").model.why_not_stored
    assert "A stored copy of DecisionTreeClassifier does not predict" in reason


def test_only_the_stored_model_is_checked_and_not_those_of_folds(perceptron, monkeypatch):
    dumped, dumps = [], skops.io.dumps
    monkeypatch.setattr(skops.io, "dumps", lambda value: dumped.append(value) or dumps(value))
    perceptron("train=sklearn", "dataset.folds=3", *QUICK)
    assert len(dumped) == 1


def test_an_ignored_argument_is_told_once():
    words = ("train.estimator=LogisticRegression", "train.params.n_jobs=2", "dataset.folds=3")
    with pytest.warns(Notice, match="n_jobs.*no effect") as told:
        result("train=sklearn", *words)
    assert len(told) == 1


@pytest.mark.system
def test_an_ignored_argument_is_told_once_from_workers():
    words = ("-m", "train=sklearn", "train.params.n_jobs=2", "seed=0,1", "hydra/launcher=joblib")
    assert in_a_process(*words, *QUICK).err.count("The classifier warns: 'n_jobs'") == 1


def test_every_python_gets_the_same_scikit_learn():
    pins = re.findall(
        "^scikit-learn.*", (ROOT / "constraints.txt").read_text("utf-8"), re.MULTILINE
    )
    assert re.fullmatch(r"scikit-learn==[\d.]+", " ".join(pins))


@pytest.mark.skipif(sklearn.__version__ != "1.9.1", reason="it needs the pinned scikit-learn")
def test_a_model_of_another_scikit_learn_names_both_versions(perceptron):
    """The export has a forest, which 1.9 can't load, and a LogisticRegression, which it can."""
    export = ROOT / "tests/learners/format-2/scikit-learn-1.10.zip"
    both = "stored with scikit-learn 1.10.0, and this is 1.9.1. Install scikit-learn==1.10.0"
    with pytest.warns(Notice, match=both):
        verified = perceptron("verify", export, "--format", "json").out
    assert [row["verdict"] for row in json.loads(verified)] == ["identical"] * 2
    assert verified.count("not checked: its stored model") == 1
    perceptron("import", export)
    with pytest.raises(BadInput, match=both):
        pipeline.load_model("RandomForestClassifier-estimators2-s0")


def test_it_gets_the_same_scaled_rows_and_the_seed():
    found = result(*FRUIT, "train=sklearn", "train.estimator=SVC", "train.params.C=0.1", "seed=7")
    data = found.data
    theirs = SVC(C=0.1).fit(data.train.x, data.train.y).score(data.test.x, data.test.y)
    assert found.metrics["test/accuracy"] == theirs
    assert found.model.predictor.estimator.random_state == 7


def test_a_stored_classifier_may_hold_no_function():
    sprung = skops.io.dumps(make_pipeline(FunctionTransformer(shutil.rmtree), SVC()))
    with pytest.raises(ValueError, match=r"shutil\.rmtree"):
        SklearnPredictor(sprung, 2, 1.0).scores(np.zeros((1, 1)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.estimator=svc", "Did you mean SVC?"),
        ("train.estimator=MyRule", "--plugin"),
        ("train.params.c=1", "no argument c"),
        ("-m train.params.C=1,-1", "must be a float in the range"),
        ("train.params.random_state=1", "Set seed=N"),
        ("train.estimator=VotingClassifier", "needs train.params.estimators"),
        ("train.learning_rate=2", "train=sklearn has no train.learning_rate"),
        ("--plugin absent.py", "absent.py"),
    ],
)
def test_a_wrong_name_or_argument_is_refused_before_any_job(words, message, command, folder):
    assert message in command("train=sklearn", *words.split(), status=2).err
    assert not list(folder.iterdir())


def test_a_sweep_sets_baselines_beside_ours_and_reruns(perceptron):
    learners = ("train=averaged,sklearn", "train.estimator=SVC,GaussianNB", "train.params.C=1,10")
    said = perceptron("-m", *FRUIT, "dataset.folds=3", *learners, *QUICK)
    assert len(children(said.id)) == 4 and "SVC C=1" in said.out
    assert "judged on their predictions" in perceptron("rerun", "last").out


def test_a_plugin_gets_a_curve_and_is_asked_for_again(perceptron, rule):
    run = perceptron(*MINE, *FRUIT, "train.params.epochs=4", "report.replay=true").id
    assert (artifacts(run) / "plugin.py").read_bytes() == rule.read_bytes()
    assert {"replay.html", "learning_curve.png"} <= {file.name for file in artifacts(run).iterdir()}
    assert [p.step for p in client().get_metric_history(run, "train/accuracy")] == [
        48,
        96,
        144,
        192,
    ]
    assert "--plugin rule.py" in client().get_run(run).data.tags["command"]
    predict = ("predict", run, ROOT / "examples/fruit.csv")
    for words in (("rerun", run), predict):
        assert "--plugin" in perceptron(*words, status=2).err
    assert json.loads(perceptron("compare", run, "--format", "json").out)[0]["n"] == 1
    assert "identical" in perceptron("rerun", run, "--plugin", rule, *QUICK).out
    before = perceptron(*predict, "--plugin", rule).out

    edit(rule, "self.w[said] -= self.rate * x", "self.w[said] += self.rate * x")
    with pytest.warns(Notice, match="differs from the plugin"):
        assert perceptron(*predict, "--plugin", rule).out == before  # it predicts as it did
    with pytest.warns(Notice, match="differs from the plugin"):
        assert "plugin changed" in perceptron("rerun", run, "--plugin", rule, *QUICK, status=1).out


@pytest.mark.parametrize(
    ("old", "new", "status", "shown"),
    [
        ("-= self.rate * x", "-= self.rat * x", 1, "self.w[said] -= self.rat * x"),
        ("@ self.w.T", "@ self.w", 1, "in decision_function"),
        ("import numpy as np", "import numpy as", 2, "SyntaxError"),
    ],
)
def test_an_error_in_it_shows_the_users_own_traceback(
    old, new, status, shown, rule, perceptron, capfd
):
    from pipeline.cli import main

    edit(rule, old, new)
    assert main([*MINE, *QUICK, "dataset=xor"]) == status
    error = capfd.readouterr().err
    assert shown in error and "rule.py" in error and "learner.py" not in error


@pytest.mark.system
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_it_reaches_the_workers_and_is_served_without_us(launcher, perceptron, rule):
    edit(rule, "rate, epochs\n", "rate, epochs\n        self.scaled = lambda z: rate * z\n")
    edit(rule, "with_bias(X) @ self.w.T", "self.scaled(with_bias(X) @ self.w.T)")
    sweep = perceptron("-m", *MINE, "seed=0,1", f"hydra/launcher={launcher}").id
    run = children(sweep)[0].info.run_id
    expected = pipeline.load_model(run, plugin="rule.py").predict([[2, 0], [-2, 0]])
    rule.unlink()
    code = (
        "import sys; sys.modules['pipeline'] = None; import mlflow, numpy; "
        "mlflow.set_tracking_uri('sqlite:///mlflow.db'); "
        f"model = mlflow.pyfunc.load_model('runs:/{run}/model'); "
        "print(*model.predict(numpy.array([[2, 0], [-2, 0]])))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == list(
        expected
    )
