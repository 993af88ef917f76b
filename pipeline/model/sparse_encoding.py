"""The encoding of a table whose rows stay sparse. It may have millions of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .encoding import Array, Encoding, without_codes
from .sparse import Matrix, as_sparse, dense, is_sparse, with_values


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    """The names of columns that have only numbers. Each name is made when it is asked for.

    >>> list(Numbered("feature", first=1, width=4, without=[2]))
    ['feature 1', 'feature 2', 'feature 4']
    """

    word: str
    first: int  # the number of the first column
    width: int  # the number of columns, with those that are left out
    without: list[int] = field(default_factory=list)  # the positions of those, in order

    def __len__(self) -> int:
        return self.width - len(self.without)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[j] for j in range(len(self))[index]]
        position = range(len(self))[index]
        for gone in self.without:
            position += gone <= position
        return f"{self.word} {self.first + position}"


@dataclass(frozen=True, eq=False)
class SparseEncoding(Encoding):
    """All its columns hold numbers. A column that training never filled is left as it is."""

    scaled: list[int] = field(default_factory=list)  # the columns of `fill`, `mean` and `scale`

    def __post_init__(self) -> None:
        if isinstance(self.columns, dict):  # as JSON holds it
            vars(self)["columns"] = Numbered(**self.columns)

    @property
    def features(self) -> list[str]:
        return self.columns

    @property
    def packages(self) -> tuple[str, ...]:
        return ("scipy",)

    def by_column(self, values: list[float] | None, default: float) -> Array:
        """Returns `fill`, `mean` or `scale` with an entry for every column."""
        found = np.full(len(self.columns), default)
        if values is not None:
            found[self.scaled] = values
        return found

    def numbers(self, rows: Any) -> Matrix:
        if not is_sparse(rows):
            return super().numbers(rows)
        if rows.shape[1:] != (len(self.columns),):
            raise ValueError(f"Expected rows of {len(self.columns)} values, not {rows.shape}.")
        x = as_sparse(rows)
        return with_values(x, without_codes(x.data, self.missing))

    def encode(self, numbers: Matrix, order: str = "C") -> Matrix:
        """Gives the bits that `Encoding.encode` gives for the same rows."""
        x = as_sparse(numbers)
        values = x.data.astype(np.float64)
        if (gaps := np.isnan(values)).any():
            values[gaps] = self.by_column(self.fill, 0.0)[x.indices[gaps]]
        if self.mean is None:
            return with_values(x, values)
        mean, scale = self.by_column(self.mean, 0.0), self.by_column(self.scale, 1.0)
        found = with_values(x, np.where(mean[x.indices], 0, values / scale[x.indices]))
        if len(centred := np.flatnonzero(mean)):  # their zeros are zeros no longer
            block = dense(with_values(x, values)[:, centred])
            block = as_sparse((block - mean[centred]) / scale[centred])
            found = found + type(x)((block.data, centred[block.indices], block.indptr), x.shape)
        return as_sparse(found)
