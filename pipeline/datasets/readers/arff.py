"""Weka's ARFF, by Weka's rules for comments, quotes, escapes, sparse rows and row weights.

The parsers of SciPy and liac-arff both refuse or misread a comment at the end of a row.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.datasets.readers import arff_sparse, delimited, grid
from pipeline.datasets.readers.table import (
    NARROW,
    Column,
    Table,
    check_shape,
    distinct,
    is_label_name,
)
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened

SIGNATURE = re.compile(r"(\s|%[^\r\n]*)*+@relation\s", re.IGNORECASE)
QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{QUOTED})|[^%])*+")
WORD = re.compile(rf"{QUOTED}|[^\s,]+")
CELL = re.compile(rf"\s*((?:{QUOTED})(?=\s*,)|[^,]*?)\s*,")  # it may have spaces, or be empty
ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*"
    r"(?:\{(.*)\}|(numeric|real|integer|string)\b.*|date\b\s*(.*))"
)
WEIGHT = re.compile(r"(?<=[^\s,])[\s,]*\{\s*[0-9.eE+-]+\s*\}$")
NUMERIC = ("numeric", "real", "integer")
DATE_CODES = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'": ""}


def read(file: str, text: str, may_stay_sparse: bool = True) -> Table:
    """Returns the table, in which each nominal attribute is a declared category."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = _lines(text)
    attributes, data_line = _attributes(file, lines)
    names = distinct([_value(found[1]).strip() for found in attributes])
    declared = [None if found[2] is None else _declared(found[2]) for found in attributes]
    zeros = [values[0] if values else "0" for values in declared]
    notes: dict[str, None] = {}
    first = list(islice(lines, 1))

    def rows() -> Iterator[tuple[int, list[str] | dict[int, str]]]:
        for number, line in chain(first, lines):
            if line[-1] == "}" and (weight := WEIGHT.search(line)):
                line = line[: weight.start()]
                notes["The weights of its rows are not used: every row counts once."] = None
            split = _sparse_row if line[0] == "{" else _dense_row
            yield number, split(f"{file}, row {number}", line, len(names))

    def column(j: int, cells: Any) -> Column:
        values, found = declared[j], attributes[j]
        undeclared = sorted(set(cells.unique().to_pylist()) - {"", *values}) if values else []
        if undeclared:
            notes[f"{shortened(names[j])} has undeclared values: {listed(undeclared, 3)}."] = None
        cells = _iso_dates(cells, _value(found[4])) if found[4] else cells
        kind: Any = found[3] and ("string" if found[3].lower() == "string" else "number")
        return Column(cells, "category" if values and not undeclared else kind)

    def as_dense(table: Table) -> Table:
        check_shape(file, len(table), len(names))
        return replace(read(file, text, False), reading=table.reading, sha256=table.sha256)

    if may_stay_sparse and len(names) > NARROW and first and first[0][1][0] == "{":
        is_number = [(found[3] or "").lower() in NUMERIC for found in attributes]
        stored = arff_sparse.Cells.of(file, rows(), names, zeros)
        if matrix := stored.features(declared, is_number, column, as_dense):
            columns = list(map(matrix.column, matrix.places))
            table = Table(file, [names[j] for j in matrix.places], columns, True, stored.lines)
            nominal = [j for j, each in enumerate(columns) if each.is_declared_category]
            if not matrix.has_categories and nominal and is_label_name(table.names[nominal[0]]):
                table = replace(table, label=nominal[0])  # Weka's word vectors have it first
            return replace(table, label_is_last=True, notes=tuple(notes), matrix=matrix)
        return read(file, text, False)

    plain = _plain_columns(file, text, data_line, len(names))
    filled = ((number, _filled(row, zeros)) for number, row in rows())
    numbers, texts = plain or grid.text_columns(file, filled, len(names))
    columns = [column(j, cells) for j, cells in enumerate(texts)]
    return Table(file, names, columns, True, numbers, label_is_last=True, notes=tuple(notes))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line that has more than a comment, with the line's number."""
    for number, line in enumerate(io.StringIO(text), 1):
        if "%" in line and (content := BEFORE_COMMENT.match(line)):
            line = content[0]
        if line := line.strip():
            yield number, line


