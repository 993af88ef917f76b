"""A column's cells, and the numbers that they spell. Any other cell is a gap or a word."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.model import Array
from pipeline.model.encoding import NO_NUMBER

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
    declared: Literal["category", "string", "integer"] | None = None  # by the file's format

    @property
    def is_declared_category(self) -> bool:
        return self.declared == "category"

    def __len__(self) -> int:
        return len(self.cells)

    def spelling(self, row: int) -> str:
        return self._spelled(self.cells[row]) if self.is_typed else str(self.cells[row])

    def _spelled(self, number: Any) -> str:
        text = "" if number != number else str(number)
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
        if self.is_typed:
            return np.asarray(self.cells)
        return None if _cast(self.cells[:PROBE]) is None else _cast(self.cells)

    @cached_property
    def distinct(self) -> tuple[Any, Array]:
        """The column's different values as Arrow text, and each row's index among them."""
        if self.is_typed:
            values, index = np.unique(self.cells, return_inverse=True)
            return pa.array(list(map(self._spelled, values))), index
        encoded = self.cells.dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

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
        return np.asarray(self._are_among(words)[self.distinct[1]])

    def _are_among(self, words: frozenset[str]) -> Array:
        wanted = pa.array(sorted(words), pa.string())
        return np.asarray(pc.is_in(pc.utf8_lower(self._tidied), wanted))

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
        return values.take(index), (~numeric & ~self._are_among(gaps)).take(index)


def _cast(text: Any) -> Array | None:
    """Returns the text as numbers, or None if it has a word. Pixels stay bytes."""
    if _are_bytes(text[:PROBE]) and _are_bytes(text):
        whole = text.cast(pa.uint16()).to_numpy()
        return np.asarray(whole.astype(np.uint8 if whole.max() < 256 else np.float64))
    try:
        values = text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        gaps = pc.is_in(text, pa.array(sorted(NO_NUMBER | set(map(str.upper, NO_NUMBER)))))
        try:
            values = pc.if_else(gaps, "nan", text).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    return np.asarray(small if (small == values).all() else values)


def _are_bytes(text: Any) -> bool:
    """Tells whether every cell is one to three digits, from Arrow's buffers, which is quickest."""
    _, offsets, characters = text.buffers()
    ends = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    lengths = np.diff(ends)
    if lengths.min() < 1 or lengths.max() > 3:
        return False
    digits = np.frombuffer(characters, np.uint8)[ends[0] : ends[-1]]
    return bool(digits.min() >= ord("0") and digits.max() <= ord("9"))
