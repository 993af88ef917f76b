"""The compiled kernel perceptron against the textbook's, and against the linear learner."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest

from pipeline import KernelPerceptron, load_model
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.kernel import fast, textbook
from pipeline.learners.training import pass_order, train_with_curve
from pipeline.model import Model, maths
from pipeline.model.kernel import SupportVectors
from pipeline.model.predictor import decide
from pipeline.runtime import progress
from pipeline.runtime.errors import Failure
from tests.support import QUICK, SAMPLE, children, client, config, result


def problem(kind, n_classes, rows, width=11, seed=0):
    random = np.random.default_rng(seed)
    y = (np.arange(rows) ** 2 // 7 % n_classes).astype(np.int32)
    x = random.random((rows, width)) * (random.random((rows, width)) > 0.2)
    x[np.arange(rows), y] = 1
    return Examples((x * 255).astype("B"), y, 255.0) if kind == "B" else Examples(x - 0.1, y, 1.0)


def rule(**keys):
    return config("train=kernel").train.model_copy(update=keys)


@pytest.mark.parametrize(
    ("kind", "n_classes", "keys"),
    [
        ("B", 2, {"keep": "last"}),
        ("B", 3, {"kernel": "rbf", "balance": True}),
        ("d", 2, {"kernel": "rbf", "margin": 0.0, "shuffle": False}),
        ("d", 3, {"degree": 2, "learning_rate": 0.25}),
    ],
)
def test_it_follows_the_textbook(kind, n_classes, keys):
    examples, learner = problem(kind, n_classes, 40), rule(epochs=3, gamma=0.7, **keys)
    trainer = learner.begin(examples, n_classes, seed=5)
    trainer.state.rows_per_call = 16  # several blocks, the last one short
    *_, last = trainer.checkpoints()

    x, stream = examples.x / examples.bias, random_stream(5, "order")
    degree = {"degree": learner.degree} if learner.kernel == "poly" else {}
    kernel = partial(getattr(textbook, learner.kernel), gamma=0.7, **degree)
    order = np.concatenate([pass_order(learner, examples.y, stream) for _ in range(last.position)])
    new, updates = problem(kind, n_classes, 5, seed=1), 0
    for k, found in enumerate(last.predictor.rescaled(last.predictor.scores(new.x)).T):
        mistakes, states = [], []
        for i in order:
            t, margin = 1 if examples.y[i] == k else -1, learner.margin / learner.learning_rate
            if textbook.learn(mistakes, kernel, x[i], t, margin) or not states:
                z = [textbook.score(mistakes, kernel, row) for row in new.x / new.bias]
            states.append(z)
        expected = np.mean(states, axis=0) if learner.keep == "average" else np.array(z)
        np.testing.assert_allclose(found, learner.learning_rate * expected, atol=1e-10)
        updates += len(mistakes)
    assert last.updates == updates


@pytest.mark.parametrize("keep", ["last", "average", "best"])
def test_a_plain_dot_product_makes_the_linear_learners_mistakes(keep):
    words = ("dataset=mnist", SAMPLE, "dataset.train_size=700", "train.epochs=3", "train.margin=2")
    linear = result(*words, "train=averaged", f"train.keep={keep}")
    dual = result(*words, "train=kernel", "train.degree=1", f"train.keep={keep}")
    for name in ("train/updates", "train/accuracy"):
        assert len({tuple(p.metrics[name] for p in r.training.curve) for r in (linear, dual)}) == 1
    voters = dual.model.predictor
    rows = np.column_stack([voters.vectors, np.full(len(voters.vectors), 255)])
    weights = voters.rescaled(voters.votes.T @ rows * 255)
    np.testing.assert_allclose(weights, linear.model.weights, atol=1e-9)


def test_it_makes_them_example_for_example():
    examples, steps = problem("B", 3, 60), []
    for learner in (rule(degree=1, margin=0.0), config("train=averaged").train):
        state, counts = learner.begin(examples, 3, 0).state, []
        for row in np.tile(np.arange(60), 3):
            state.learn(np.array([row]))
            counts.append(state.updates)
        steps.append(counts)
    assert steps[0] == steps[1] and steps[0][-1] > 20


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
@pytest.mark.parametrize(("kind", "given"), ["BB", "Bd", "dd"])
def test_a_stored_model_sums_exactly_as_the_compiled_one(kernel, kind, given):
    examples = problem(kind, 3, 200, width=37)
    *_, last = rule(kernel=kernel, epochs=2).checkpoints(examples, 3, 0)
    stored = SupportVectors.from_arrays(last.predictor.arrays(), examples.bias)
    x = problem(kind, 3, 600, width=37, seed=1).x
    x = x if given == kind else x / 3
    assert np.array_equal(stored.scores(x), last.predictor.scores(x))
    assert np.array_equal(stored.scores(x[7:8]), last.predictor.scores(x)[7:8])


def test_wide_bright_rows_do_not_overflow():
    x = np.full((2, 40_000), 255, np.uint8)
    x[1, 0] = 0
    model = KernelPerceptron(degree=1, epochs=1, shuffle=False, keep="last").fit(x, [0, 1])
    assert model.decision_function(x).tolist() == [-(255**2), 0]


def test_our_exponential_is_close_to_the_real_one():
    t = np.linspace(0, 20, 1001)
    np.testing.assert_allclose(maths.exp_minus(t), np.exp(-t), rtol=1e-9)
    np.testing.assert_allclose(maths.tanh(t - 10), np.tanh(t - 10), atol=1e-12)


@pytest.mark.parametrize("keep", ["average", "best"])
def test_the_curve_is_that_of_each_predictor_but_never_asks_it(keep, monkeypatch):
    train, val, learner = problem("d", 3, 300), problem("d", 3, 90, seed=1), rule(keep=keep)
    plain, asked = fast.CompiledSupportVectors.scores, []
    monkeypatch.setattr(
        fast.CompiledSupportVectors,
        "scores",
        lambda self, x: asked.append(len(x)) or plain(self, x),
    )
    training = train_with_curve(learner.checkpoints(train, 3, 0), learner, train, val, replay=True)
    assert not asked and len(training.curve) > 2
    for point, now in zip(training.curve, training.frames, strict=True):
        for name, part in (("train", train), ("val", val)):
            right = decide(now.predictor.scores(part.x)) == part.y
            assert point.metrics[f"{name}/accuracy"] == right.mean()


def noise(rows):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, 2)), random.integers(2, size=rows)


def test_memory_does_not_grow_with_the_square_of_the_rows():
    x, y = noise(8000)
    KernelPerceptron(epochs=1).fit(x[:9], y[:9])
    tracemalloc.start()
    model = KernelPerceptron(epochs=2).fit(x, y)
    model.predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(model.support_vectors_) > 4000 and peak < 400 * len(x)


def test_noise_that_would_take_hours_is_told_early():
    seen = []
    with (
        warnings.catch_warnings(action="error", category=progress.Notice),
        progress.listening(lambda task, done, total: seen.append(done / total)),
    ):
        with pytest.raises(progress.Notice, match=r"roughly \d+ hours.*dataset.train_size"):
            KernelPerceptron(epochs=10).fit(*noise(1_000_000))
        assert 0 < seen[-1] < 0.002
        assert KernelPerceptron(epochs=1).fit(*noise(12_000)).n_updates_ > 5000


def test_overflow_is_a_failure():
    with pytest.raises(Failure, match="overflowed"):
        KernelPerceptron(degree=1).fit([[1e200], [-1e200]], [0, 1])


def test_rbf_has_no_degree(perceptron):
    words = ("dataset=xor", "train=kernel", *QUICK)
    said = perceptron(*words, "train.kernel=rbf", "train.degree=7", status=2)
    assert "rbf has no train.degree" in said.err
    jobs = children(perceptron("-m", *words, "train.kernel=poly,rbf", "train.degree=2,3").id)
    by_degree = {job.data.params.get("train.degree"): job.info.run_id for job in jobs}
    assert len(jobs) == 3 and set(by_degree) == {"2", "3", None}
    assert "identical" in perceptron("rerun", by_degree[None]).out
    for old, kernel, new in (("2", "rbf", None), (None, "poly", "7")):
        run = perceptron("rerun", by_degree[old], f"train.kernel={kernel}").id
        assert client().get_run(run).data.params.get("train.degree") == new


def test_a_loaded_model_uses_the_compiled_code_for_much_work_only(monkeypatch, tmp_path):
    found = result("dataset=mnist", "dataset.source=sample", "train=kernel", "train.epochs=1")
    (tmp_path / "weights.npz").write_bytes(found.model.to_bytes())
    loaded, x = load_model(str(tmp_path / "weights.npz")), found.data.train.x[:2000]
    expected, asked = Model.from_bytes(found.model.to_bytes()).scores(x), []
    plain = fast.CompiledSupportVectors.scores
    monkeypatch.setattr(
        fast.CompiledSupportVectors,
        "scores",
        lambda self, x: asked.append(len(x)) or plain(self, x),
    )
    assert np.array_equal(loaded.scores(x), expected)
    assert np.array_equal(loaded.scores(x[:5]), expected[:5]) and asked == [2000]


def test_a_product_of_bright_bytes_is_exact():
    x = np.random.default_rng(0).integers(254, 256, (9, 2000))
    found = maths.product_of_bytes(x.astype(np.float32), x.T.astype(np.float32))
    assert np.array_equal(found, x @ x.T)
