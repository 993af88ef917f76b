"""From the text of cells to numbers. What is not clearly a number is never taken for one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets.files.table import Table, is_numbers
from pipeline.model import Array
from pipeline.model.encoding import MISSING
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

# In a column of text, some of these would be real categories.
NO_NUMBER = sorted(MISSING | {"none", "nil", "missing", "<na>", "n.a.", "-", "--", "–", "—", "."})
_DIGITS = "[-+]?[0-9][0-9.,]*"
WITH_SIGN = rf"^(-?[<>≤≥~$€£¥] ?{_DIGITS}|{_DIGITS} ?[%$€£¥])$"
WITH_UNIT = rf"^{_DIGITS} ?[^0-9.,]{{1,8}}$"  # with few values these are categories: 1st, 2nd


def _pattern(decimal: str) -> str:
    """Thousands may be grouped, by the other mark, a space or an apostrophe."""
    mark, other = (r"\.", ",") if decimal == "." else (",", ".")
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{other} '’][0-9]{{3}})+)"
    return rf"^[-+]?({whole}({mark}[0-9]*)?|{mark}[0-9]+)([eE][-+]?[0-9]+)?$"


PATTERNS = {decimal: _pattern(decimal) for decimal in ".,"}
ANY_NUMBER = re.compile(rf"{PATTERNS['.']}|{PATTERNS[',']}|^[-+]?(?i:inf|infinity)$")


def is_number(cell: str) -> bool:
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return not cell.endswith(",") and bool(ANY_NUMBER.match(cell))


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in NO_NUMBER


def decimal_mark(file: str, columns: Sequence[Any], doubt_dots: bool) -> str:
    """The mark that the cells prove. `1,234` proves nothing, nor with `doubt_dots` `1.234`."""
    proofs: Counter[str] = Counter()
    doubtful = None
    for column in columns:
        if _plainly(column) is not None and not doubt_dots:
            if not proofs["."]:
                proofs["."] += int(
                    (_matches(column, r"\.") & ~_matches(column, PATTERNS[","])).sum()
                )
            continue
        text = _tidied(column)
        dot, comma = (_matches(text, PATTERNS[mark]) for mark in ".,")
        if 2 * np.count_nonzero(dot | comma) < np.count_nonzero(~_is_missing(text)):
            continue
        proofs["."] += int((dot & ~comma).sum())
        proofs[","] += int((comma & ~dot).sum())
        either = dot & comma & _matches(text, "[.,]" if doubt_dots else ",")
        doubtful = doubtful or (text[int(either.argmax())].as_py() if either.any() else None)
    if doubtful and not proofs.total():
        raise BadInput(
            f"In {file}, {doubtful} could have a decimal mark or a thousands separator. Say "
            "which mark is the decimal one: dataset.decimal=. or dataset.decimal=,"
        )
    return "," if proofs[","] > proofs["."] else "."


def parse(column: Any, decimal: str) -> tuple[Array, Array]:
    """The numbers, with NaN for the rest, and which cells are words."""
    if is_numbers(column):
        return column, np.zeros(len(column), bool)
    if decimal == "." and (plain := _plainly(column)) is not None:
        return plain, np.zeros(len(column), bool)
    text = _tidied(column)
    numeric = _matches(text, PATTERNS[decimal] + r"|^[-+]?(?i:inf|infinity)$")
    digits = pc.replace_substring_regex(
        text.filter(numeric), f"[{'.,'.replace(decimal, '')} '’]", ""
    )
    values = np.full(len(column), np.nan)
    values[numeric] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return values, ~numeric & ~_is_missing(text)


def numbers(table: Table, position: int) -> Array:
    return checked(table, position, *parse(table.columns[position], table.decimal))


def numbers_or_none(table: Table, position: int) -> Array | None:
    """None for a column of text. A few words among numbers don't make it one."""
    values, words = parse(column := table.columns[position], table.decimal)
    if (count := np.count_nonzero(words)) > np.count_nonzero(~np.isnan(values)):
        many = pc.count_distinct(column).as_py() > 12
        almost = _matches(_tidied(column), WITH_SIGN + f"|{WITH_UNIT}" * many) & words
        if 2 * np.count_nonzero(almost) <= count:
            return None
        words = almost
    way_out = (
        " If the column holds categories, add it to dataset.categorical, or else dataset.drop."
    )
    return checked(table, position, values, words, way_out)


def checked(table: Table, position: int, values: Array, words: Array, way_out: str = "") -> Array:
    if words.any():
        row = int(words.argmax())
        word = table.columns[position][row].as_py()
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


def spellings(column: Any) -> tuple[list[str], Array]:
    """A column's different values as text, and each row's index among them."""
    if is_numbers(column):
        values, index = np.unique(column, return_inverse=True)
        return [str(value) for value in values], index
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def is_empty(column: Any) -> bool:
    if is_numbers(column):
        return bool(column.dtype.kind == "f" and np.isnan(column[0]) and np.isnan(column).all())
    return not column[0].as_py() and not pc.max(pc.binary_length(column)).as_py()


def _plainly(column: Any) -> Array | None:
    """The fast way, for a column with nothing odd in it. Pixels stay bytes."""
    try:
        values = column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    return np.asarray(small if (small == values).all() else values)


def _tidied(column: Any) -> Any:
    return pc.replace_substring(pc.utf8_normalize(column, "NFKC"), "−", "-")


def _matches(text: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _is_missing(text: Any) -> Array:
    return np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(NO_NUMBER)))
