"""The rules in examples/, each against a reference that is computed in another way."""

import runpy
import shlex
import shutil

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier

from pipeline.learners.linear import textbook
from pipeline.runtime.progress import Notice
from tests.support import QUICK, ROOT, client

RULES = {"voted": "Voted", "passive_aggressive": "PassiveAggressive", "winnow": "Winnow"}
STREAM = np.random.RandomState(0)
X, NEW = STREAM.normal(size=(2, 80, 4))
Y = (X @ [1, -2, 0.5, 0] + STREAM.normal(size=80) > 0.5).astype(int)
PASSES = 3


def with_ones(x):
    return np.c_[x, np.ones(len(x))]


def trained(file, **arguments):
    rule = runpy.run_path(str(ROOT / "examples" / f"{file}.py"))[RULES[file]](**arguments)
    for _ in range(PASSES):
        rule.partial_fit(X, Y, [0, 1])
    return rule


def test_voted_gives_a_vote_to_the_textbooks_plane_after_each_example():
    w, votes = np.zeros(5), np.zeros(len(NEW))
    for x, y in [*zip(X, Y, strict=True)] * PASSES:
        textbook.learn(w, x, 1 if y else -1)
        votes += np.where(with_ones(NEW) @ w >= 0, 1, -1)
    assert trained("voted").decision_function(NEW).tolist() == votes.tolist()


@pytest.mark.parametrize("limit", [0.05, 10])
def test_passive_aggressive_is_scikit_learns(limit):
    reference = SGDClassifier(
        penalty=None, learning_rate="pa1", eta0=limit, fit_intercept=False, shuffle=False
    )
    for _ in range(PASSES):
        reference.partial_fit(with_ones(X), Y, [0, 1])
    expected = reference.decision_function(with_ones(NEW))
    assert trained("passive_aggressive", C=limit).decision_function(NEW) == pytest.approx(expected)


def test_winnow_is_the_sinh_of_the_sum_of_its_mistakes():
    total = np.zeros(5)
    for x, y in [*zip(with_ones(X), Y, strict=True)] * PASSES:
        if (np.sinh(np.log(1.5) * total) @ x >= 0) != y:
            total += x if y else -x
    expected = with_ones(NEW) @ (2 * np.sinh(np.log(1.5) * total))
    assert trained("winnow", alpha=1.5).decision_function(NEW) == pytest.approx(expected)


@pytest.mark.system
@pytest.mark.parametrize("file", RULES)
def test_the_command_in_the_file_learns_and_reruns(perceptron, file):
    shutil.copytree(ROOT / "examples", "examples")
    _, *words = shlex.split((ROOT / "examples" / f"{file}.py").read_text("utf-8").splitlines()[2])
    run = perceptron(*words, "dataset=mnist_1v0", "dataset.source=sample", *QUICK)
    assert client().get_run(run.id).data.metrics["test/accuracy"] > 0.97
    assert "identical" in perceptron("rerun", run.id, *words[:2]).out


@pytest.mark.system
@pytest.mark.parametrize("file", RULES)
def test_more_classes_are_learned_one_against_the_rest_with_no_notice(perceptron, file, recwarn):
    rule = ("--plugin", ROOT / "examples" / f"{file}.py", f"train={RULES[file]}")
    run = perceptron(*rule, "dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", *QUICK)
    assert client().get_run(run.id).data.metrics["test/accuracy"] > 0.9
    assert Notice not in [warning.category for warning in recwarn]
