"""Datasets as the stages pass them along, and how they are split."""

import hashlib
import json
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np

from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, shortened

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
    """Encoded rows, and the index of each one's class."""

    x: Array
    y: Array

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.x[rows], self.y[rows])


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
class Dataset:
    """Two classes with the positive first, or more in sorted order."""

    name: str
    source: str
    classes: tuple[str, ...]
    encoding: Encoding
    train: Part
    test: Part
    val: Part | None = None
    notes: tuple[str, ...] = ()  # what users should know about how it was read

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


def hold_out(y: Array, classes: tuple[str, ...], fraction: float, seed: int, key: str) -> Array:
    """Mark a random `fraction` of each class, at least one row and never all."""
    held = np.zeros(len(y), bool)
    stream = random_stream(seed, key)
    shuffled = stream.permutation(len(y))
    for index in np.unique(y):
        rows = shuffled[y[shuffled] == index]
        if len(rows) < 2:
            raise BadInput(
                f"The class {shortened(classes[index])} has one row, too few to split. Correct "
                f"it if it is a slip, or set dataset.{key}=0. If it is a heading, set "
                "dataset.header=true."
            )
        held[rows[: np.clip(round(fraction * len(rows)), 1, len(rows) - 1)]] = True
    return held


def split_validation(
    train: Part, classes: tuple[str, ...], fraction: float, seed: int
) -> tuple[Part, Part | None]:
    if not fraction:
        return train, None
    held = hold_out(train.y, classes, fraction, seed, "val_fraction")
    return train.take(~held), train.take(held)
