"""How raw columns become the numbers that a predictor takes."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})  # in any letter case
# These mean a gap among numbers. In a column of text, some would be real categories.
NO_NUMBER = MISSING | {"none", "nil", "missing", "<na>", "n.a.", "-", "--", "–", "—", "."}


def canonical(value: object, merge_case: bool = True) -> str:
    """The form in which names, classes and categories are compared.

    >>> canonical(" Café "), canonical("+1.0"), canonical("Yes", merge_case=False)
    ('café', '1', 'Yes')
    """
    text = unicodedata.normalize("NFKC", str(value)).strip()
    try:
        number = float(text)
        if math.isfinite(number) and "_" not in text and abs(number) < 2**53:
            return repr(number + 0.0).removesuffix(".0")
    except ValueError:
        pass
    return text.casefold() if merge_case else text


def without_codes(values: Array, missing: Collection[str]) -> Array:
    """With NaN for the numbers that stand for a missing value, such as -999."""
    codes = [float(word) for word in missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word)]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def stacked(columns: Sequence[Array]) -> Array:
    """A matrix, filled in tiles that fit the cache. Bytes stay bytes, and float32 float32."""
    kinds = {column.dtype for column in columns}
    kind = kinds.pop() if kinds in ({np.dtype("u1")}, {np.dtype("f4")}) else np.float64
    matrix = np.empty((len(columns[0]), len(columns)), kind)
    for start in range(0, len(matrix), 4096):
        for left in range(0, len(columns), 64):
            tile = [column[start : start + 4096] for column in columns[left : left + 64]]
            matrix[start : start + 4096, left : left + 64] = np.array(tile, kind).T
    return matrix


@dataclass(frozen=True, eq=False)
class Encoding:
    """How raw columns become numbers. Whatever is fitted was fitted on the training part."""

    columns: list[str]
    named: bool = False  # the names come from a file's header
    label: str = "class"
    label_position: int | None = None  # among all the columns of the training file, from 0
    dropped_positions: list[int] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)  # of the text columns
    merge_case: bool = True
    missing: list[str] = field(default_factory=lambda: sorted(MISSING))  # unless it is a category
    decimal: str = "."
    fill: list[float] | None = None  # per column: a number, or the index of a category
    mean: list[float] | None = None  # per column; text columns are not standardised
    scale: list[float] | None = None
    image: list[int] | None = None  # height and width
    white: float = 255.0  # the brightest raw pixel
    unit: float = 1.0  # the encoded value that stands for 1: pixels stay bytes, with unit 255

    @property
    def features(self) -> list[str]:
        """The encoded columns' names: one for each number, and one for each category."""
        return [
            f"{name}={category}" if name in self.categories else name
            for name in self.columns
            for category in self.categories.get(name, [""])
        ]

    def encode(self, numbers: Array) -> Array:
        """Fill in, scale and one-hot encode. A category comes as its index, or -1 if unknown."""
        x = numbers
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
        return np.ascontiguousarray(x)

    def numbers(self, rows: Any) -> Array:
        """The input of `encode`, from a data frame, an array or a list of rows."""
        if hasattr(rows, "columns"):
            given = {canonical(name): name for name in rows.columns}
            given.update({name: name for name in rows.columns})
            found = [given.get(name, given.get(canonical(name))) for name in self.columns]
            if None not in found:
                rows = rows[found]
            elif self.named:
                raise ValueError(f"The column {self.columns[found.index(None)]} is missing.")
        x = rows
        if not hasattr(x, "columns"):
            x = np.asarray(x, dtype=object if self.categories else None)
        elif not self.categories and all(kind.kind in "biuf" for kind in set(x.dtypes)):
            x = np.asarray(x)
        if x.ndim < 2 or math.prod(x.shape[1:]) != len(self.columns):
            raise ValueError(f"Expected rows of {len(self.columns)} values, not {x.shape}.")
        if hasattr(x, "columns"):
            columns = [np.asarray(column) for _, column in x.items()]
            x = stacked(list(map(self._column, self.columns, columns)))
        elif self.categories or x.dtype.kind not in "biuf":
            x = stacked(list(map(self._column, self.columns, x.reshape(len(x), -1).T)))
        else:
            x = without_codes(x.reshape(len(x), len(self.columns)), self.missing)
            x = x if x.dtype in (np.uint8, np.float32) else x.astype(np.float64)
        if self.image and self.white >= 128 and x.size and 0 < x.max() <= 1 and (x % 1).any():
            raise ValueError(f"Give pixels from 0 to {self.white:g}: the model scales them itself.")
        return x

    def _column(self, name: str, cells: Array) -> Array:
        """Numbers, or the indices of categories. Each different value is looked at once."""
        if name not in self.categories and cells.dtype.kind in "biuf":
            return without_codes(cells, self.missing)
        import pandas as pd

        names = self.categories.get(name)
        places = {canonical(known, self.merge_case): at for at, known in enumerate(names or ())}
        gaps = {"", *self.missing, *(NO_NUMBER if names is None else ())}

        def number(value: object) -> float:
            if (key := canonical(value, self.merge_case)) in places:
                return places[key]
            if canonical(value) in gaps:
                return math.nan
            return -1 if names is not None else float(value)  # type: ignore[arg-type]

        if names is None:
            with suppress(ValueError, TypeError):
                return without_codes(cells.astype(np.float64), self.missing)
        index, values = pd.factorize(cells)  # pandas' own gaps get -1
        return np.asarray(np.array([*map(number, values), math.nan], float)[index])
