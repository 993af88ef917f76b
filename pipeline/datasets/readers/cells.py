"""A table's columns as numbers or as categories, or else the cell that is in the way."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from pipeline.datasets.readers.column import ANY_NUMBER, PATTERNS, Column, is_number
from pipeline.datasets.readers.table import Table
from pipeline.model import Array
from pipeline.model.encoding import NO_NUMBER, canonical, without_codes
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

FEW_VALUES = 12  # in a column
_DIGITS = "[-+]?[0-9][0-9.,]*"
WITH_SIGN = rf"^(-?[<>≤≥~$€£¥] ?{_DIGITS}|{_DIGITS} ?[%$€£¥])$"
WITH_UNIT = rf"^{_DIGITS} ?[^0-9.,]{{1,8}}$"  # with few values these are categories: 1st, 2nd


def decimal_mark(file: str, columns: Sequence[Column], doubt_dots: bool) -> Literal[".", ","]:
    """The mark that the cells prove. `1,234` proves nothing, nor with `doubt_dots` `1.234`."""
    dots = commas = 0
    doubtful = None
    for column in sorted(columns, key=lambda column: column.plain is not None):
        if column.plain is not None and not commas and (dots or not (doubtful or doubt_dots)):
            break  # the rest have no comma either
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
    """The numbers, with NaN for the rest, and which cells are words."""
    values, words = table.columns[position].parse(table.decimal, NO_NUMBER.union(missing))
    return without_codes(values, missing), words


def is_text(table: Table, position: int, missing: Collection[str] = ()) -> bool:
    """A few words among numbers don't make a column text, and nor do units.

    But in `2, 3, 4, 5more` the word is as common as a number, and all are categories.
    """
    values, words = parse(table, position, missing)
    if not words.any():
        return False
    column, count = table.columns[position], np.count_nonzero(words)
    if 2 * np.count_nonzero(words & _with_units(column)) > count:
        return False
    if count > np.count_nonzero(~np.isnan(values)):
        return True
    spelled, index = column.distinct
    if len(spelled) > FEW_VALUES or (words & column.matches(ANY_NUMBER.pattern)).any():
        return False
    rarest = np.unique(index[words], return_counts=True)[1].min()
    return bool(rarest >= max(5, len(column) / 20))


def are_codes(table: Table, position: int, missing: Collection[str]) -> bool:
    """Whole numbers and, far too often for a slip, the like of KX/176."""
    values, words = parse(table, position, missing)
    if not words.any():
        return False
    column, found = table.columns[position], values[~np.isnan(values)]
    codes = words & column.matches("[0-9]") & ~column.matches(ANY_NUMBER.pattern)
    different = len(np.unique(column.distinct[1][codes & ~_with_units(column)]))
    return different >= max(3, len(found) / 20) and bool((found == np.rint(found)).all())


def _with_units(column: Column) -> Array:
    many = len(column.distinct[0]) > FEW_VALUES
    return column.matches(f"{WITH_SIGN}|{WITH_UNIT}" if many else WITH_SIGN)


def numbers(table: Table, position: int, missing: Collection[str], way_out: str = "") -> Array:
    values, words = parse(table, position, missing)
    if words.any():
        column = table.columns[position]
        measures = words & _with_units(column)
        row = int((measures if 2 * measures.sum() > words.sum() else words).argmax())
        word = column.spelling(row)
        if is_number(word):
            way_out = (
                f" The file's decimal mark was taken as `{table.decimal}`: see dataset.decimal."
            )
        elif row < 3:
            way_out += (
                " If the row belongs to the heading, set dataset.skip_rows and dataset.header."
            )
        raise BadInput(
            f"{table.cell(row, position)}: {shortened(word)} is not a number. Correct it, or "
            f"empty the cell.{way_out}"
        )
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise BadInput(
            f"{table.cell(int(infinite.argmax()), position)} is infinite. Correct it, or empty "
            "the cell."
        )
    return values


def spellings(table: Table, position: int) -> tuple[list[str], Array]:
    """A column's different values, with dots for decimal commas, and each row's index."""
    values, index = table.columns[position].distinct
    spelled = values.to_pylist()
    if table.decimal == ",":
        spelled = [s.replace(",", ".") if is_number(s) else s for s in spelled]
    if table.columns[position].is_typed:
        spelled = ["" if s == "nan" else s for s in spelled]
    return spelled, index


def keys(spelled: Sequence[str], missing: Collection[str], merge_case: bool) -> list[str]:
    """The form in which each value is compared, which is empty for a missing one."""
    return ["" if canonical(s) in missing else canonical(s, merge_case) for s in spelled]


def indices(
    table: Table,
    position: int,
    names: Sequence[str],
    missing: Collection[str],
    merge_case: bool,
    full_stops: bool = False,
) -> Array:
    """Each row's place among `names`: -1 for another value, and NaN for a missing one.

    With `full_stops`, a value that is no name may be one with a full stop after it.
    """
    places = {canonical(name, merge_case): place for place, name in enumerate(names)}

    def place(spelling: str) -> float:
        key = canonical(spelling, merge_case)
        if full_stops and key not in places:
            key = canonical(re.sub(r"(?<=.)\.$", "", spelling), merge_case)
        if key in places:
            return places[key]
        return np.nan if not key or canonical(spelling) in missing else -1

    spelled, index = spellings(table, position)
    return np.asarray(np.array([place(spelling) for spelling in spelled], float)[index])
