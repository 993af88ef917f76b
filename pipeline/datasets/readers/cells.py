"""Reads a table's columns as numbers or as categories, or names the cell that prevents it."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from pipeline.datasets.readers.table import ANY_NUMBER, PATTERNS, Column, Table, is_number
from pipeline.model import Array
from pipeline.model.encoding import NO_NUMBER, canonical, without_codes
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

FEW_VALUES = 12  # a column with no more different values than this may well hold categories
_DIGITS = "[-+]?[0-9][0-9.,]*"
WITH_UNIT = rf"^(-?[<>≤≥~$€£¥] ?{_DIGITS}|{_DIGITS} ?[^0-9.,]{{1,8}})$"  # <5, $5, 5% or 5 kg


def decimal_mark(file: str, columns: Sequence[Column], doubt_dots: bool) -> Literal[".", ","]:
    """Returns the mark that the cells prove. `1,234` proves none, nor `1.234` with `doubt_dots`."""
    dots = commas = 0
    doubtful = None
    for column in sorted(columns, key=lambda column: column.plain is not None):
        if column.plain is not None and not commas and (dots or not (doubtful or doubt_dots)):
            break  # the rest have no comma either
        if column.plain is None and np.mean(np.asarray(pc.binary_length(column.cells)) > 32) > 0.5:
            continue  # sentences are slow to look through, and too long for numbers
        dot, comma = (column.matches(PATTERNS[mark]) for mark in ".,")
        if 2 * np.count_nonzero(dot | comma) < np.count_nonzero(~column.among(NO_NUMBER)):
            continue
        dots += int(np.count_nonzero(dot & ~comma))
        commas += int(np.count_nonzero(comma & ~dot))
        either = dot & comma & column.matches("[.,]" if doubt_dots else ",")
        if either.any() and not doubtful:
            doubtful = column.spelling(int(either.argmax()))
    if doubtful and not dots + commas:
        raise BadInput(
            f"In {file}, {doubtful} could have a decimal mark or a thousands separator. Say "
            "which mark is the decimal one: dataset.decimal=. or dataset.decimal=,"
        )
    return "," if commas > dots else "."


def parse(table: Table, position: int, missing: Collection[str] = ()) -> tuple[Array, Array]:
    """Returns a column's numbers, with NaN for all other cells, and which cells are words."""
    values, words = table.columns[position].parse(table.decimal, NO_NUMBER.union(missing))
    return without_codes(values, missing), words


def is_text(table: Table, position: int, missing: Collection[str] = ()) -> bool:
    """Tells whether a column holds categories or text, as opposed to numbers.

    A few stray words among numbers don't make it text, and nor do measurements with units. But in
    `2, 3, 4, 5more` the word is about as common as each number, and all four are categories.
    """
    column = table.columns[position]
    if column.is_declared_category:
        return True
    values, words = parse(table, position, missing)
    if not (count := np.count_nonzero(words)) or column.declared == "number":
        return False
    if column.declared == "string":
        return True
    spelled, index = column.distinct
    are_few = len(spelled) <= FEW_VALUES
    if not are_few and 2 * np.count_nonzero(column.matches(WITH_UNIT) & words) > count:
        return False
    if count > np.count_nonzero(~np.isnan(values)):
        return True
    if not are_few or (words & column.matches(ANY_NUMBER.pattern)).any():
        return False
    rarest = np.unique(index[words], return_counts=True)[1].min()
    return bool(rarest >= max(5, len(column) / 20))


def are_codes(table: Table, position: int, missing: Collection[str]) -> bool:
    """Tells whether a column mixes whole numbers with codes such as KX/176, too many for slips."""
    values, words = parse(table, position, missing)
    if not words.any():
        return False
    column, found = table.columns[position], values[~np.isnan(values)]
    codes = words & column.matches("[0-9]") & ~column.matches(ANY_NUMBER.pattern)
    different = len(np.unique(column.distinct[1][codes & ~column.matches(WITH_UNIT)]))
    return different >= max(3, len(found) / 20) and bool((found == np.rint(found)).all())


def numbers(table: Table, position: int, missing: Collection[str], way_out: str = "") -> Array:
    """Returns a column's numbers, with NaN for gaps. A word or an infinity is an error."""
    values, words = parse(table, position, missing)
    if words.any():
        column = table.columns[position]
        measures = words & column.matches(WITH_UNIT)
        row = int((measures if 2 * measures.sum() > words.sum() else words).argmax())
        word = column.spelling(row)
        if is_number(word):
            way_out = f" The decimal mark was taken as `{table.decimal}`: see dataset.decimal."
        elif row < 3:
            way_out += " If the row is a heading, set dataset.skip_rows and dataset.header."
        raise BadInput(
            f"{table.cell(row, position)}: {shortened(word)} is not a number. Correct it, or "
            f"empty the cell.{way_out}"
        )
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise BadInput(
            f"{table.cell(int(infinite.argmax()), position)} is infinite. Correct it, or count it "
            'as a missing value with "dataset.missing=[inf,-inf]".'
        )
    return values


def spellings(table: Table, position: int) -> tuple[list[str], Array]:
    """Returns a column's different values, with dots for decimal commas, and each row's index."""
    values, index = table.columns[position].distinct
    spelled = values.to_pylist()
    if table.decimal == ",":
        spelled = [s.replace(",", ".") if is_number(s) else s for s in spelled]
    return spelled, index


def keys(spelled: Sequence[str], missing: Collection[str], merge_case: bool) -> list[str]:
    """Returns the form in which each value is compared, which is empty for a missing value."""
    return ["" if canonical(s) in missing else canonical(s, merge_case) for s in spelled]


def counts(
    table: Table, position: int, missing: Collection[str], merge_case: bool
) -> dict[str, Counter[str]]:
    """Returns how many rows have each spelling, under each of a column's `keys`. Gaps have none."""
    spelled, index = spellings(table, position)
    is_exact = table.columns[position].is_declared_category and not merge_case
    found: dict[str, Counter[str]] = {}
    keyed = zip(keys(spelled, missing, merge_case), spelled, np.bincount(index), strict=True)
    for key, spelling, count in keyed:
        if key:
            found.setdefault(spelling if is_exact else key, Counter())[spelling] += int(count)
    return found
