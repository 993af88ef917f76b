"""Rows and datasets, as the stages pass them along."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.model.sparse import Matrix, is_sparse
from pipeline.model.sparse_encoding import SparseEncoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted

if TYPE_CHECKING:
    from pipeline.datasets.texts import Texts

MAX_VALUES = 200_000_000  # rows × columns in memory: 1.6 GB as floats. MNIST has 55 million.


def check_size(what: str, rows: int, columns: int, way_out: str) -> None:
    """Raises BadInput for a table that would be too large, before the table is made."""
    if rows * columns > MAX_VALUES:
        width = f"{columns:,}" if columns < 10**18 else f"{Decimal(columns):.2e}"
        raise BadInput(
            f"{what} would make {width} features for {counted(rows, 'row')}, more than the limit "
            f"of {MAX_VALUES:,} values in memory. {way_out}"
        )


def check_dense(what: str, rows: int, columns: int, way_out: str) -> None:
    """Raises BadInput if sparse rows would be too large as the dense ones that `what` needs."""
    if rows * columns > MAX_VALUES:
        raise BadInput(
            f"{what} needs dense rows, and {counted(rows, 'row')} of {columns:,} features are more "
            f"than the limit of {MAX_VALUES:,} values in memory. {way_out}"
        )


def block_length(width: int) -> int:
    return max(1, 2**20 // width)


def blocks(x: Array, width: int | None = None) -> list[Array]:
    """Returns the rows of `x` in pieces, for work that would otherwise copy all of them.

    Scales are summed piece by piece, so another size would change the weights of stored runs.
    If `x` is some columns of a table, that table's `width` gives the same pieces.
    """
    step = block_length(width or x.shape[1])
    return [x[start : start + step] for start in range(0, len(x), step)]


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a dataset: their features `x`, and the index `y` of each row's class."""

    x: Matrix
    y: Array
    rows: Array  # each row's number in the source, from 0, however it was prepared and split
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

    x: Matrix
    y: Array
    bias: float
    image: Sequence[int] | None = None  # the height and the width, if the features are pixels

    def __len__(self) -> int:
        return len(self.y)


@dataclass(frozen=True, eq=False)
class Timeline:
    """What a split by time needs to know. The arrays are indexed by `Part.rows`."""

    column: str
    times: Array  # only their order matters
    relatives: Array | None  # rows with the same number here share an id, or are copies


@dataclass(frozen=True, eq=False)
class Rows:
    """What a source gives: unsplit rows, as `Encoding.encode` takes them, with nothing fitted.

    The fields from `test` on tell the split stage how to treat the rows. With their defaults, a
    random share of each class is held out, and the features are used as they are.
    """

    name: str
    source: str
    sha256: str  # of the rows and their labels, whichever columns are used
    classes: tuple[str, ...]  # two with the positive first, or more in sorted order
    encoding: Encoding
    part: Part
    test: Part | None = None  # the source's own test part, numbered after the other rows
    leaked: int = 0  # how many rows of `test` training has seen. If all, there is no test score
    tail_multiple: int = 0  # if not 0, the test part is the last rows, in a multiple of this number
    exhaustive: bool = False  # no other rows can exist, so these serve as every part
    timeline: Timeline | None = None  # if given, the latest rows are held out
    needs_preprocessing: bool = False  # categories, gaps and scales are fitted on training rows
    texts: "Texts | None" = None  # the columns of free text, for which `part.x` holds zeros
    choices: Mapping[str, Any] = field(default_factory=dict)  # the keys that loading chose
    notes: tuple[str, ...] = ()
    group_note: str = ""  # a clause that says which rows stay together, or why none do
    test_note: str = ""  # what must be said beside a score on `test`


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of a source, split into parts and encoded."""

    name: str
    source: str
    rows_sha256: str  # the same however the rows were prepared and split
    resolved_config: DataConfig  # the config with every choice made explicit, which a rerun replays
    classes: tuple[str, ...]
    encoding: Encoding
    train: Part
    test: Part
    val: Part | None = None
    notes: tuple[str, ...] = ()  # what users should know about how the data was read
    tested_on_training: bool = False
    validated_on_training: bool = False
    leaked: int = 0  # how many test rows are also training rows, with `test_overlap=keep`
    split_note: str = ""  # one sentence on how the rows were split, and why
    test_note: str = ""  # what must be said beside the test score, or why there is none

    @property
    def has_text(self) -> bool:
        return bool(self.encoding.text_columns)

    @cached_property
    def sha256(self) -> str:
        """A digest of all that training sees, however it was saved."""
        scaling: list[object] = [self.encoding.unit, self.encoding.mean, self.encoding.scale]
        if isinstance(self.encoding, SparseEncoding):
            scaling.append(self.encoding.scaled)
        digest = hashlib.sha256(json.dumps([self.classes, scaling]).encode())
        for part in (self.train, self.val, self.test):
            if part is not None:
                digest.update(f"{part.x.shape}{part.x.dtype.name}".encode())
                for array in _content(part.x):
                    digest.update(np.ascontiguousarray(array).data)
                digest.update(part.y.astype("<i4").data)
        return digest.hexdigest()


def _content(x: Matrix) -> list[Array]:
    return [x.indptr.astype("<i8"), x.indices.astype("<i4"), x.data] if is_sparse(x) else [x]


def random_stream(seed: int, purpose: str) -> np.random.RandomState:
    """Returns a separate stream for each purpose. NumPy never changes `RandomState`'s draws."""
    return np.random.RandomState([seed, *purpose.encode()])


def normal(stream: np.random.RandomState, shape: tuple[int, ...]) -> Array:
    """Returns normal draws, rounded to float32 because `log` differs between systems."""
    return stream.standard_normal(shape).astype(np.float32).astype(np.float64)


def digest(about: object, *arrays: Array) -> str:
    """Returns the SHA-256 of a value that JSON can hold, followed by the arrays' bytes."""
    found = hashlib.sha256(json.dumps(about).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.hexdigest()
