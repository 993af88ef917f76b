import inspect
import subprocess
import sys

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks

from pipeline import KernelPerceptron, MultilayerPerceptron, Perceptron
from tests.support import config, result


@parametrize_with_checks(
    [
        Perceptron(),
        Perceptron(keep="average", margin=1.0, init="random", balance=True),
        KernelPerceptron(),
        MultilayerPerceptron(hidden=32, epochs=20),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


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


def test_its_defaults_are_those_of_the_config():
    defaults = {name: p.default for name, p in inspect.signature(Perceptron).parameters.items()}
    assert defaults == config("train=classic").train.model_dump(exclude={"name"}) | {
        "random_state": 0
    }


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import pipeline", {"numpy", "pydantic"}),
        ("from pipeline import Perceptron", {"hydra", "mlflow", "matplotlib"}),
        ("from pipeline.cli import main; main(['--help']); main(['seed=-1'])", {"mlflow", "numba"}),
    ],
)
def test_imports_stay_light(code, absent):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not absent & set(modules.splitlines()[-1].split())
