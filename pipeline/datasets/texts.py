"""A table's columns of free text, split into words once for all the folds and jobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pipeline.model import Array, text
from pipeline.model.text import Counts, Vocabulary, Words


@dataclass(frozen=True, eq=False)
class Texts:
    """The texts of all rows by their column's name, in the order in which `Part.rows` counts."""

    cells: Mapping[str, Any]  # as Arrow text
    words: Mapping[str, Words]
    ngrams: int = 2

    @classmethod
    def of(cls, tables: Sequence[Mapping[str, Any]]) -> Self:
        """Joins the text columns of the training table and of any test table."""
        cells = {
            name: pa.concat_arrays([table[name].cast(pa.large_string()) for table in tables])
            for name in tables[0]
        }
        return cls(cells, {name: text.split_words(column) for name, column in cells.items()})

    @cached_property
    def _counts(self) -> dict[str, Counts]:
        return {name: text.count_terms(words, self.ngrams) for name, words in self.words.items()}

    def fitted(
        self, parts: Sequence[Array], max_terms: int
    ) -> tuple[dict[str, Vocabulary], list[list[Any]]]:
        """Fits each column's vocabulary on the rows of the first part, which is the training part.

        Returns the vocabularies, and for each part the features of each column.
        """
        vocabularies: dict[str, Vocabulary] = {}
        features: list[list[Any]] = [[] for _ in parts]
        for name, (terms, matrix) in self._counts.items():
            trained = Counts(terms, matrix[parts[0]])
            vocabularies[name], places = text.fit(trained, self.ngrams, max_terms)
            idf = text.inverse_frequencies(vocabularies[name])
            features[0].append(text.tf_idf(trained.matrix, places, idf))
            for found, rows in zip(features[1:], parts[1:], strict=True):
                found.append(text.tf_idf(matrix[rows], places, idf))
        return vocabularies, features

    def copies(self, rows: Array) -> list[Array]:
        """Returns, for each column, a number for each row that is the same for the same words.

        So letter case, spaces and punctuation make no difference. An empty text has the number -1.
        """
        found = []
        for words in self.words.values():
            _, ids, starts = text.without_punctuation(words)
            buffers = [None, pa.py_buffer(starts * ids.itemsize), pa.py_buffer(ids)]
            as_bytes = pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)
            numbers = as_bytes.dictionary_encode().indices.to_numpy()
            found.append(np.where(np.diff(starts) > 0, numbers, -1)[rows])
        return found

    def of_row(self, row: int) -> str:
        """Returns the texts of one row as they were written."""
        return " | ".join(column[row].as_py() for column in self.cells.values())
