"""Makes the groups of rows that stay on one side of every split.

Each function returns a number for every row, and rows with the same number belong together.
Stored runs replay these functions, so their results may never change. Whether to use them is
decided in `identifiers.py` and `measurements.py`.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from pipeline.datasets.parallel import thread_map
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles import sparse_guards
from pipeline.model import Array
from pipeline.model.sparse import dense, is_sparse

TAKE = re.compile(r"(.*[0-9])_[0-9]{1,3}")  # S01_2 is the second recording of S01
FEWEST_WITH_TAKES = 20  # with fewer stems than this, the number after `_` is a part of the id
NEAR = 20  # near copies differ by at most so many 1,024ths of each column's spread
MAX_NEAR_COPIES = 20  # more rows than this in one spot are a dense region, and no copies


def by_copy(x: Array) -> Array:
    """Returns, for each row, the number of the first row that has exactly the same features."""
    if is_sparse(x):
        return sparse_guards.by_copy(x)
    found = np.arange(len(x))
    # A few of the columns are enough to rule out most rows.
    few = x[:, :: 1 + x.shape[1] // 64]
    hashes = thread_map(row_hashes, np.array_split(few, 1 + few.size // 2**17))  # to fit the cache
    suspects = np.flatnonzero(_are_repeated(np.concatenate(hashes)))
    if len(suspects):
        exact = _normalised(x[suspects])
        rows = pa.Array.from_buffers(
            pa.binary(exact[0].nbytes), len(exact), [None, pa.py_buffer(exact)]
        )
        kind = np.asarray(rows.dictionary_encode().indices)
        found[suspects] = suspects[np.unique(kind, return_index=True)[1]][kind]
    return found


def by_text(columns: Sequence[Array]) -> Array:
    """Returns groups in which the rows that have the same text in any column are together.

    Each column numbers its texts, with -1 for an empty one, which is a copy of nothing. If common
    texts such as "Re: hello" would chain a tenth of the rows, a copy must agree in all the columns.
    """
    count = len(columns[0])
    own = np.arange(count)
    groups = joined([by_copy(np.where(texts < 0, -1 - own, texts)[:, None]) for texts in columns])
    if groups is not None and (len(columns) == 1 or largest(groups) <= max(20, count / 10)):
        return groups
    return np.where(np.max(columns, axis=0) < 0, own, by_copy(np.column_stack(columns)))


def by_near_copy(x: Array) -> Array:
    """Returns a number for each row that is the same for its copies and its near copies."""
    from scipy.spatial import KDTree

    points, index = np.unique(on_grid(x), axis=0, return_inverse=True)
    counts = KDTree(points).query_ball_point(points, NEAR + 0.5, p=np.inf, return_length=True)
    few = np.flatnonzero((counts > 1) & (counts <= MAX_NEAR_COPIES))
    pairs = few[KDTree(points[few]).query_pairs(NEAR + 0.5, p=np.inf, output_type="ndarray")]
    return np.asarray(components(pairs[:, 0], pairs[:, 1], len(points))[index.ravel()])


def on_grid(x: Array) -> Array:
    """Returns `x` in whole 1,024ths of each column's spread, which every machine agrees on."""
    points = np.empty(x.shape, np.int64)
    for j, column in enumerate(x.T):
        values = np.nan_to_num(column.astype(np.float64)).clip(-1e100, 1e100)
        points[:, j] = (1024 * (values - values[0]) / (_spread(values) or 1)).clip(-1e15, 1e15)
    return points


