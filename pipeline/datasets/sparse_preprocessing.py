"""What `preprocessing.py` fits, for sparse rows: the same numbers, from the stored values alone."""

from dataclasses import fields, replace

import numpy as np

from pipeline.datasets import preprocessing
from pipeline.datasets.data import MAX_VALUES, Part, Rows, block_length, check_dense
from pipeline.datasets.preprocessing import SPARSE, Encoded
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.model.sparse import Matrix, as_sparse, dense
from pipeline.model.sparse_encoding import SparseEncoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, shortened


def fit(rows: Rows, parts: list[Part], scale: str) -> Encoded:
    """Encodes all the `parts` by what is fitted on the first, which is the training part."""
    encoding, (count, width) = rows.encoding, parts[0].x.shape
    assert isinstance(encoding, SparseEncoding)
    all_rows = sum(map(len, parts))
    used, sizes = np.unique(parts[0].x.indices, return_counts=True)
    is_dense = sizes > SPARSE * count
    may_be_pixels = width == 28 * 28 and all_rows * width <= MAX_VALUES
    if scale in ("standard", "pixels") or (
        scale == "auto" and (may_be_pixels or 2 * is_dense.sum() >= width)
    ):
        check_dense(f"dataset.scale={scale}", all_rows, width, "Use dataset.scale=sparse or none.")
        parts = [replace(part, x=dense(part.x)) for part in parts]
        return preprocessing.fit(replace(rows, encoding=_as_dense(encoding)), parts, scale)

    x, notes = parts[0].x[:, used].tocsc(), []
    matrices = (as_sparse(part.x) for part in parts)  # a test file may have dense rows
    gaps = np.concatenate([each.indices[np.isnan(each.data)] for each in matrices])
    if len(gaps):
        notes.append(f"Filled in with the mean of its column: {counted(len(gaps), 'gap')}.")
    fill, typical = _plain_statistics(x, block_length(width))
    spread = np.ones(len(used))
    # A table that would fit as dense rows gets the very means that those would give.
    fits = count * width <= MAX_VALUES
    if len(exact := np.flatnonzero(is_dense | (fits & np.isin(used, gaps)))):
        # NumPy would sum a single column in another order, so the first is given twice.
        block = x[:, np.append(exact[0], exact)].toarray(order="C")
        moments = preprocessing.moments(block, width if fits else None)
        fill[exact], spread[exact] = (each[1:] for each in moments)
    with np.errstate(over="ignore"):
        if not (usable := np.isfinite(spread + typical**2)).all():
            name = shortened(encoding.columns[used[usable.argmin()]])
            raise BadInput(f"The values of {name} are too large to compute with. Scale them down.")
    encoding = replace(encoding, scaled=used.tolist(), fill=fill.tolist())
    if scale != "none":
        mean, spread = np.where(is_dense, fill, 0.0), np.where(is_dense, spread, typical)
        encoding, scale = replace(encoding, mean=mean.tolist(), scale=spread.tolist()), "sparse"
        columns = counted(width - is_dense.sum(), "sparse column")
        notes.append(f"Numbers are standardised, except in {columns}.")
    parts = [preprocessing.encoded(part, encoding, rows.name) for part in parts]
    return Encoded(encoding, parts, scale, notes)


def _as_dense(encoding: SparseEncoding) -> Encoding:
    keys = {field.name: getattr(encoding, field.name) for field in fields(Encoding)}
    return replace(Encoding(**keys), columns=list(encoding.columns))


def _plain_statistics(x: Matrix, step: int) -> tuple[Array, Array]:
    """Returns each column's mean, and the mean size of its values that are not zero, from CSC.

    The sizes are summed within each block of `step` rows first, as they are for dense rows.
    """
    width = x.shape[1]
    column, is_gap = np.repeat(np.arange(width), np.diff(x.indptr)), np.isnan(x.data)
    values = np.where(is_gap, 0.0, x.data.astype(np.float64))
    is_first = np.diff(column * x.shape[0] + x.indices // step, prepend=-1) != 0
    by_block = np.bincount(np.cumsum(is_first) - 1, np.abs(values))
    total = np.bincount(column[is_first], by_block, width)
    known, gaps = (np.bincount(column[each], minlength=width) for each in (values != 0, is_gap))
    mean = np.bincount(column, values, width) / np.maximum(x.shape[0] - gaps, 1)
    return mean, np.where(known, total / np.maximum(known, 1), 1.0)
