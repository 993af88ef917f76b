"""The estimators take SciPy's sparse matrices, and never change them."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from pipeline import KernelPerceptron, MultilayerPerceptron, Perceptron

random = np.random.default_rng(0)
X = random.normal(size=(60, 70)) * (random.random((60, 70)) < 0.3)
Y = np.arange(60) % 3


def shuffled(x):
    """Returns CSR whose rows have their columns in no order, as `TfidfVectorizer`'s do."""
    order = random.permutation(x.shape[1])
    found = sparse.csr_matrix(x[:, order])
    return sparse.csr_matrix((found.data, order[found.indices], found.indptr), x.shape)


def in_halves(x):
    """Returns CSR that stores each value as two halves."""
    found = shuffled(x)
    parts = np.repeat(found.data / 2, 2), np.repeat(found.indices, 2), 2 * found.indptr
    return sparse.csr_matrix(parts, x.shape)


def with_long_indices(x):
    found = sparse.csr_array(x)
    found.indices, found.indptr = found.indices.astype(np.int64), found.indptr.astype(np.int64)
    return found


@pytest.mark.parametrize(
    "form",
    [
        *(sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_array),
        *(sparse.dok_array, sparse.bsr_array, shuffled, in_halves, with_long_indices),
    ],
)
@pytest.mark.parametrize("kind", [np.float64, np.int16])
def test_every_form_gives_the_dense_bits_and_stays_as_it_was(form, kind):
    x = X if kind is np.float64 else np.rint(X) * 2
    matrix = form(x)
    matrix = matrix if kind is np.float64 else matrix.astype(kind)
    before = pickle.dumps(matrix)
    expected, found = (Perceptron(keep="average").fit(rows, Y) for rows in (x, matrix))
    assert np.array_equal(found.coef_, expected.coef_)
    assert np.array_equal(found.decision_function(matrix), expected.decision_function(x))
    assert np.array_equal(expected.decision_function(matrix), expected.decision_function(x))
    assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("form", [shuffled, in_halves])
@pytest.mark.parametrize("keep", ["last", "best"])
def test_unsorted_rows_are_summed_in_order_where_the_order_decides(form, keep):
    """Only the order of the additions tells whether a 1 survives beside 2**60."""
    stream = np.random.default_rng(1)
    x = stream.choice([0, 0, 1, -1, 2.0**30, -(2.0**30)], (200, 7))
    y = stream.integers(0, 2, 200)
    expected, found = (Perceptron(keep=keep).fit(rows, y) for rows in (x, form(x)))
    assert found.n_updates_ == expected.n_updates_
    assert np.array_equal(found.coef_, expected.coef_)


@pytest.mark.parametrize("stored", [3, 8, 9, 17])
def test_two_classes_with_few_values_and_empty_rows(stored):
    x = np.where(np.arange(60).reshape(12, 5) < 3 * stored, X[:12, :5] + 1, 0)
    x.ravel()[np.arange(60) % 3 > 0] = 0
    expected, found = (Perceptron().fit(rows, Y[:12] > 0) for rows in (x, shuffled(x)))
    assert np.array_equal(found.coef_, expected.coef_)


@pytest.mark.parametrize(
    ("value", "y", "words"),
    [(np.nan, Y, "NaN"), (np.inf, Y, "infinity"), (1, Y[1:], "inconsistent"), (1, Y / 4, "label")],
)
def test_scikit_learn_still_refuses_bad_input(value, y, words):
    matrix = shuffled(X)
    matrix.data[0] = value
    with pytest.raises(ValueError, match=words):
        Perceptron().fit(matrix, y)


@pytest.mark.parametrize("forms", [(sparse.csr_array, np.array), (np.array, sparse.csr_array)])
def test_partial_fit_goes_on_in_either_form_and_after_pickling(forms):
    expected, found = Perceptron(keep="average"), Perceptron(keep="average")
    for form, rows in zip(2 * forms, np.split(np.arange(60), 4), strict=True):
        expected.partial_fit(X[rows], Y[rows], classes=[0, 1, 2])
        found = pickle.loads(pickle.dumps(found.partial_fit(form(X[rows]), Y[rows], [0, 1, 2])))
    assert np.array_equal(found.coef_, expected.coef_)


@pytest.mark.parametrize("kind", [KernelPerceptron, MultilayerPerceptron])
def test_the_others_take_dense_rows_if_those_fit(kind):
    expected, found = (kind(epochs=2).fit(rows, Y) for rows in (X, shuffled(X)))
    assert np.array_equal(found.decision_function(shuffled(X)), expected.decision_function(X))
    with pytest.raises(ValueError, match=r"needs dense rows.*Perceptron\.fit takes sparse"):
        kind().fit(sparse.csr_array((60, 10**7)), Y)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_an_index_outside_the_matrix_is_refused(form):
    matrix = form(X)
    matrix.indices[0] = 10**8
    with pytest.raises(ValueError, match="must be <"):
        Perceptron().fit(matrix, Y)
