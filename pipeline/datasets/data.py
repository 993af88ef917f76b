"""Rows and datasets, as the stages pass them along."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted

MAX_VALUES = 200_000_000  # rows × columns in memory: 1.6 GB as floats. MNIST has 55 million.


def check_size(what: str, rows: int, columns: int, way_out: str) -> None:
    """Refuse, before it is made, a table that is past the limit."""
    if rows * columns > MAX_VALUES:
        width = f"{columns:,}" if columns < 10**18 else f"{Decimal(columns):.2e}"
        raise BadInput(
            f"{what} would make {width} features for {counted(rows, 'row')}, more than the limit "
            f"of {MAX_VALUES:,} values in memory. {way_out}"
        )


def blocks(x: Array) -> list[Array]:
    """Its rows in pieces, for work that would otherwise copy all of them.

    Scales are summed piece by piece, so another size would change the weights of stored runs.
    """
    step = max(1, 2**20 // x.shape[1])
    return [x[start : start + step] for start in range(0, len(x), step)]


@dataclass(frozen=True, eq=False)
class Part:
    """Rows of numbers, and the index of each one's class."""

    x: Array
    y: Array
    rows: Array  # each one's number in the source, from 0, however it was prepared and split
    groups: Array | None = None  # rows with the same number here stay on one side of a split

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.x[rows], self.y[rows], self.rows[rows], groups)


@dataclass(frozen=True, eq=False)
class Examples:
    """A part as the perceptron sees it: every row has one more input, the constant `bias`.

    The constant stands for 1 (among pixel bytes it is 255). It is stored once, not as a column,
    so that augmenting copies nothing.
    """

    x: Array
    y: Array
    bias: float

    def __len__(self) -> int:
        return len(self.y)


@dataclass(frozen=True, eq=False)
class Rows:
    """What a source gives: unsplit rows, as `Encoding.encode` takes them, with nothing fitted."""

    name: str
    source: str
    sha256: str  # of the rows and their labels, whichever columns are used
    classes: tuple[str, ...]  # two with the positive first, or more in sorted order
    encoding: Encoding
    part: Part
    test: Part | None = None  # the source's own, numbered after the others
    leaked: int = 0  # how many of its rows are also in `part`, unless repeats are natural
    cycle: int = 0  # of generated rows: the test part is the last ones, in multiples of this
    exhaustive: bool = False  # no other rows can exist, so these serve as every part
    choices: Mapping[str, Any] = field(default_factory=dict)  # keys that the reading settled
    notes: tuple[str, ...] = ()
    group_note: str = ""  # holds unless `dataset.group` is none


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows, split and encoded."""

    name: str
    source: str
    rows_sha256: str  # the same however they were prepared and split
    settled: DataConfig  # with every choice made explicit: it gives this dataset with no guess
    classes: tuple[str, ...]
    encoding: Encoding
    train: Part
    test: Part
    val: Part | None = None
    notes: tuple[str, ...] = ()  # what users should know about how it was read
    tested_on_training: bool = False
    validated_on_training: bool = False
    leaked: int = 0  # the rows of a test file that the training file has too, if not all
    split_note: str = ""  # one sentence on how the rows were split, and why
    test_note: str = ""  # what must be said beside the test score, or why there is none

    @cached_property
    def sha256(self) -> str:
        """A digest of all that training sees, however it was saved."""
        scaling = [self.encoding.unit, self.encoding.mean, self.encoding.scale]
        digest = hashlib.sha256(json.dumps([self.classes, scaling]).encode())
        for part in (self.train, self.val, self.test):
            if part is not None:
                digest.update(f"{part.x.shape}{part.x.dtype.name}".encode())
                digest.update(np.ascontiguousarray(part.x).data)
                digest.update(part.y.astype("<i4").data)
        return digest.hexdigest()


def random_stream(seed: int, purpose: str) -> np.random.RandomState:
    """Each purpose draws its own numbers. NumPy keeps `RandomState` the same in every release."""
    return np.random.RandomState([seed, *purpose.encode()])


def normal(stream: np.random.RandomState, shape: tuple[int, ...]) -> Array:
    """Standard normal draws, rounded to float32 to hide the last bit of the system's `log`."""
    return stream.standard_normal(shape).astype(np.float32).astype(np.float64)


def digest(about: object, *arrays: Array) -> str:
    found = hashlib.sha256(json.dumps(about).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.hexdigest()