def _attributes(file: str, lines: Iterator[tuple[int, str]]) -> tuple[list[re.Match[str]], int]:
    """Returns each attribute's name, nominal values, type and date format, and @data's line."""
    found: list[re.Match[str]] = []
    for number, line in lines:
        if line.lower().startswith("@data") and found:
            return found, number
        if attribute := ATTRIBUTE.fullmatch(line):
            found.append(attribute)
        elif line.lower().startswith("@attribute"):
            raise BadInput(
                f"{file}, row {number} is not valid ARFF, or is relational: {shortened(line, 80)}. "
                "The type should be numeric, string, date, or values in braces."
            )
    raise BadInput(f"{file} is not valid ARFF (it lacks @attribute or @data). Correct it.")


def _plain_columns(file: str, text: str, data_line: int, width: int) -> Any:
    """Reads the rows quickly if they are plain CSV with single quotes, and else returns None."""
    body = text.split("\n", data_line)[data_line:]
    rows = re.sub(r"\n%.*", "\n", "\n" * data_line + "".join(body))
    if not rows.strip() or width < 2 or any(mark in rows for mark in (*'"{%\\', "'?'", "''")):
        return None
    found = delimited.bulk(file, rows.encode(), ",", "'", data_line + 1, width)
    return found and (found[0], [pc.if_else(pc.equal(cells, "?"), "", cells) for cells in found[1]])


def _value(token: str) -> str:
    """Returns a token without its quotes and escapes. Only a bare `?` is a missing value."""
    if len(token) < 2 or token[0] not in "'\"" or token[0] != token[-1]:
        return "" if token == "?" else token
    if "\\" not in token:
        return token[1:-1]
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda found: controls.get(found[1], found[1]), token[1:-1])


def _declared(values: str) -> list[str]:
    tokens = CELL.findall(values + ",") if "," in values else WORD.findall(values)
    return [_value(token).strip() for token in tokens if token]


def _dense_row(where: str, line: str, width: int) -> list[str]:
    """Splits a row at its commas or, if that gives too few or too many cells, as Weka does."""
    if "'" in line or '"' in line or "?" in line:
        cells = list(map(_value, CELL.findall(line + ",")))
    else:
        cells = line.split(",")
    if len(cells) != width:
        cells = list(map(_value, WORD.findall(line)))
    if len(cells) != width:
        raise BadInput(
            f"{where} has {counted(len(cells), 'cell')}, but the file declares "
            f"{counted(width, 'attribute')}. Correct it."
        )
    return cells


def _sparse_row(where: str, line: str, width: int) -> dict[int, str]:
    """Splits a row such as `{1 0.5, 3 b}`, which leaves out zeros and first categories."""
    tokens = WORD.findall(line[1:-1])
    with suppress(ValueError):
        row = dict(zip(map(int, tokens[::2]), map(_value, tokens[1::2]), strict=True))
        if line[-1] == "}" and all(map(str.isdecimal, tokens[::2])) and max(row, default=0) < width:
            return row
    raise BadInput(
        f"{where} is not a sparse row of its {width:,} attributes, such as {{0 1.5, 2 b}}. "
        "Correct it."
    )


def _filled(row: list[str] | dict[int, str], zeros: list[str]) -> list[str]:
    if isinstance(row, list):
        return row
    cells = zeros.copy()
    for j, cell in row.items():
        cells[j] = cell
    return cells


def _iso_dates(cells: Any, java_format: str) -> Any:
    """Returns the dates as ISO text, or as they are if they don't all follow the format."""
    codes = re.sub("|".join(DATE_CODES), lambda found: DATE_CODES[found[0]], java_format)
    with suppress(pa.ArrowInvalid):
        dates = pc.strptime(pc.if_else(pc.equal(cells, ""), None, cells), codes, "s")
        return dates.cast(pa.string()).fill_null("")
    return cells
