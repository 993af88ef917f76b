"""The kernel perceptron beside `SVC`, and the multilayer one beside `MLPClassifier`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from pipeline import KernelPerceptron, MultilayerPerceptron, stages
from pipeline.datasets.data import Dataset
from pipeline.hydra_app import compose
from pipeline.runtime.memo import Memo
from scripts.benchmarks.timing import compare, header, mnist, row, scaled, timed

MLP_ACCURACY = 0.977
RUNS = (
    "train=kernel",
    "train=kernel features.deskew=true",
    "+experiment=mnist_99",
    "+experiment=mnist_jitter",
    "train=mlp",
)


def beside_peers(rounds: int) -> None:
    header("work", "beside", "ours", "theirs", "ratio")
    with threadpool_limits(1):
        _mlp(mnist(), rounds)
        _mlp_on_dense_floats(mnist(), rounds)
        _kernel(mnist(), rounds)


def _fewest_passes(kind: Any, data: Dataset, accuracy: float) -> Any:
    models = (kind(epochs=passes).fit(data.train.x, data.train.y) for passes in range(1, 11))
    return next(model for model in models if model.score(data.test.x, data.test.y) >= accuracy)


def _kernel(data: Dataset, rounds: int) -> None:
    """`SVC` takes minutes, so it runs once. We predict with the default, larger model."""
    train, test, peer, predicted = data.train, data.test, SVC(), []
    to_fit = timed(partial(peer.fit, train.x / 255, train.y))()
    to_predict = timed(lambda: predicted.append(peer.predict(test.x / 255)))()
    accuracy = float((predicted[0] == test.y).mean())

    model = _fewest_passes(KernelPerceptron, data, accuracy)
    work = f"kernel, ten digits to {model.score(test.x, test.y):.4f} (passes: {model.n_iter_})"
    fit = timed(partial(model.fit, train.x, train.y))
    compare(work, f"`SVC()`, to {accuracy:.4f}", fit, lambda: to_fit, rounds)
    fit = timed(partial(model.fit, scaled(train.x), train.y))
    compare("the same, from float32", "`SVC()`", fit, lambda: to_fit, rounds)
    predict = timed(partial(KernelPerceptron().fit(train.x, train.y).predict, test.x))
    compare("kernel, predicting the test images", "`SVC()`", predict, lambda: to_predict, rounds)


def _mlp(data: Dataset, rounds: int) -> None:
    """Each side gets the fewest passes that reach the accuracy, and the peer its faster dtype."""
    train, test = data.train, data.test
    model = _fewest_passes(MultilayerPerceptron, data, MLP_ACCURACY)
    new_peer = partial(MLPClassifier, (model.hidden,), random_state=0)
    found = []
    for dtype in (np.float32, np.float64):
        x, test_x = (scaled(part.x, dtype) for part in (train, test))
        passes = 1
        while new_peer(max_iter=passes).fit(x, train.y).score(test_x, test.y) < MLP_ACCURACY:
            passes += 1
        fit = timed(partial(new_peer(max_iter=passes).fit, x, train.y))
        found.append((fit(), fit, f"`MLPClassifier`, {x.dtype} (passes: {passes})"))
    _, theirs, peer = min(found, key=lambda entry: entry[0])
    work = f"mlp, ten digits to {model.score(test.x, test.y):.4f} (passes: {model.n_iter_})"
    compare(work, peer, timed(partial(model.fit, train.x, train.y)), theirs, rounds)


def _mlp_on_dense_floats(data: Dataset, rounds: int) -> None:
    """The digits are centred and randomly rotated, so that no value is 0."""
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((784, 784)))[0]
    mean = data.train.x.mean(axis=0)
    train, test = (
        replace(part, x=((part.x - mean) / 255 @ rotation).astype(np.float32))
        for part in (data.train, data.test)
    )
    dense = replace(data, train=train, test=test)
    model = _fewest_passes(MultilayerPerceptron, dense, MLP_ACCURACY)
    peer, passes = MLPClassifier((model.hidden,), random_state=0), 1
    while (
        peer.partial_fit(train.x, train.y, classes=range(10)).score(test.x, test.y) < MLP_ACCURACY
    ):
        passes += 1
    peer = MLPClassifier((model.hidden,), max_iter=passes, random_state=0)
    ours, theirs = (timed(partial(one.fit, train.x, train.y)) for one in (model, peer))
    work = f"mlp, dense floats to {model.score(test.x, test.y):.4f} (passes: {model.n_iter_})"
    compare(work, f"`MLPClassifier`, float32 (passes: {passes})", ours, theirs, rounds)


def accuracies(rounds: int) -> None:
    """A run gives the same bits each time, so there are no rounds."""
    header("`dataset=mnist` with", "test accuracy", "training, with its curve")
    for words in RUNS:
        flags = compose.parse_flags(["dataset=mnist", "report.plots=false", *words.split()])
        result = stages.run(compose.Composer(flags).request().configs[0], Memo())
        accuracy, seconds = result.metrics["test/accuracy"], result.seconds["train"]
        row(f"`{words}`", f"{accuracy:.4f}", f"{seconds:.3g} s")
