"""How raw columns become the numbers that a predictor takes."""

import math
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from .sparse import dense, is_sparse

if TYPE_CHECKING:
    from .text import Vocabulary

Array = NDArray[Any]

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})  # in any letter case
# These mean a gap among numbers. In a column of text, some would be real categories.
NO_NUMBER = MISSING | {"none", "nil", "missing", "<na>", "n.a.", "-", "--", "–", "—", "."}
TRUE, FALSE = ("true", "yes", "1"), ("false", "no", "0")


def canonical(value: object, merge_case: bool = True) -> str:
    """Returns the form in which names, classes and categories are compared.

    >>> canonical(" Café "), canonical("+1.0"), canonical("Yes", merge_case=False)
    ('café', '1', 'Yes')
    """
    text = unicodedata.normalize("NFKC", str(value)).strip()
    with suppress(ValueError):
        if abs(number := float(text)) < 2**53 and "_" not in text:
            return repr(number + 0.0).removesuffix(".0")
    return text.casefold() if merge_case else text


def comparable(value: object, merge_case: bool = True) -> str:
    """Returns `canonical` without surrounding quotes, which some stored models' names still have.

    >>> comparable("'Shell'")
    'shell'
    """
    return canonical(re.sub(r"""^(['"])(.+)\1$""", r"\2", str(value)), merge_case)


def without_codes(values: Array, missing: Collection[str]) -> Array:
    """Returns the values with NaN for the numbers that stand for a gap, such as -999 or inf."""
    codes = _codes(frozenset(missing))
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


@lru_cache
def _codes(missing: frozenset[str]) -> list[float]:
    return [float(w) for w in missing if re.fullmatch(r"[-+]?(\d+(\.\d+)?(e[-+]\d+)?|inf)", w)]


def stacked(columns: Sequence[Array]) -> Array:
    """Returns the columns as a matrix, which is of uint8 or float32 if all the columns are.

    The values are copied in blocks that fit the processor's cache, which is faster.
    """
    kinds = {column.dtype for column in columns}
    kind = kinds.pop() if kinds in ({np.dtype("u1")}, {np.dtype("f4")}) else np.float64
    matrix = np.empty((len(columns[0]), len(columns)), kind)
    step = 4160  # at a power of two, the columns of a block would compete for the same cache lines
    for start in range(0, len(matrix), step):
        for left in range(0, len(columns), 64):
            tile = [column[start : start + step] for column in columns[left : left + 64]]
            matrix[start : start + step, left : left + 64] = np.array(tile, kind).T
    return matrix


