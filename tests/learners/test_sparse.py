"""Sparse rows give the bits that the same rows give when they are dense."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import PCA

from pipeline import stages
from pipeline.datasets.data import Examples, Part
from pipeline.learners.training import train
from pipeline.model import Model
from pipeline.model.encoding import Encoding
from pipeline.model.linear import Linear
from pipeline.model.sparse import as_sparse
from pipeline.plots import pca
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo
from tests.support import config

config = cache(config)


def made_up(seed, rows, width, n_classes, whole=False, share=0.3):
    """Small whole numbers give many ties. The others span many magnitudes, so order matters."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width)) * 10.0 ** random.integers(-3, 4, (rows, width))
    x = random.integers(-1, 3, x.shape).astype(float) if whole else x
    return x * (random.random(x.shape) < share), np.arange(rows, dtype=np.int32) % n_classes


@given(
    seed=st.integers(0, 1000),
    width=st.sampled_from([1, 5, 16, 17, 32, 75]),
    n_classes=st.sampled_from([2, 3, 4, 10]),
    whole=st.booleans(),
    name=st.sampled_from(["lesson", "classic", "averaged", "pocket"]),
    keys=st.fixed_dictionaries(
        {
            "margin": st.sampled_from([0.0, 1.0]),
            "init": st.sampled_from(["zeros", "random"]),
            "learning_rate": st.sampled_from([1.0, 0.3]),
        }
    ),
    balance=st.booleans(),
)
def test_every_checkpoint_has_the_same_bits(seed, width, n_classes, whole, name, keys, balance):
    x, y = made_up(seed, 31, width, n_classes, whole)
    more = {"iterations": 25} if name == "lesson" else {"epochs": 3, "balance": balance}
    learner, rows = config(f"train={name}").train.model_copy(update=keys | more), as_sparse(x)
    # All the checkpoints are made first, so that later passes must not have changed earlier ones.
    both = [list(learner.checkpoints(Examples(m, y, 1.0), n_classes, seed)) for m in (x, rows)]
    for expected, found in zip(*both, strict=True):
        assert found.updates == expected.updates
        assert found.predictor.sha256 == expected.predictor.sha256
        z = expected.predictor.scores(x).tobytes()
        assert found.predictor.scores(rows).tobytes() == z
        assert found.predictor.scores(x).tobytes() == z
        stored = Linear.from_arrays(found.predictor.arrays(), 1.0)
        assert stored.scores(rows).tobytes() == z


@pytest.mark.parametrize("size", [1e-50, 1e-22, 1, 1e18, 1e50])
@pytest.mark.parametrize("n_classes", [2, 17])
def test_scores_that_float32_cannot_tell_from_zero_are_decided_exactly(size, n_classes):
    """Tenths cancel but for rounding, and the sizes go beyond the range of float32."""
    x, y = made_up(1, 200, 20, n_classes, whole=True)
    learner = config("train=classic").train
    expected, found = (
        train(learner.checkpoints(Examples(m, y, 0.1 * size), n_classes, 0)).last.predictor
        for m in (x * 0.1 * size, as_sparse(x * 0.1 * size))
    )
    assert found.direction.tobytes() == expected.direction.tobytes()


def test_a_checkpoint_holds_nothing_for_columns_that_no_update_touched():
    x, y = made_up(0, 40, 20, 4)
    wide = sparse.csr_array(x)
    wide.resize(40, 200_000)
    last = train(config("train=averaged").train.checkpoints(Examples(wide, y, 1.0), 4, 0)).last
    assert len(last.predictor.w) <= 22
    assert last.predictor.class_weights().shape == (4, 200_001)


def datasets(rows=90, width=40):
    """Returns the same dataset twice: with dense rows, and with sparse ones."""
    x, y = made_up(0, rows, width, 3, whole=True)
    x[:, :3] = np.abs(x[:, :3]) + 3 * (y[:, None] == np.arange(3))
    data = stages.load(config("dataset=moons"), Memo())
    data = replace(data, classes=tuple("abc"), encoding=Encoding(list(map(str, range(width)))))
    parts = [Part(m, y, np.arange(rows)) for m in (x, as_sparse(x))]
    return [replace(data, train=p.take(slice(60)), test=p.take(slice(60, None))) for p in parts]


@pytest.mark.parametrize(
    "words",
    [
        "train=averaged",
        "train=averaged features.degree=2",
        "train=kernel train.epochs=2",
        "train=mlp train.epochs=2 train.hidden=4",
        pytest.param("train=GaussianNB", marks=pytest.mark.system),
        pytest.param("train=KNeighborsClassifier", marks=pytest.mark.system),
        pytest.param("train=SVC +train.params.kernel=linear", marks=pytest.mark.system),
    ],
)
def test_a_stored_model_of_any_learner_predicts_the_same(words):
    plain, thin = datasets()
    expected, found = (stages.fit(data, config(*words.split())).model for data in (plain, thin))
    predicted, _ = Model.from_bytes(found.to_bytes()).classify(thin.test.x)
    assert predicted.tolist() == expected.classify(plain.test.x)[0].tolist()


def test_dense_rows_that_do_not_fit_are_refused_with_the_learners_that_will_do():
    _, data = datasets()
    for part in (data.train, data.test):
        part.x.resize(len(part), 3_000_000)
    with pytest.raises(BadInput, match=r"train=kernel needs dense rows.*train=averaged"):
        stages.fit(data, config("train=kernel"))


@pytest.mark.parametrize("width", [40, 200])
def test_the_principal_components_are_scikit_learns(width):
    plain, thin = datasets(width=width)
    expected, found = PCA(2).fit(plain.train.x), pca.project(thin)
    np.testing.assert_allclose(found.variance, expected.explained_variance_ratio_, rtol=1e-3)
    xy = expected.transform(plain.test.x)
    np.testing.assert_allclose(found.transform(thin.test.x), xy, atol=0.05)