def _spread(values: Array) -> float:
    """Returns the range of the middle nine tenths of the values, or of all if that is zero."""
    ordered = np.sort(values[:: 1 + len(values) // 4096])
    tail = len(ordered) // 20
    return float(ordered[-1 - tail] - ordered[tail] or ordered[-1] - ordered[0])


def by_id(columns: Sequence[tuple[Table, int]], missing: Collection[str]) -> Array:
    """Numbers the ids of one column, which may go on in a second table. A gap is nobody's id."""
    count = sum(len(table) for table, _ in columns)
    plain = [table.columns[j].plain for table, j in columns]
    numeric = [values for values in plain if values is not None]
    if len(numeric) == len(plain) and not _are_repeated(np.concatenate(numeric)).any():
        return np.arange(count)
    spelled: list[str] = []
    indices = []
    for table, j in columns:
        own, index = cells.spellings(table, j)
        indices.append(index + len(spelled))
        spelled += own
    if len(spelled) == count:
        stems = [take[1] for take in map(TAKE.fullmatch, spelled) if take]
        if len(stems) == count and len(set(stems)) >= FEWEST_WITH_TAKES:
            spelled = stems
        elif len(columns) == 1:
            return np.arange(count)
    numbers: dict[str, int] = {}
    keys = cells.keys(spelled, missing, merge_case=True)
    by_spelling = np.array([numbers.setdefault(key, len(numbers)) if key else -1 for key in keys])
    found = by_spelling[np.concatenate(indices)]
    return np.where(found < 0, len(numbers) + np.arange(count), found)


def by_stretch(x: Array, length: int, groups: Array | None) -> Array:
    """Cuts the rows into stretches, with at most one cut in every `length` rows.

    The cut falls where a row differs most from the row before it, which is where one individual's
    rows end, if there are individuals. It never falls between two rows of one of the `groups`.
    """
    x = dense(x[:, :: 1 + x.shape[1] // 64])
    jumps = np.zeros(len(x), np.int64)  # whole numbers, whose sum is the same on every machine
    for column in x.T:
        values = np.nan_to_num(column.astype(np.float64))
        steps = np.abs(np.diff(values, prepend=values[0]))
        if spread := _spread(values):
            jumps += (1024 * np.minimum(steps, spread) / spread).astype(np.int64)
    if groups is not None:
        jumps[1:][groups[1:] == groups[:-1]] = -1
    length = min(length, len(x))
    first = length // 2  # so that the first and the last stretch are about as long as the others
    windows = jumps[first:][: (len(x) - first) // length * length].reshape(-1, length)
    cuts = first + length * np.arange(len(windows)) + windows.argmax(axis=1)
    if len(cuts):  # a jump far below the usual ones lies within one individual's rows
        usual = np.sort(jumps[cuts])[3 * len(cuts) // 4]
        cuts = cuts[(jumps[cuts] >= 0) & (5 * jumps[cuts] >= 2 * usual)]
    return np.searchsorted(cuts, np.arange(len(x)), side="right")


def joined(groupings: Sequence[Array]) -> Array | None:
    """Returns the groups in which rows are together if any of the `groupings` has them together."""
    if len(groupings) < 2:
        return groupings[0] if groupings else None
    count = len(groupings[0])
    firsts = []
    for numbers in groupings:
        _, first, index = np.unique(numbers, return_index=True, return_inverse=True)
        firsts.append(first[index])
    return components(np.tile(np.arange(count), len(groupings)), np.concatenate(firsts), count)


def components(one: Array, other: Array, count: int) -> Array:
    """Numbers the sets of the `count` rows that the pairs of `one` and `other` connect."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(one)), (one, other)), shape=(count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])


def largest(groups: Array | None) -> int:
    """Returns the number of rows in the largest group."""
    return 1 if groups is None else int(np.bincount(groups).max())


def row_hashes(x: Array) -> Array:
    """Returns numbers that are equal for equal rows, and seldom for others."""
    bits = _normalised(x.astype(np.float64, copy=False)).view(np.uint64)
    factors = np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits @ factors)


def _normalised(x: Array) -> Array:
    """Returns `x` with one bit pattern for zero, and one for NaN."""
    if x.dtype.kind == "f":
        x = x + 0.0
        x[np.isnan(x)] = np.nan
    return np.ascontiguousarray(x)


def _are_repeated(values: Array) -> Array:
    in_order = np.sort(values)
    return np.isin(values, in_order[1:][in_order[1:] == in_order[:-1]])
