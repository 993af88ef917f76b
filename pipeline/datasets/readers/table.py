"""The table that every kind of file is read into, and its columns of numbers or of text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.file import Reading
from pipeline.datasets.data import MAX_VALUES, check_size
from pipeline.datasets.parallel import thread_map
from pipeline.model import Array
from pipeline.model.encoding import NO_NUMBER, canonical, comparable
from pipeline.model.sparse import Matrix
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

PROBE = 100  # so many cells are tried first, which often spares a look at the whole column


def _pattern(decimal: str) -> str:
    """Returns the pattern of a number. The other mark, a space or an apostrophe may group it."""
    mark, other = (r"\.", ",") if decimal == "." else (",", ".")
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{other} '’][0-9]{{3}})+)"
    return rf"^[-+]?({whole}({mark}[0-9]*)?|{mark}[0-9]+)([eE][-+]?[0-9]+)?$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
INFINITY = r"^[-+]?(?i:inf|infinity)$"
ANY_NUMBER = re.compile(rf"{PATTERNS['.']}|{PATTERNS[',']}|{INFINITY}")


def is_number(cell: str) -> bool:
    if cell.isascii() and cell.isdecimal():
        return True
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return not cell.endswith(",") and bool(ANY_NUMBER.match(cell))


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in NO_NUMBER


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column. Slow work is done once for each different value, on demand."""

    cells: Any  # Arrow text, or NumPy numbers with NaN where one is missing
    declared: Literal["category", "string", "number", "integer"] | None = None  # by the format

    @classmethod
    def of_each(cls, texts: Sequence[Any]) -> list["Column"]:
        """Returns columns of Arrow text, which are read on several threads."""

        def read(text: Any) -> "Column":
            column = cls(text)
            # Python 3.11 lets only one thread into a cached property, so these are filled in.
            vars(column)["plain"] = plain = _plain(text)
            if plain is None and text.nbytes < 16 * len(text):  # short words are categories
                vars(column)["distinct"] = _distinct(text)
            return column

        return thread_map(read, texts)

    @property
    def is_declared_category(self) -> bool:
        return self.declared == "category"

    def __len__(self) -> int:
        return len(self.cells)

    def spelling(self, row: int) -> str:
        return self._spelled(self.cells[row])

    def _spelled(self, cell: Any) -> str:
        text = "" if cell != cell else str(cell)  # only NaN differs from itself
        return text.removesuffix(".0") if self.declared == "integer" else text

    @property
    def is_typed(self) -> bool:
        return isinstance(self.cells, np.ndarray)

    @cached_property
    def is_empty(self) -> bool:
        if self.is_typed:
            return bool(np.isnan(self.cells[0]) and np.isnan(self.cells).all())
        return not self.spelling(0) and not pc.max(pc.binary_length(self.cells)).as_py()

    @cached_property
    def plain(self) -> Array | None:
        """The column as numbers, if it has only gaps and numbers as a program writes them."""
        return np.asarray(self.cells) if self.is_typed else _plain(self.cells)

    @cached_property
    def distinct(self) -> tuple[Any, Array]:
        """The column's different values as Arrow text, and each row's index among them."""
        if self.is_typed:
            values, index = np.unique(self.cells, return_inverse=True)
            return pa.array(list(map(self._spelled, values))), index
        return _distinct(self.cells)

    @cached_property
    def _tidied(self) -> Any:
        values, _ = self.distinct
        if pc.all(pc.string_is_ascii(values)).as_py():
            return values
        return pc.replace_substring(pc.utf8_normalize(values, "NFKC"), "−", "-")

    def matches(self, pattern: str) -> Array:
        return np.asarray(pc.match_substring_regex(self._tidied, pattern))[self.distinct[1]]

    def among(self, words: frozenset[str]) -> Array:
        """Returns which cells are one of these lower-case words, in any case."""
        wanted = pa.array(sorted(words), pa.string())
        return np.asarray(pc.is_in(pc.utf8_lower(self._tidied), wanted))[self.distinct[1]]

    def parse(self, decimal: str, gaps: frozenset[str] = NO_NUMBER) -> tuple[Array, Array]:
        """Returns the numbers, with NaN for all other cells, and which cells are words."""
        if (self.is_typed or decimal == ".") and self.plain is not None:
            return self.plain, np.zeros(len(self), bool)
        text, index = self._tidied, self.distinct[1]
        numeric = np.asarray(pc.match_substring_regex(text, f"{PATTERNS[decimal]}|{INFINITY}"))
        grouping = f"[{'.,'.replace(decimal, '')} '’]"
        digits = pc.replace_substring_regex(text.filter(numeric), grouping, "")
        values = np.full(len(text), np.nan)
        values[numeric] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
        return values.take(index), ~numeric.take(index) & ~self.among(gaps)


