"""Is `NA` a gap, or North America? The other values in its column tell."""

import re
from collections.abc import Collection

import numpy as np

from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table
from pipeline.model.encoding import MISSING, canonical
from pipeline.runtime.errors import BadInput

ANSWERS = {"YES", "NO", "TRUE", "FALSE"}
LARGE_SHARE = 0.2  # of the rows: so many are not dropped on a guess


def na_is_a_value(table: Table, position: int) -> bool:
    """It is, among codes of two letters such as EU and AS, or Ca and Mg."""
    if not (na := table.columns[position].among(frozenset({"na"}))).any():
        return False
    spelling = table.columns[position].spelling(int(na.argmax()))
    others = {s for s in cells.spellings(table, position)[0] if canonical(s) not in MISSING}
    shape = {"NA": "[A-Z]{2}", "Na": "[A-Z][a-z]?"}.get(spelling)
    if not shape or others <= ANSWERS:
        return False
    if 2 * sum(bool(re.fullmatch(shape, other)) for other in others) > len(others):
        return True
    if spelling == "NA" and all(re.fullmatch("[A-Z]{2,5}", other) for other in others):
        raise _question(table, position, spelling)
    return False


def check_label(table: Table, position: int, missing: Collection[str]) -> None:
    """A word such as `null` on many rows of a label of words may well be a class."""
    column = table.columns[position]
    doubtful = column.among(frozenset(word for word in missing if word.isalpha()))
    if np.mean(doubtful) >= LARGE_SHARE:
        raise _question(table, position, column.spelling(int(doubtful.argmax())))


def _question(table: Table, position: int, word: str) -> BadInput:
    return BadInput(
        f"In {table.file}, is {word} in {table.title(position)} a value, or a missing one? Set "
        f'"dataset.missing=[]" if it is a value, or else "dataset.missing=[{word}]".'
    )
