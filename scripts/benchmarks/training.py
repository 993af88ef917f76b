"""The kernel beside scikit-learn and mlpack, and the separability test beside HiGHS."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from scipy import optimize, sparse
from sklearn import linear_model
from threadpoolctl import threadpool_limits

from pipeline import Perceptron
from pipeline.config import Features
from pipeline.datasets import transforms
from pipeline.datasets.data import Dataset
from pipeline.evaluation import separability
from pipeline.learners.linear import fast
from pipeline.model import Array
from scripts.benchmarks.timing import Measure, compare, header, mnist, row, scaled, timed

HIGHS_LIMIT = 120  # seconds
# The name alone only tunes the code: Numba would still use all that this CPU has.
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


def fitting(rounds: int) -> None:
    header("work", "beside", "ours", "theirs", "ratio")
    _passes(rounds)
    if binding.get_host_cpu_features().get("avx512f"):
        words = [sys.executable, "-m", "scripts.benchmarks.training", str(rounds)]
        subprocess.run(words, env=os.environ | AVX2, cwd=Path(__file__).parents[2], check=True)
    with threadpool_limits(1):
        _to_accuracy(mnist(), rounds)


def _passes(rounds: int, note: str = "") -> None:
    with threadpool_limits(1):
        for name, pair, passes in (("2v5", "2v5", 20), ("ten digits", None, 3)):
            data = mnist(pair)
            peer = linear_model.Perceptron(max_iter=passes, tol=None)
            theirs = _on_best_dtype(peer, data)
            for kind, x in (("bytes", data.train.x), ("float32", scaled(data.train.x))):
                model = Perceptron(epochs=passes).fit(x, data.train.y)
                assert model.n_iter_ == passes
                ours = timed(partial(model.fit, x, data.train.y))
                compare(
                    f"`fit`, {name} as {kind}, {passes} passes{note}",
                    "scikit-learn's `Perceptron`",
                    ours,
                    theirs,
                    rounds,
                )


def _on_best_dtype(peer: Any, data: Dataset) -> Measure:
    fits = (timed(partial(peer.fit, scaled(data.train.x, dtype), data.train.y)) for dtype in "fd")
    return min(fits, key=lambda fit: min(fit(), fit()))


def _to_accuracy(data: Dataset, rounds: int) -> None:
    """Each side gets the fewest passes that reach 0.915."""
    import mlpack

    (x, y), test = (data.train.x, data.train.y), data.test
    models = (Perceptron(keep="average", epochs=passes).fit(x, y) for passes in range(1, 11))
    model = next(model for model in models if model.score(test.x, test.y) >= 0.915)
    ours = timed(partial(model.fit, x, y))
    work = f"ten digits to {model.score(test.x, test.y):.4f}, averaged (passes: {model.n_iter_})"
    peer = linear_model.SGDClassifier(
        "perceptron",
        penalty=None,
        learning_rate="constant",
        eta0=1,
        average=True,
        max_iter=1,
        tol=None,
        random_state=0,
    )
    theirs = _on_best_dtype(peer, data)
    compare(
        work,
        f"averaged `SGDClassifier`, to {peer.score(scaled(test.x), test.y):.4f}",
        ours,
        theirs,
        rounds,
    )

    fit = partial(mlpack.perceptron, training=scaled(x, "d"), labels=y, max_iterations=1)
    accuracy = (fit(test=scaled(test.x, "d"))["predictions"] == test.y).mean()
    compare(
        "the same", f"mlpack's perceptron, one pass, to {accuracy:.4f}", ours, timed(fit), rounds
    )


@numba.njit  # type: ignore[untyped-decorator]
def _read(words: Array) -> Any:
    total = np.uint64(0)
    for word in words:
        total ^= word
    return total


def limit(rounds: int) -> None:
    header("data", "kernel, for each example", "one plain read of its bytes, in order")
    for name, pair in (("2v5", "2v5"), ("ten digits", None)):
        data = mnist(pair).train
        order = np.random.default_rng(0).permutation(len(data))
        for kind, x in (("bytes", data.x), ("float32", scaled(data.x))):
            w = fast.aligned(np.zeros((1 if pair else 10, 785)))
            learn = timed(partial(fast.learn, w, 0, x, 1.0, data.y, order, 0.0, w[:0], 0))
            read = timed(partial(_read, x.reshape(-1).view(np.uint64)))
            times = [(learn(), read()) for _ in range(rounds + 1)][1:]
            each = (statistics.median(side) / len(x) * 1e9 for side in zip(*times, strict=True))
            row(f"{name} as {kind}", *(f"{ns:.0f} ns" for ns in each))


def proving(rounds: int) -> None:
    header("work", "beside", "ours", "theirs", "ratio")
    for pair in ("1v0", "2v5", "4v9"):
        examples = transforms.augment(mnist(pair), Features(degree=1), 0).train
        t = np.where(examples.y == 0, 1.0, -1.0)[:, None]
        rows = sparse.csr_array(-t * np.column_stack([examples.x / 255, np.ones(len(t))]))

        def highs(rows: Any = rows) -> float:
            """Is there a `w` with `t · w · x ≥ 1` for every row?"""
            start, (count, width) = time.perf_counter(), rows.shape
            options = {"time_limit": HIGHS_LIMIT}
            optimize.linprog(
                np.zeros(width), rows, -np.ones(count), bounds=(None, None), options=options
            )
            return time.perf_counter() - start

        ours = timed(partial(separability.decide, examples))
        ours()
        compare(
            f"separability of {pair}",
            f"HiGHS, stopped at {HIGHS_LIMIT} s",
            ours,
            highs,
            rounds,
        )


if __name__ == "__main__":  # Numba reads its CPU once, so these rows need a process of their own
    _passes(int(sys.argv[1]), ", held to AVX2")
