import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from pipeline.datasets.data import Examples
from pipeline.evaluation import separability
from pipeline.evaluation.separability import Inseparable, Separable, Undecided, decide
from tests.support import QUICK, SAMPLE, SHARED, needs_shared, result


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    y = np.arange(draw(st.integers(2, 24))) % 2
    x = random.integers(-4, 5, (len(y), draw(st.integers(1, 6)))) + y[:, None] * draw(
        st.integers(0, 4)
    )
    return x.astype(float), y


def by_linear_program(x, y):
    rows = (2 * y[:, None] - 1) * np.column_stack([x, np.ones(len(y))])
    return linprog(np.zeros(rows.shape[1]), rows, -np.ones(len(y)), bounds=(None, None)).success


@given(problems())
def test_agrees_with_a_linear_program_and_the_proof_holds(problem):
    x, y = problem
    answer = decide(Examples(x, y, 1.0))
    if by_linear_program(x, y):
        assert isinstance(answer, Separable) and answer.widest
        for row, label in zip(x, y, strict=True):
            z = sum(
                Fraction(a) * Fraction(b) for a, b in zip([*row, 1], answer.vector, strict=True)
            )
            assert z * (1 - 2 * label) >= answer.margin * (1 - 1e-9) > 0
    else:
        assert isinstance(answer, Inseparable) and (answer.shares > 0).all()
        for label in (0, 1):
            own = y[answer.rows] == label
            assert answer.shares[own].sum() == pytest.approx(1)
            assert answer.shares[own] @ x[answer.rows[own]] == pytest.approx(answer.point, abs=1e-8)


@given(
    problems(), st.lists(st.integers(-60, 60), min_size=6, max_size=6), st.sampled_from([0, 2**30])
)
def test_bad_scales_never_give_a_wrong_answer(problem, powers, shift):
    x, y = problem
    answer = decide(Examples((x + shift) * 2.0 ** np.array(powers[: x.shape[1]]), y, 1.0))
    assert isinstance(answer, (Separable if by_linear_program(x, y) else Inseparable) | Undecided)


def test_a_hair_of_a_gap_is_not_called_an_overlap():
    answer = decide(Examples(np.array([[-1e6], [0], [1e-12], [1e6]]), np.array([0, 0, 1, 1]), 1.0))
    assert not isinstance(answer, Inseparable)


@pytest.mark.parametrize("seed", range(4))
def test_no_run_exceeds_novikoffs_bound(seed):
    words = ("dataset=mnist_2v5", SAMPLE, "train=classic", "train.epochs=9999", f"seed={seed}")
    found = result(*words, "report.separability=true")
    assert found.training.last.stop_reason == "converged"
    assert found.training.last.updates <= found.metrics["data/mistake_bound"]


def test_a_sweep_decides_once_for_each_dataset(perceptron, monkeypatch):
    calls = []
    monkeypatch.setattr(separability, "decide", lambda rows: calls.append(rows) or decide(rows))
    perceptron("-m", "seed=0,1,2", "dataset.seed=71,72", "report.separability=true", *QUICK)
    assert len(calls) == 2


@needs_shared
@pytest.mark.parametrize(
    ("words", "separable"),
    [
        (("sonar.csv",), 1),
        (("banknote_authentication.csv",), 0),
        (("heart_scale",), 0),
        (("iris.data", "dataset.pair=[Iris-setosa,Iris-versicolor]"), 1),
        (("iris.data", "dataset.pair=[Iris-versicolor,Iris-virginica]"), 0),
    ],
)
def test_public_tables(words, separable):
    whole = ("dataset=file", "dataset.test_fraction=0", "report.separability=true")
    found = result(*whole, f"dataset.path={SHARED}/tables/{words[0]}", *words[1:])
    assert found.metrics["data/separable"] == separable


@needs_shared
@pytest.mark.system
def test_exactly_seven_pairs_of_digits_are_inseparable():
    found = {
        pair: result(
            "dataset=mnist_pair", f"dataset.pair={pair}", "report.separability=true"
        ).metrics
        for pair in map("v".join, itertools.combinations("0123456789", 2))
    }
    inseparable = [pair for pair, metrics in found.items() if not metrics["data/separable"]]
    assert inseparable == ["2v3", "2v8", "3v5", "3v8", "4v9", "5v8", "7v9"]
    for pair, margin in {"0v1": 0.3944, "2v5": 0.01428, "6v7": 0.3486, "1v8": 0.00546}.items():
        assert found[pair]["data/max_margin"] == pytest.approx(margin, rel=0.01)
    assert found["0v1"]["data/mistake_bound"] == pytest.approx(296.12 / 0.3944**2, rel=0.01)


@pytest.mark.parametrize("unit", [1.0, 255.0])
def test_novikoffs_bound_is_the_square_of_the_radius_over_the_margin(unit):
    """With the bias input, the rows are (1, 1), (7, 1) and (−1, 1). The best plane is x = 0."""
    examples = Examples(unit * np.array([[1.0], [7.0], [-1.0]]), np.array([0, 0, 1]), unit)
    expected = {"data/separable": 1, "data/max_margin": 1, "data/mistake_bound": 7**2 + 1**2}
    assert separability.metrics(decide(examples)) == pytest.approx(expected)


def test_a_plane_that_separates_but_is_not_the_best_gives_no_max_margin(monkeypatch):
    """The solver is made to return a poor plane. The best one, x = 0, has the margin 1."""
    poor = np.arange(2), np.array([0.5, 0.5]), np.array([1.0, 0.5])
    monkeypatch.setattr(separability, "_nearest_point", lambda _: poor)
    found = separability.metrics(decide(Examples(np.array([[1.0], [-1.0]]), np.arange(2), 1.0)))
    assert set(found) == {"data/separable", "data/mistake_bound"}