def as_numpy(numbers: Any) -> Array:
    """Returns Arrow numbers without a copy. Arrow's own `to_numpy` would import pandas first."""
    return np.from_dlpack(numbers)


def _distinct(text: Any) -> tuple[Any, Array]:
    encoded = text.dictionary_encode()
    return encoded.dictionary, as_numpy(encoded.indices)


def _plain(text: Any) -> Array | None:
    return None if _cast(text[:PROBE]) is None else _cast(text)


def _cast(text: Any) -> Array | None:
    """Returns the text as numbers, or None if it has a word. Pixels stay bytes."""
    if _are_bytes(text[:PROBE]) and _are_bytes(text):
        whole = as_numpy(text.cast(pa.uint16()))
        return np.asarray(whole.astype(np.uint8 if whole.max() < 256 else np.float64))
    try:
        values = as_numpy(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        gaps = pc.is_in(text, pa.array(sorted(NO_NUMBER | set(map(str.upper, NO_NUMBER)))))
        try:
            values = pc.if_else(gaps, "nan", text).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
    with np.errstate(invalid="ignore"):
        are_small = all((some.astype(np.uint8) == some).all() for some in (values[:PROBE], values))
    return np.asarray(values.astype(np.uint8) if are_small else values)


def _are_bytes(text: Any) -> bool:
    """Tells whether every cell is one to three digits, from Arrow's buffers, which is quickest."""
    _, offsets, characters = text.buffers()
    ends = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    lengths = np.diff(ends)
    if lengths.min() < 1 or lengths.max() > 3:
        return False
    digits = np.frombuffer(characters, np.uint8)[ends[0] : ends[-1]]
    return bool(digits.min() >= ord("0") and digits.max() <= ord("9"))


MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
NARROW = 100  # a table with no more columns than this gets dense rows, whatever its format
LABEL_NAME = re.compile(
    "labels?|class(e|es|label)?|target|species|variety|outcome|diagnosis|survived|klasse|clase"
    "|类别|标签|类型标签"
)
ID_NAME = re.compile(
    r"(?i:(.*[\s_.-])?(id|uuid)|id[\s_.-]?(no|num|number)|row[\s_.-]?(id|no|names?|number)?|index|idx"
    r"|no\.|#|unnamed: \d+(\.\d+)?|__index_level_\d+__|编号|序号)|.*[a-z]I[dD]"
)


@dataclass(frozen=True, eq=False)
class SparseFeatures:
    """The features of a sparse format in one matrix. A place is a column's index in the file."""

    x: Matrix
    names: Sequence[str]  # of the columns of `x`
    file_names: Sequence[str]  # by place
    places: list[int]  # of the columns that the table lists
    column: Callable[[int], Column]  # returns the column at a place
    as_dense: Callable[["Table"], "Table"]  # returns the table with all its columns listed
    owners: Array | None = None  # the place of each column of `x`, if that is not its own number
    has_categories: bool = False  # more columns than one, which is the label, hold no numbers

    def places_of(self, columns: Array) -> Array:
        return columns if self.owners is None else self.owners[columns]


@dataclass(frozen=True, eq=False)
class Table:
    file: str
    names: list[str]
    columns: list[Column]
    named: bool = False  # the names come from the file
    lines: Array | None = None  # each row's number in the file
    label: int | None = None  # the label's position, if the format says which column it is
    label_is_last: bool = False  # the format's custom is that the last column is the label
    image: list[int] | None = None  # the shape of a row, in a format that has one
    sparse: bool = False  # a column that is absent is all zeros
    reading: Reading = field(default_factory=Reading)  # the values that the file was read with
    sha256: str = ""  # the digest of the unpacked file
    notes: tuple[str, ...] = ()
    matrix: SparseFeatures | None = None  # if given, `names` and `columns` list only a few columns

    def __len__(self) -> int:
        return int(self.matrix.x.shape[0]) if self.matrix else len(self.columns[0])

    @property
    def decimal(self) -> str:
        return self.reading.decimal or "."

    def read_with(self, **choices: Any) -> Self:
        return replace(self, reading=self.reading.model_copy(update=choices))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def place(self, column: int) -> int:
        """Returns a listed column's position in the file."""
        return self.matrix.places[column] if self.matrix else column

    def key(self, column: int) -> str:
        """Returns the name or the number by which a config refers to a column."""
        return self.names[column] if self.named else str(self.place(column) + 1)

    def cell(self, row: int, column: int) -> str:
        """Returns the place of a cell, in the words by which the user would look for it."""
        name = f" ({shortened(self.names[column])})" if self.named else ""
        line = row + 1 if self.lines is None else self.lines[row]
        return f"{self.file}, row {line}, column {self.place(column) + 1}{name}"

    def title(self, column: int) -> str:
        return shortened(self.names[column]) if self.named else f"column {self.place(column) + 1}"

    def setting(self, key: str, column: int) -> str:
        """Returns the override that gives this column to `dataset.KEY`, as any shell takes it."""
        name = self.key(column)
        if not re.fullmatch(r"[\w. -]{1,40}", name):
            name = str(self.place(column) + 1)
        return f'"dataset.{key}={name}"' if " " in name else f"dataset.{key}={name}"

    def find(self, name: str) -> int | None:
        """Returns the position of the column of this name, or else of one spelled almost so."""
        return self._positions.get(name, self._positions.get(comparable(name)))

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {name: j for j, name in enumerate(self.names)}
        return {comparable(name): j for name, j in reversed(exact.items())} | exact

    def position(self, key: str, name: str | int) -> int:
        """Returns the position of a column that a key or a flag gives by name, or by number."""
        if isinstance(name, str) and (found := self.find(name)) is not None:
            return found
        name = str(name)
        places = self.matrix.places if self.matrix else range(len(self.names))
        if name.isdecimal() and int(name) - 1 in places:
            return places.index(int(name) - 1)
        known = self.matrix.file_names if self.matrix and self.named else self.names
        near = get_close_matches(name, known, 3) or known
        count = max(places[-1] + 1, len(self.matrix.file_names) if self.matrix else 0)
        names = f", or a name such as {listed(near)}" if self.named else ", as it has no header"
        raise BadInput(
            f"{key if key.startswith('--') else f'dataset.{key}'} is {shortened(name)}, but "
            f"{self.file} has no such column. Give a number from 1 to {count:,}{names}."
        )


def numbered(count: int) -> list[str]:
    return [f"column {j + 1}" for j in range(count)]


def distinct(names: Sequence[str]) -> list[str]:
    """Returns a different name for each column. A nameless first one gets pandas' `Unnamed: 0`."""
    taken: dict[str, None] = {}
    for j, name in enumerate(names):
        name = name or (f"column {j + 1}" if j else "Unnamed: 0")
        taken[f"{name} (column {j + 1})" if name in taken else name] = None
    return list(taken)


def is_label_name(name: str) -> bool:
    return bool(LABEL_NAME.fullmatch(re.sub(r"[\s_.-]", "", canonical(name))))


def is_id_name(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name))


def check_shape(file: str, rows: int, columns: int) -> None:
    check_size(file, rows, columns, "Use a part of it.")
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise BadInput(
            f"{file} has {rows:,} rows and {columns:,} columns, more than the limit of "
            f"{MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns. Use a part of it."
        )


def check_sparse_shape(file: str, rows: int, stored: int) -> None:
    if rows > MAX_ROWS or stored > MAX_VALUES:
        raise BadInput(
            f"{file} has {rows:,} rows and {stored:,} stored values, more than the limit of "
            f"{MAX_ROWS:,} rows or {MAX_VALUES:,} values. Use a part of it."
        )