def _floats(cells: Array) -> Array:
    """Returns objects or texts as numbers. Python alone would read the text 1_0 as ten."""
    for cell in cells.tolist():
        if isinstance(cell, str) and "_" in cell:
            raise ValueError(f"could not convert string to float: {cell!r}")
    return cells.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Encoding:
    """How raw columns become numbers. Whatever is fitted was fitted on the training part."""

    columns: list[str]
    named: bool = False  # the names come from a file's header
    label: str = "class"
    label_position: int | None = None  # counted from 0, among all the training file's columns
    dropped_positions: list[int] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)  # "" stands for not ticked
    merge_case: bool = True
    # These words stand for a missing value, unless a column has them among its categories.
    missing: list[str] = field(default_factory=lambda: sorted(MISSING))
    decimal: str = "."
    fill: list[float] | None = None  # per column: a number, or the index of a category
    mean: list[float] | None = None  # per column; text columns are not standardised
    scale: list[float] | None = None
    image: list[int] | None = None  # height and width
    white: float = 255.0  # the brightest raw pixel
    unit: float = 1.0  # the encoded value that stands for 1: pixels stay bytes, with unit 255
    # The columns of free text. `fill`, `mean` and `scale` have entries only for the other columns.
    text_columns: list[str] = field(default_factory=list)
    vocabularies: dict[str, "Vocabulary"] = field(default_factory=dict)
    beside_text: float = 1.0  # the other columns' features are multiplied by this

    @property
    def features(self) -> list[str]:
        """The encoded columns' names: one for each number and category, and then for each term."""
        names = [
            f"{name}={category}" if name in self.categories else name
            for name in self.without_text().columns
            for category in self.categories.get(name, [""])
        ]
        for name, vocabulary in self.vocabularies.items():
            terms = vocabulary["terms"].split("\n") if vocabulary["terms"] else []
            before = f"{name}: " if self.text_columns[1:] else ""
            names += [f'{before}"{term}"' for term in terms] if self.columns[1:] else terms
        return names

    @property
    def packages(self) -> tuple[str, ...]:
        """The packages that encoding needs, beside NumPy and pandas."""
        return ("pyarrow", "scipy") if self.text_columns else ()

    @property
    def has_pixels(self) -> bool:
        """Whether the columns are an image's brightness from 0 to `white`, and not any numbers."""
        return bool(self.image) and self.unit == self.white

    def without_text(self) -> "Encoding":
        """Returns the encoding of the ordinary columns alone."""
        columns = [name for name in self.columns if name not in self.text_columns]
        return replace(self, columns=columns, text_columns=[], vocabularies={})

    def encode(self, numbers: Array, order: Literal["C", "K"] = "C") -> Any:
        """Fills in, scales and one-hot encodes. A category comes as its index, or -1 if unknown.

        With free text, `numbers` is an array of objects, and the result is a sparse matrix.
        `order` is NumPy's: "C" lays the result out row by row, and "K" as `numbers` is laid out.
        """
        x = numbers
        if self.text_columns:
            from . import text

            is_text = np.array([name in self.text_columns for name in self.columns])
            ordinary = self.without_text().encode(x[:, ~is_text].astype(np.float64))
            terms = list(map(text.vectorised, x[:, is_text].T, self.vocabularies.values()))
            return text.side_by_side(ordinary * self.beside_text, terms)
        if self.fill is not None and x.dtype.kind == "f" and np.isnan(x).any():
            x = np.where(np.isnan(x), self.fill, x)
        if self.mean is not None and self.scale is not None:
            x = x - np.array(self.mean)  # in float64, whatever `x` was
            x /= np.array(self.scale)
        if self.categories:
            sizes = [len(self.categories.get(name, [""])) for name in self.columns]
            x = np.repeat(x, sizes, axis=1)
            for name, end, size in zip(self.columns, np.cumsum(sizes), sizes, strict=True):
                if name in self.categories:
                    x[:, end - size : end] = x[:, end - size : end] == np.arange(size)
        return np.asarray(x, order=order)

    def numbers(self, rows: Any) -> Array:
        """Returns the input of `encode`, from a data frame, an array or a list of rows.

        If the only column is free text, a list of texts will do.
        """
        if is_sparse(rows):
            rows = dense(rows)
        if hasattr(rows, "columns") and list(rows.columns) != self.columns:
            given = {comparable(name): name for name in rows.columns}
            given.update({name: name for name in rows.columns})
            found = [given.get(name, given.get(comparable(name))) for name in self.columns]
            if None not in found:
                rows = rows[found]
                if len(rows.columns) > len(found):
                    twice = rows.columns[rows.columns.duplicated()][0]
                    raise ValueError(f"The column {twice} is there more than once. Keep one.")
            elif self.named:
                raise ValueError(f"The column {self.columns[found.index(None)]} is missing.")
        x = rows
        if self.text_columns:
            return self._with_texts(np.asarray(x, dtype=object))
        if not hasattr(x, "columns"):
            x = np.asarray(x, dtype=object if self.categories else None)
        elif not self.categories and all(kind.kind in "biuf" for kind in set(x.dtypes)):
            x = np.asarray(x)
        if x.ndim < 2 or math.prod(x.shape[1:]) != len(self.columns):
            raise ValueError(f"Expected rows of {len(self.columns)} values, not {x.shape}.")
        are_flags = not hasattr(x, "columns") and x.dtype == bool
        if hasattr(x, "columns"):
            columns = [np.asarray(column) for _, column in x.items()]
            x = stacked(list(map(self._column, self.columns, columns)))
        elif self.categories or x.dtype.kind not in "biuf":
            x = stacked(list(map(self._column, self.columns, x.reshape(len(x), -1).T)))
        else:
            x = without_codes(x.reshape(len(x), len(self.columns)), self.missing)
            x = x if x.dtype in (np.uint8, np.float32) else x.astype(np.float64, copy=False)
        if self.image and x.size and x.dtype != np.uint8:
            wanted = f"Give pixels from 0 to {self.white:g}"
            if self.has_pixels and are_flags and self.white > 1:
                raise ValueError(f"{wanted}, and not true or false.")
            if self.has_pixels and (negative := x < 0).any():
                row = negative.any(axis=1).argmax() + 1
                raise ValueError(f"{wanted}: row {row} has a negative one.")
            if self.white >= 128 and 0 < x.max() <= 1 and (x % 1).any():
                raise ValueError(f"{wanted}: the model scales them itself.")
        return x

    def _with_texts(self, cells: Array) -> Array:
        """Returns an array of objects: strings in the columns of free text, and else numbers."""
        import pandas as pd

        cells = cells.reshape(-1, 1) if cells.ndim < 2 and not self.columns[1:] else cells
        if cells.shape[1:] != (len(self.columns),):
            raise ValueError(f"Expected rows of {len(self.columns)} values, not {cells.shape}.")
        x = np.where(pd.isna(cells), None, cells)  # type: ignore[call-overload]
        for name, column in zip(self.columns, x.T, strict=True):
            if name in self.text_columns:
                column[:] = ["" if cell is None else str(cell) for cell in column]
            else:
                column[:] = self._column(name, column)
        return np.asarray(x)

    def indices(self, values: Iterable[object], names: Sequence[str], is_label: bool) -> Array:
        """Returns each value's index among `names`: NaN for a gap, and -1 for an unknown value.

        A label may end in a full stop. In a feature, true, yes and 1 stand for one another.

        >>> Encoding([]).indices([1, "no", "?", "maybe"], ["False", "True"], False).tolist()
        [1.0, 0.0, nan, -1.0]
        """
        exact = {name: at for at, name in enumerate(names)}
        places = {comparable(name, self.merge_case): at for name, at in exact.items()}
        places |= {canonical(name, self.merge_case): at for name, at in exact.items()}
        answers = {comparable(name): at for name, at in exact.items()}
        if not is_label and (set(answers) <= {*TRUE, *FALSE} or "" in answers):
            for words in (TRUE, (*FALSE, "")):
                if meant := [answers[word] for word in words if word in answers]:
                    places = dict.fromkeys(filter(None, words), meant[0]) | places
        gaps, gap = {"", *self.missing}, exact.get("", math.nan)

        def index(text: str) -> float:
            if text in exact:
                return exact[text]
            key = canonical(text, self.merge_case)
            if is_label and key not in places:
                key = canonical(re.sub(r"(?<=.)\.$", "", text), self.merge_case)
            return places.get(key, gap if canonical(text) in gaps else -1)

        return np.array([index(str(value)) for value in values], float)

    def _column(self, name: str, cells: Array) -> Array:
        """Returns numbers, or the indices of categories. Each different value is looked at once."""
        if name not in self.categories:
            if cells.dtype.kind in "Mc":  # NumPy would make numbers of dates and complex values
                raise ValueError(f"The column {name} must hold numbers, and not {cells.dtype}.")
            if cells.dtype.kind == "m":  # a duration counts in its own unit, as in training
                cells = np.where(np.isnat(cells), np.nan, cells.astype(np.float64))
            with suppress(ValueError, TypeError, OverflowError):
                numbers = cells if cells.dtype.kind in "biuf" else _floats(cells)
                return without_codes(numbers, self.missing)
        import pandas as pd

        index, values = pd.factorize(cells)  # pandas' own gaps get the index -1
        if name in self.categories:
            found = self.indices(values, self.categories[name], is_label=False)
            if unknown := [str(value) for value in values[found < 0][:5]]:
                message = f"Values of {name} that training never saw count for nothing: {unknown}"
                warnings.warn(message, stacklevel=2)
        else:
            gaps = NO_NUMBER.union(self.missing)
            try:
                found = _floats(
                    np.array([math.nan if canonical(v) in gaps else v for v in values], object)
                )
            except (ValueError, TypeError, OverflowError) as error:
                raise ValueError(f"The column {name} must hold numbers ({error}).") from None
        return np.asarray(np.append(found, math.nan)[index])
