"""Makes one sparse matrix from the rows of a wide ARFF file. `arff.py` splits the rows."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets.data import MAX_VALUES
from pipeline.datasets.readers.table import (
    ID_NAME,
    LABEL_NAME,
    Column,
    SparseFeatures,
    Table,
    check_sparse_shape,
)
from pipeline.model import Array
from pipeline.model.sparse import as_sparse
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened


class Cells(NamedTuple):
    """The cells that the rows spell out."""

    file: str
    names: list[str]  # of the attributes
    zeros: list[str]  # for each attribute, what a row means by leaving it out
    lines: Array  # each row's number in the file
    rows: Array  # the row of each cell
    places: Array  # its attribute
    texts: Any  # and its Arrow text

    @classmethod
    def of(
        cls,
        file: str,
        rows: Iterable[tuple[int, list[str] | dict[int, str]]],
        names: list[str],
        zeros: list[str],
    ) -> Self:
        lines, sizes = [], []
        places: list[int] = []
        texts: list[str] = []
        for number, row in rows:
            cells = row if isinstance(row, dict) else dict(enumerate(row))
            lines.append(number)
            sizes.append(len(cells))
            places += cells.keys()
            texts += cells.values()
            check_sparse_shape(file, len(lines), len(places))
        of_cells = np.repeat(np.arange(len(lines)), sizes), np.array(places, int)
        trimmed = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
        return cls(file, names, zeros, np.array(lines), *of_cells, trimmed)

    def text_column(self, place: int) -> Any:
        own = np.flatnonzero(self.places == place)
        index = np.full(len(self.lines), len(own))
        index[self.rows[own]] = np.arange(len(own))
        return pa.concat_arrays([self.texts.take(own), pa.array([self.zeros[place]])]).take(index)

    def features(
        self,
        declared: list[list[str] | None],
        is_number: list[bool],
        column: Callable[[int, Any], Column],
        as_dense: Callable[[Table], Table],
    ) -> SparseFeatures | None:
        """Returns the numeric and nominal attributes, or None if the dense reader must judge them.

        A nominal attribute has a column of 0 and 1 for each of its values but the first.
        """
        from scipy.sparse import coo_array

        sizes = [max(len(v) - 1, 0) if v else n for v, n in zip(declared, is_number, strict=True)]
        owners = np.repeat(np.arange(len(sizes)), sizes)
        names, columns_by_value = [self.names[j] for j in owners], {}
        starts = np.cumsum(sizes) - sizes
        for j, values in enumerate(declared):
            for at, value in enumerate((values or [])[1:], int(starts[j])):
                names[at] += "" if values == ["0", "1"] else f"={value}"
                columns_by_value[j, value] = at
                columns_by_value.setdefault((j, ""), at)  # a gap

        columns, numbers = starts[self.places], np.zeros(len(self.places))
        if len(numeric := np.flatnonzero(np.array(is_number)[self.places])):
            numbers[numeric], is_word = Column(self.texts.take(numeric)).parse(".")
            if is_word.any():
                self._refuse_word(numeric[is_word.argmax()])
                return None
        nominal = np.flatnonzero(np.array([bool(values) for values in declared])[self.places])
        keys = zip(self.places[nominal].tolist(), self.texts.take(nominal).to_pylist(), strict=True)
        for cell, key in zip(nominal, keys, strict=True):
            if key in columns_by_value:
                columns[cell], numbers[cell] = columns_by_value[key], 1 if key[1] else np.nan
        kept, shape = numbers != 0, (len(self.lines), len(owners))
        x = as_sparse(coo_array((numbers[kept], (self.rows[kept], columns[kept])), shape))

        # The table lists the attributes that may be the label or an id, and those that `x` lacks.
        listed = [
            j
            for j, name in enumerate(self.names)
            if j in (0, len(sizes) - 1)
            or not sizes[j]
            or (declared[j] and LABEL_NAME.search(name.lower()))
            or (ID_NAME.fullmatch(name) and 2 * np.count_nonzero(self.places == j) > shape[0])
        ]
        return SparseFeatures(
            x,
            names,
            self.names,
            listed,
            lambda place: column(place, self.text_column(place)),
            as_dense,
            owners,
            has_categories=is_number.count(False) > 1,
        )

    def _refuse_word(self, cell: int) -> None:
        """A small file is left to the dense reader, as a key may make the attribute a category."""
        if len(self.lines) * len(self.names) > MAX_VALUES:
            word, name = self.texts[cell].as_py(), self.names[self.places[cell]]
            raise BadInput(
                f"{self.file}, row {self.lines[self.rows[cell]]} ({shortened(name)}): "
                f"{shortened(word)} is not a number. Correct it."
            )
