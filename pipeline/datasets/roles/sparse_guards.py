"""Lets the checks in this folder work on sparse rows, without making all their columns dense."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.model import Array
from pipeline.model.sparse import Matrix, commonest_columns, dense, is_sparse

MAX_VALUES = 2**22  # in the dense columns that are measured


def by_copy(x: Matrix) -> Array:
    """Does what `grouping.by_copy` does. A row is compared as the bytes of what it stores."""
    cells = np.empty(x.nnz, [("column", "i4"), ("value", "f8")])
    cells["column"], cells["value"] = x.indices, np.where(np.isnan(x.data), np.nan, x.data)
    starts = x.indptr.astype(np.int64) * cells.itemsize
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(cells.view(np.uint8))]
    rows = pa.Array.from_buffers(pa.large_binary(), x.shape[0], buffers)
    kind = np.asarray(rows.dictionary_encode().indices)
    return np.asarray(np.unique(kind, return_index=True)[1][kind])


def filled_columns(x: Matrix) -> Array:
    """Returns a sample of rows as dense ones, without the columns that are all zero.

    Of sparse rows it takes only as many columns as are quick to measure.
    """
    if is_sparse(x):
        x = telling_columns(x, most=2**12)[1]
    return np.asarray(x[:, x.any(axis=0)] if x.any() else x)


def telling_columns(x: Matrix, most: int = 200) -> tuple[Array, Array]:
    """Returns the numbers and the values of all dense columns, or of the commonest sparse ones."""
    if not is_sparse(x):
        return np.arange(x.shape[1]), x
    columns = commonest_columns(x, int(np.clip(MAX_VALUES // x.shape[0], 16, most)))
    return columns, dense(x[:, columns])


class Columns(Sequence[Array]):
    """The columns of sparse rows. Each is made dense when it is asked for."""

    def __init__(self, x: Matrix) -> None:
        self.x = x.tocsc()

    def __len__(self) -> int:
        return int(self.x.shape[1])

    def __getitem__(self, j: Any) -> Any:
        column, own = np.zeros(self.x.shape[0], self.x.dtype), slice(*self.x.indptr[j : j + 2])
        column[self.x.indices[own]] = self.x.data[own]
        return column
