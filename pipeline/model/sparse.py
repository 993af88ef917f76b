"""Sparse rows, which store only the values that are not zero.

Wherever rows `x` may be sparse, they are a `scipy.sparse.csr_array` in which each row has its
columns in order, and none twice. `len(x)` fails on those, so write `x.shape[0]`. SciPy is slow to
import, and so this file imports it only when it is given sparse rows.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = Any  # a NumPy array of rows, or sparse rows


def is_sparse(x: object) -> bool:
    """Whether `x` is one of SciPy's sparse matrices or arrays, which nothing is before SciPy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def as_sparse(x: Any) -> Matrix:
    """Returns any matrix as sparse rows. They may share its memory, but `x` is never changed.

    >>> as_sparse([[0, 2.5], [1, 0]]).indices.tolist()
    [1, 0]
    """
    rows = as_csr(x)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def as_csr(x: Any) -> Matrix:
    """Like `as_sparse`, but a row's columns may be in any order, and may repeat.

    Raises ValueError for an index outside the matrix, which compiled code would follow blindly.
    """
    from scipy.sparse import csc_array, csr_array

    if is_sparse(x) and x.format == "csc":
        csc_array(x).check_format()
    rows = csr_array(x)
    if rows.ndim != 2 or max(rows.shape[1], rows.nnz) >= 2**31 - 2:
        raise ValueError(
            f"Expected a matrix of fewer than 2**31 columns and values, not {rows.shape}."
        )
    rows.check_format()
    rows.indices = np.ascontiguousarray(rows.indices, np.int32)  # scikit-learn's solvers need these
    rows.indptr = np.ascontiguousarray(rows.indptr, np.int32)
    return rows


def dense(x: Matrix) -> NDArray[Any]:
    return np.asarray(x.toarray() if is_sparse(x) else x)


def stored(x: Matrix) -> NDArray[Any]:
    """Returns the values that `x` holds in memory."""
    return np.asarray(x.data if is_sparse(x) else x)


def row_numbers(x: Matrix) -> NDArray[np.intp]:
    """Returns the row of each value that sparse rows store."""
    return np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))


def finite_rows(x: Matrix) -> Any:
    """Returns whether each row is free of NaN and infinity."""
    if not is_sparse(x):
        return np.asarray(np.isfinite(x).all(axis=1))
    return np.asarray(np.bincount(row_numbers(x)[~np.isfinite(x.data)], minlength=x.shape[0]) == 0)


def commonest_columns(x: Matrix, count: int) -> NDArray[np.intp]:
    """Returns, in order, the `count` columns of sparse rows that are least often zero."""
    sizes = np.bincount(x.indices, minlength=min(count, x.shape[1]))
    candidates = np.union1d(np.flatnonzero(sizes), np.arange(min(count, x.shape[1])))
    return np.sort(candidates[np.argsort(-sizes[candidates], kind="stable")[:count]])


def with_values(x: Matrix, values: NDArray[Any]) -> Matrix:
    """Returns sparse rows that store other values in the same places."""
    return type(x)((values, x.indices, x.indptr), shape=x.shape)


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Returns the rows of all the parts, which are sparse if those of any part are."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return as_sparse(vstack([as_sparse(part) for part in parts], format="csr"))
