"""The compiled learners against the textbook's rule, in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.datasets.data import Examples, normal, random_stream
from pipeline.learners.linear import textbook
from pipeline.learners.linear.fast import CompiledLinear
from pipeline.learners.linear.learner import Lesson, LinearEpochLearner
from pipeline.model.linear import Linear
from pipeline.runtime.errors import Failure
from tests.support import SAMPLE, needs_shared, result

COMMON = {"init_scale": 1.0, "log_every": None}


class Naive:
    def __init__(self, examples, n_classes, rule, seed):
        unit = Fraction(examples.bias)
        self.x = [[Fraction(float(v)) / unit for v in row] for row in examples.x]
        self.y, self.rule, self.updates = examples.y, rule, 0
        shape = (1 if n_classes == 2 else n_classes, len(self.x[0]) + 1)
        start = normal(random_stream(seed, "init"), shape) * (rule.init == "random")
        self.w = np.array([[Fraction(v) for v in row] for row in start])

    def show(self, i, k):
        t = 1 if self.y[i] == k else -1
        rate = Fraction(self.rule.learning_rate)
        self.updates += textbook.learn(self.w[k], self.x[i], t, rate, self.rule.margin)

    def right(self):
        z = np.array([textbook.augment(x) for x in self.x]) @ self.w.T
        return ((z[:, 0] < 0 if len(self.w) == 1 else z.argmax(axis=1)) == self.y).sum()

    def passes(self, stream):
        total, seen, best, most = 0 * self.w, 0, None, -1
        for _ in range(self.rule.epochs):
            before, rows = self.updates, len(self.y)
            for i in stream.permutation(rows) if self.rule.shuffle else range(rows):
                for k in range(len(self.w)):
                    self.show(i, k)
                total, seen = total + self.w, seen + 1
            if self.right() > most:
                best, most = self.w.copy(), self.right()
            if self.updates == before:
                break
        return {"last": self.w, "average": total / seen, "best": best}[self.rule.keep]

    def lesson(self, stream):
        rows = np.argsort(self.y, kind="stable")
        for _ in range(self.rule.iterations):
            for k in range(len(self.w)):
                for side in (rows[self.y[rows] == k], rows[self.y[rows] != k]):
                    self.show(side[int(stream.random_sample() * len(side))], k)
        return self.w


@st.composite
def problems(draw):
    """Floats are eighths, so that a tie is a tie in both arithmetics."""
    n_classes, width = draw(st.sampled_from([2, 2, 3, 6])), draw(st.sampled_from([1, 3, 16, 35]))
    kind, random = draw(st.sampled_from("Bfd")), np.random.default_rng(draw(st.integers(0, 999)))
    y = np.concatenate([np.arange(n_classes), random.integers(n_classes, size=5)]).astype(np.int32)
    x = random.integers(256, size=(len(y), width)) * (random.random((len(y), 1)) > 0.2)
    examples = (
        Examples(x.astype(kind), y, 255.0)
        if kind == "B"
        else Examples(((x - 99 * (x > 0)) / 8).astype(kind), y, 1.0)
    )
    settings = {
        "learning_rate": draw(st.sampled_from([1.0, 0.25, 4.0])),
        "margin": draw(st.sampled_from([0.0, 0.0, 1.5])),
        "init": draw(st.sampled_from(["zeros", "random"])),
    }
    return examples, n_classes, settings | COMMON, draw(st.integers(0, 9))


def check(examples, n_classes, rule, seed):
    *_, last = rule.checkpoints(examples, n_classes, seed)
    naive, stream = Naive(examples, n_classes, rule, seed), random_stream(seed, "order")
    expected = naive.lesson(stream) if isinstance(rule, Lesson) else naive.passes(stream)
    weights = last.predictor.class_weights()
    np.testing.assert_allclose(weights, expected.astype(float), rtol=1e-12, atol=1e-12)
    assert last.updates == naive.updates


@pytest.mark.parametrize("keep", ["last", "average", "best"])
@given(problem=problems(), epochs=st.integers(1, 3), shuffle=st.booleans())
def test_passes_follow_the_textbook(keep, problem, epochs, shuffle):
    examples, n_classes, settings, seed = problem
    rule = LinearEpochLearner(name="classic", epochs=epochs, shuffle=shuffle, keep=keep, **settings)
    check(examples, n_classes, rule, seed)


@given(problem=problems(), iterations=st.integers(0, 25))
def test_the_lesson_follows_the_textbook(problem, iterations):
    examples, n_classes, settings, seed = problem
    check(examples, n_classes, Lesson(name="lesson", iterations=iterations, **settings), seed)


@given(width=st.integers(1, 70), count=st.integers(1, 11), kind=st.sampled_from("Bfd"))
def test_a_stored_model_sums_exactly_as_the_kernel_does(width, count, kind):
    random = np.random.default_rng(width)
    x, w = (random.random((9, width)) * 255).astype(kind), random.normal(size=(count, width + 1))
    x[0] = 0
    assert np.array_equal(CompiledLinear(w, 1.0).scores(x), Linear(w, 1.0).scores(x))


def test_wide_bright_rows_do_not_overflow():
    x, w = np.full((1, 100_000), 255, np.uint8), np.full((1, 100_001), 255.0 * 10**6)
    assert CompiledLinear(w, 1.0, 255.0).scores(x).item() == 100_001 * 255**2 * 10**6


@needs_shared
@pytest.mark.parametrize(
    ("pair", "passes", "updates", "bias", "right"),
    [
        ("1v0", 1, 48, 4, 2111),
        ("1v0", 5, 111, 15, 2114),
        ("2v5", 1, 414, -18, 1823),
        ("2v5", 5, 1570, -26, 1881),
        ("4v9", 1, 716, 10, 1901),
        ("4v9", 5, 2776, 20, 1924),
    ],
)
def test_known_answers_on_mnist(pair, passes, updates, bias, right):
    words = ("dataset=mnist_pair", f"dataset.pair={pair}", "train=classic", "train.shuffle=false")
    found = result(*words, f"train.epochs={passes}")
    assert found.training.last.updates == updates
    assert found.model.weights[0, -1] == bias
    assert np.trace(found.evaluation.confusion) == right


@needs_shared
def test_classic_stops_after_its_first_clean_pass():
    last = result("dataset=mnist_1v0", "train=classic", "train.shuffle=false").training.last
    assert (last.position, last.updates, last.stop_reason) == (7, 117, "converged")


@needs_shared
def test_accuracy_on_the_full_mnist():
    assert result("dataset=mnist").metrics["test/accuracy"] >= 0.915
    pair = result("dataset=mnist_2v5", "train.iterations=1000")
    assert pair.metrics["test/accuracy"] == pytest.approx(0.965, abs=0.01)
    assert pair.data.train.x.dtype == np.uint8


@pytest.mark.parametrize("rule", ["lesson", "classic", "averaged", "pocket"])
def test_logging_and_reports_never_change_the_weights(rule):
    words = ("dataset=mnist_2v5", SAMPLE, f"train={rule}", "train.init=random")
    other = result(*words, "train.log_every=3", "report.separability=true")
    assert result(*words).model.sha256 == other.model.sha256
    assert result(*words, "seed=1").model.sha256 != other.model.sha256


def test_from_zeros_the_rate_only_rescales():
    one, tiny = (result("dataset=mnist", SAMPLE, f"train.learning_rate={r}") for r in (1, 0.007))
    assert np.array_equal(one.evaluation.predicted, tiny.evaluation.predicted)
    np.testing.assert_allclose(tiny.model.weights, 0.007 * one.model.weights)


def test_overflow_is_a_failure():
    with pytest.raises(Failure, match="overflowed"):
        result("train.learning_rate=1e308")
