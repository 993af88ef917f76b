"""`Perceptron.fit` on sparse matrices, beside scikit-learn's `Perceptron` with the same passes."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from threadpoolctl import threadpool_limits

from pipeline import Perceptron
from pipeline.model import Array
from scripts.benchmarks.text import corpora
from scripts.benchmarks.timing import compare, header, timed

PASSES = 10


def fitting(rounds: int) -> None:
    real = list(corpora())
    header("`Perceptron.fit` on", "beside", "ours", "theirs", "ratio")
    for n_classes in (10, 2):
        _compare("made-up words", *_made_up(n_classes), rounds)
    for name, train, _ in real:  # the vectoriser leaves each row unsorted
        x = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(train.text)
        _compare(name, x, np.unique(train.label, return_inverse=True)[1], rounds)


def _compare(name: str, x: Any, y: Array, rounds: int) -> None:
    with threadpool_limits(1):
        ours = Perceptron(epochs=PASSES).fit(x, y)
        theirs = linear_model.Perceptron(max_iter=ours.n_iter_, tol=None)
        size = f"{x.shape[0]:,} × {x.shape[1]:,}"
        work = f"{name}, {size}, {len(ours.classes_)} classes, {ours.n_iter_} passes"
        measures = (timed(partial(model.fit, x, y)) for model in (ours, theirs))
        compare(work, "scikit-learn's `Perceptron`", next(measures), next(measures), rounds)


def _made_up(n_classes: int, rows: int = 100_000, width: int = 2**18) -> tuple[Any, Array]:
    """Each row has 50 words that follow Zipf's law. Random planes give the classes, with noise."""
    stream = np.random.default_rng(0)
    words = stream.permutation(width)[(width ** stream.random(rows * 50)).astype(int) - 1]
    counts = sparse.csr_matrix(
        (np.ones(len(words)), words, np.arange(rows + 1) * 50), (rows, width)
    )
    counts.sum_duplicates()
    x = TfidfTransformer().fit_transform(counts)
    z = x @ stream.normal(size=(width, n_classes)) + stream.normal(0, 0.2, (rows, n_classes))
    return x, (z - z.mean(axis=0)).argmax(axis=1)
