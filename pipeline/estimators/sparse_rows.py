"""Converts a user's sparse matrix to the form that the learners take, and leaves the original.

scikit-learn's vectorisers leave the columns of each row unsorted, and SciPy takes as long to sort
them as a perceptron takes to train. So short rows are sorted here, several times faster, and not at
all for a training that scores nothing.
"""

from typing import Any

import numpy as np

from pipeline.datasets.data import check_dense
from pipeline.learners.compiling import compiled, read_only
from pipeline.model import Array
from pipeline.model.sparse import Matrix, as_csr, as_sparse, dense, is_sparse, with_values

LONGEST = 1000  # SciPy's sort is faster if the average value lies in a row that is longer than this
BLOCK = 8  # this many columns are compared at once


def from_user(matrix: Any, any_order: bool = False) -> Matrix:
    """Returns the matrix as `as_sparse` does. With `any_order`, short rows are left unsorted."""
    x = as_csr(matrix)
    if x.has_canonical_format:
        return x
    lengths = np.diff(x.indptr).astype(float)
    if x.dtype.name in ("float32", "float64", "int64") and lengths @ lengths <= LONGEST * x.nnz:
        if any_order:  # SciPy's `astype` would sort them
            return with_values(x, x.data.astype(np.float64)) if x.dtype.kind == "i" else x
        rows = read_only(x.data), read_only(x.indices), read_only(x.indptr)
        values, columns = np.empty_like(x.data), np.empty_like(x.indices)
        if sort_rows(*rows, int(lengths.max()), values, columns):
            return type(x)((values, columns, x.indptr), shape=x.shape)
    return as_sparse(x)


def is_plainly_valid(x: Any, y: Any) -> bool:
    """Whether these are finite sparse rows, with whole numbers from -1 to 2 as their classes.

    scikit-learn's checks would pass those, but take a tenth as long as the training.
    """
    if not (is_sparse(x) and x.dtype.name in ("float32", "float64") and x.nnz):
        return False
    if not (type(y) is np.ndarray and y.shape == x.shape[:1] and y.dtype.kind in "biu"):
        return False
    with np.errstate(all="ignore"):
        return bool(y.min() >= -1 and y.max() <= 2 and np.isfinite(x.data.sum()))


def dense_if_it_fits(matrix: Any, who: str) -> Array:
    x = as_csr(matrix)
    check_dense(who, x.shape[0], x.shape[1], "Perceptron.fit takes sparse rows as they are.")
    return dense(x)


@compiled
def sort_rows(
    values: Array,
    columns: Array,
    starts: Array,
    longest: int,
    new_values: Array,
    new_columns: Array,
) -> bool:
    """Sorts each row by column. Returns False, and gives up, if a row has a column twice.

    A value's place is the number of smaller columns in its row. Counting those needs no branch.
    """
    row, places = np.empty(longest + BLOCK, np.int32), np.empty(longest + BLOCK, np.int32)
    for i in range(len(starts) - 1):
        start, length = np.uint64(starts[i]), np.uint64(starts[i + 1] - starts[i])
        padded = np.uint64((starts[i + 1] - starts[i] + BLOCK - 1) // BLOCK * BLOCK)
        for n in range(padded):
            row[n], places[n] = 2**31 - 1, 0
        for n in range(length):
            row[n] = columns[start + n]
        for n in range(np.uint64(0), length, np.uint64(BLOCK)):
            a, b, c, d = row[n], row[n + 1], row[n + 2], row[n + 3]
            e, f, g, h = row[n + 4], row[n + 5], row[n + 6], row[n + 7]
            for m in range(padded):
                j = row[m]
                half = (a < j) + (b < j) + (c < j) + (d < j)
                places[m] += half + (e < j) + (f < j) + (g < j) + (h < j)
        shortfall = 0  # equal columns get the same place, which leaves the next one empty
        for n in range(length):
            at = start + np.uint64(places[n])
            new_values[at], new_columns[at] = values[start + n], row[n]
            shortfall += np.int64(n) - places[n]
        if shortfall:
            return False
    return True
