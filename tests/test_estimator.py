import ast
import inspect
import pickle
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from pipeline import KernelPerceptron, MultilayerPerceptron, Perceptron
from tests.support import ROOT, config, result

CLASSES = {"classic": Perceptron, "kernel": KernelPerceptron, "mlp": MultilayerPerceptron}


@parametrize_with_checks(
    [
        Perceptron(),
        Perceptron(keep="average", margin=1.0, init="random", balance=True),
        KernelPerceptron(),
        MultilayerPerceptron(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_partial_fit_says_why_a_model_from_skops_cannot_go_on():
    from skops import io

    x, y = [[0, 0], [1, 1]], [0, 1]
    model = io.loads(io.dumps(Perceptron().fit(x, y)), trusted=["pipeline.estimators.Perceptron"])
    with pytest.raises(ValueError, match="Save it with pickle"):
        model.partial_fit(x, y)


def test_agrees_with_scikit_learns_perceptron():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(200, 20)), np.append("a", random.choice(["a", "b"], 199))
    theirs = linear_model.Perceptron(shuffle=False, max_iter=4, tol=None).fit(x, y)
    ours = Perceptron(shuffle=False, epochs=4).fit(x, y)  # a negative comes first, so z = 0 agrees
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    assert np.array_equal(ours.predict(x), theirs.predict(x))


def test_gives_the_weights_of_a_run():
    run = result("train=pocket", "seed=3")
    ours = Perceptron(keep="best", random_state=3).fit(run.data.train.x, 1 - run.data.train.y)
    assert np.array_equal(np.append(ours.coef_, ours.intercept_), run.model.weights[0])


@pytest.mark.parametrize("name", ["kernel", "mlp"])
def test_the_others_give_the_scores_of_a_run(name):
    run = result("dataset=moons", f"train={name}", "train.epochs=5", "seed=3")
    ours = CLASSES[name](epochs=5, random_state=3).fit(run.data.train.x, 1 - run.data.train.y)
    x = run.data.test.x
    assert np.array_equal(ours.decision_function(x), run.model.scores(x)[:, 0])


@pytest.mark.parametrize("name", CLASSES)
def test_its_arguments_are_the_keys_of_the_config_and_documented(name):
    defaults = {key: p.default for key, p in inspect.signature(CLASSES[name]).parameters.items()}
    keys = config(f"train={name}").train.model_dump(
        exclude={"name", "jitter"}
    )  # rows are no images
    assert defaults == keys | {"random_state": 0}
    documented = re.findall(r"^ *(\w+) : .*default=(.*)", CLASSES[name].__doc__, re.MULTILINE)
    assert {key: ast.literal_eval(value) for key, value in documented} == defaults


def blobs():
    y = np.arange(90) % 3
    return np.random.default_rng(0).normal(size=(90, 4)) + 2 * np.eye(4)[y], y


@pytest.mark.parametrize("kind", [Perceptron, KernelPerceptron])
@pytest.mark.parametrize("keep", ["last", "average"])
def test_partial_fit_in_pieces_is_fit(kind, keep):
    x, y = blobs()
    whole, pieces = (kind(epochs=2, shuffle=False, keep=keep) for _ in range(2))
    for rows in np.split(np.arange(90), [1, 40]) * 2:
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(x[rows], y[rows], [0, 1, 2])))
    assert pieces.n_updates_ == whole.fit(x, y).n_updates_
    np.testing.assert_allclose(pieces.decision_function(x), whole.decision_function(x), atol=1e-9)


def test_a_network_learns_in_pieces_at_the_rate_that_is_set():
    (x, y), model = blobs(), MultilayerPerceptron(hidden=16)
    for rows in np.split(np.arange(90), 3) * 5:
        model.partial_fit(x[rows], y[rows], [0, 1, 2])
    before = model.predict_proba(x)
    assert model.score(x, y) > 0.85
    after = model.set_params(learning_rate=1e-12).partial_fit(x, y).predict_proba(x)
    np.testing.assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_networks_attributes_give_its_probabilities(n_classes):
    x, y = blobs()
    model = MultilayerPerceptron(hidden=5, epochs=3).fit(x, y % n_classes)
    (first, second), (first_bias, second_bias) = model.coefs_, model.intercepts_
    z = np.maximum(x @ first + first_bias, 0) @ second + second_bias
    np.testing.assert_allclose(model.predict_proba(x), softmax(z, axis=1), atol=1e-5)


def test_partial_fit_ignores_nothing():
    x, y = blobs()
    assert not hasattr(Perceptron(keep="best"), "partial_fit")
    with pytest.raises(ValueError, match="classes must be passed"):
        Perceptron().partial_fit(x, y)
    with pytest.raises(ValueError, match="y has 2, which is not among"):
        Perceptron().partial_fit(x, y, [0, 1])
    with pytest.raises(ValueError, match="degree can't change"):
        KernelPerceptron().fit(x, y).set_params(degree=2).partial_fit(x, y)


@pytest.mark.parametrize("kind", CLASSES.values())
def test_a_fitted_classifier_lets_go_of_the_rows(kind):
    x, y = blobs()
    model, rows = kind(epochs=2, log_every=1).fit(x, y), weakref.ref(x)
    del x
    assert rows() is None and len(model.history_) == 3


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import pipeline", {"numpy", "pydantic"}),
        ("from pipeline import Perceptron", {"hydra", "mlflow", "matplotlib"}),
        ("from tests.support import config as c; c('train=kernel'); c('train=mlp')", {"numba"}),
        ("from pipeline.cli import main; main(['--help']); main(['seed=-1'])", {"mlflow", "numpy"}),
        ("from pipeline.cli import main; main(['--help'])", {"pydantic"}),
    ],
)
def test_imports_stay_light(code, absent):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True, cwd=ROOT
    )
    assert not absent & set(modules.splitlines()[-1].split())
