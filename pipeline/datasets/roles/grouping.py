"""Rows that must stay on one side of every split: those of one id, and copies of each other."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from pipeline.datasets.data import blocks
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table
from pipeline.datasets.roles.identifiers import FEWEST_IDS
from pipeline.model import Array

FEW_ROWS = 16
TAKE = re.compile(r"(.*[0-9])_[0-9]{1,3}")  # S01_2 is the second recording of S01


def kinds(x: Array) -> Array:
    """For each row, the number of the first row that is exactly like it."""
    found = np.arange(len(x))
    suspects = np.flatnonzero(_are_repeated(np.concatenate(list(map(_hashes, blocks(x))))))
    if len(suspects):
        exact = _plain(x[suspects])
        rows = pa.Array.from_buffers(
            pa.binary(exact[0].nbytes), len(exact), [None, pa.py_buffer(exact)]
        )
        kind = np.asarray(rows.dictionary_encode().indices)
        found[suspects] = suspects[np.unique(kind, return_index=True)[1]][kind]
    return found


def different(kinds: Array) -> int:
    """How many rows are the first of their kind."""
    return int(np.count_nonzero(kinds == np.arange(len(kinds))))


def _plain(x: Array) -> Array:
    """With one way to write zero, and one to write NaN."""
    if x.dtype.kind == "f":
        x = x + 0.0
        x[np.isnan(x)] = np.nan
    return np.ascontiguousarray(x)


def _hashes(x: Array) -> Array:
    """Equal for equal rows, and seldom otherwise. A few of the columns are enough for that."""
    bits = _plain(x[:, :: 1 + x.shape[1] // 64].astype(np.float64)).view(np.uint64)
    factors = np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    bits ^= bits >> np.uint64(32)
    return np.asarray(bits @ factors)


def _are_repeated(values: Array) -> Array:
    in_order = np.sort(values)
    return np.isin(values, in_order[1:][in_order[1:] == in_order[:-1]])


def repeats_are_natural(x: Array, different: int) -> bool:
    """The columns allow fewer different rows than there are rows, and chance did the rest."""
    possible = 1
    for column in x.T:
        count = len(np.unique(column))
        possible *= count
        if count > cells.FEW_VALUES or possible > len(x):
            return False
    return different <= FEW_ROWS or different >= math.ceil(possible / 2)


def ids(table: Table, position: int, missing: Collection[str]) -> Array:
    """A number for each row, which those with the same id share. A gap is nobody's id."""
    column = table.columns[position]
    if column.plain is not None and not _are_repeated(column.plain).any():
        return np.arange(len(table))
    spelled, index = cells.spellings(table, position)
    if len(spelled) == len(table):
        whose = [take[1] for take in map(TAKE.fullmatch, spelled) if take]
        if len(whose) < len(spelled) or len(set(whose)) < FEWEST_IDS:
            return np.arange(len(table))
        spelled = whose
    numbers: dict[str, int] = {}
    keys = cells.keys(spelled, missing, merge_case=True)
    found = np.array([numbers.setdefault(key, len(numbers)) if key else -1 for key in keys])[index]
    return np.where(found < 0, len(numbers) + np.arange(len(found)), found)


def repeats(numbers: Array) -> bool:
    return bool(np.bincount(numbers).max() > 1)


def makes_a_giant(ties: Sequence[Array], another: Array, y: Array) -> bool:
    """A filler such as `ok` ties unrelated rows, and shared first and last names chain them."""

    def largest(groups: Array | None) -> Array:
        return y[:1] if groups is None else y[groups == np.bincount(groups).argmax()]

    before, after = largest(joined(ties)), largest(joined([*ties, another]))
    return len(after) > max(20, len(y) / 10, 2 * len(before)) and len(np.unique(after)) > 1


def joined(ties: Sequence[Array]) -> Array | None:
    """Each row's group, where sharing a number in any of the `ties` puts rows in one."""
    if len(ties) < 2:
        return ties[0] if ties else None
    from scipy.sparse import coo_array, csgraph

    count = len(ties[0])
    firsts = []
    for numbers in ties:
        _, first, index = np.unique(numbers, return_index=True, return_inverse=True)
        firsts.append(first[index])
    edges = (np.tile(np.arange(count), len(ties)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1])
