"""Rows that must stay on one side of every split: those of one id, and copies of each other."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from pipeline.datasets.files import cells
from pipeline.datasets.files.table import Table
from pipeline.model import Array

FEW_VALUES = 12  # in a column
FEW_ROWS = 16


def kinds(x: Array) -> Array:
    """A number for each row, which its exact copies share."""
    if x.dtype.kind == "f":
        x = x + 0.0  # -0 is 0
        x[np.isnan(x)] = np.nan  # there are many NaNs
    content = pa.py_buffer(np.ascontiguousarray(x))
    rows = pa.Array.from_buffers(pa.binary(x[0].nbytes), len(x), [None, content])
    return np.asarray(rows.dictionary_encode().indices)


def repeats_are_natural(x: Array, different: int) -> bool:
    """The columns allow fewer different rows than there are rows, and chance did the rest."""
    possible = 1
    for column in x.T:
        count = len(np.unique(column))
        possible *= count
        if count > FEW_VALUES or possible > len(x):
            return False
    return different <= FEW_ROWS or different >= math.ceil(possible / 2)


def ids(table: Table, position: int, missing: Collection[str]) -> Array:
    """A number for each row, which those with the same id share. A gap is nobody's id."""
    spelled, index = cells.spellings(table, position)
    if len(spelled) == len(table):
        return index
    numbers: dict[str, int] = {}
    keys = cells.keys(spelled, missing, merge_case=True)
    found = np.array([numbers.setdefault(key, len(numbers)) if key else -1 for key in keys])[index]
    return np.where(found < 0, len(numbers) + np.arange(len(found)), found)


def repeats(numbers: Array) -> bool:
    return bool(np.bincount(numbers).max() > 1)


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
