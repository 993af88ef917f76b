"""Formats whose values have types: Parquet, data frames, JSON and Excel.

All of them become a table through `from_columns`, so that a stored number stays that number.
"""

import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.file import Reading
from pipeline.datasets.disk import check_bytes
from pipeline.datasets.readers import cells, grid
from pipeline.datasets.readers.table import Column, Table, check_shape, distinct
from pipeline.model.encoding import Encoding, canonical
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

JSON = re.compile(r'(\s|(//|#|```)[^\r\n]*)*+(\{\s*"|\[\s*[{\[\]])')  # even after a stray comment
NOT_SPACE = re.compile(r"\S")
Sheets = dict[str, Callable[[], Iterable[Iterable[Any]]]]  # each sheet's rows, by its name


def from_columns(
    file: str, names: Sequence[object], stored: Sequence[Any], decimal: str | None = None
) -> Table:
    """Returns the table of columns that are Arrow arrays, or lists of Python values.

    `decimal` is the decimal mark of any numbers that are stored as text. In lists it is guessed.
    """
    if not stored or not len(stored[0]):
        raise BadInput(f"{file} has no rows. Check the path.")
    check_shape(file, len(stored[0]), len(stored))
    titles = distinct([str(name).strip() for name in names])
    if not decimal and (lists := [values for values in stored if isinstance(values, list)]):
        texts = (_text([v for v in values if isinstance(v, str)]) for values in lists)
        decimal = cells.decimal_mark(file, [Column(text) for text in texts if len(text)], False)
    pairs = zip(titles, stored, strict=True)
    columns = [_column(file, title, values, decimal or ".") for title, values in pairs]
    if any(column.is_typed for column in columns):  # the writer could have stored numbers
        columns = [Column(c.cells, "category") if _are_digit_codes(c) else c for c in columns]
    return Table(file, titles, columns, True).read_with(decimal=decimal)


def from_frame(file: str, frame: Any, decimal: str | None = None) -> Table:
    """Returns the table of a pandas data frame, without the frame's index."""
    stored = [
        series.where(series.notna(), None).tolist() if series.dtype == object else pa.array(series)
        for _, series in frame.items()
    ]
    return from_columns(file, list(frame.columns), stored, decimal)


def _column(file: str, name: str, values: Any, decimal: str) -> Column:
    """Returns numbers as numbers, and all else as text, with dates in ISO's form."""
    if isinstance(values, list):
        kinds = set(map(type, values)) - {type(None)}
        if kinds & {list, dict, np.ndarray}:
            raise BadInput(
                f"{file} has several values under {shortened(name)}. Give each value a column."
            )
        if kinds and kinds <= {int, float}:
            with suppress(OverflowError, pa.ArrowInvalid):  # very long numbers stay exact as text
                numbers = pa.array(values).to_numpy(zero_copy_only=False)
                return Column(numbers, "integer" if int in kinds else None)
        if decimal == ",":  # numbers among text are written as that text is, to be read back alike
            values = [str(v).replace(".", ",") if type(v) is float else v for v in values]
        return Column(_text(values))
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_duration(values.type):
        values = values.cast(pa.int64())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return Column(values.to_numpy(zero_copy_only=False))
    try:
        text = values.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, UUIDs or other bytes
        return _column(file, name, values.to_pylist(), decimal)
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    is_category = pa.types.is_dictionary(values.type)
    return Column(pc.utf8_trim_whitespace(text), "category" if is_category else "string")


def _text(values: Iterable[object]) -> Any:
    spelled = [b"" if value is None else str(value).encode(errors="replace") for value in values]
    return pc.utf8_trim_whitespace(pa.array(spelled, pa.string()))


def _are_digit_codes(column: Column) -> bool:
    """Tells whether a text column has a few values made of digits, or ones such as 007."""
    if column.plain is None or column.is_typed or not column.matches("^[0-9]*$").all():
        return False
    return len(column.distinct[0]) <= cells.FEW_VALUES or bool(column.matches("^0.").any())


def parquet(path: Path, content: bytes, reading: Reading) -> Table:
    from pyarrow import parquet

    about = parquet.ParquetFile(io.BytesIO(content))
    check_shape(path.name, about.metadata.num_rows, about.metadata.num_columns)
    # Text is read as dictionaries, so that its size is known before its repeats are written out.
    table = parquet.read_table(io.BytesIO(content), read_dictionary=about.schema.names)
    chunks = (c for col in table.columns if pa.types.is_dictionary(col.type) for c in col.chunks)
    lengths = (pc.binary_length(c.dictionary.cast(pa.binary())).take(c.indices) for c in chunks)
    check_bytes(path, sum(pc.sum(length).as_py() or 0 for length in lengths))
    # Of a pandas categorical that holds numbers, only pandas' own metadata tells.
    described = (about.schema_arrow.pandas_metadata or {}).get("columns", [])
    categorical = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
    stored = []
    for field, column in zip(about.schema_arrow, table.columns, strict=True):
        if field.name in categorical:
            column = column.cast(pa.string()).dictionary_encode()
        elif pa.types.is_dictionary(column.type) and not pa.types.is_dictionary(field.type):
            column = column.cast(column.type.value_type)
        stored.append(column)
    return from_columns(path.name, table.column_names, stored, reading.decimal)


def json_records(file: str, text: str, reading: Reading) -> Table:
    """Reads a list of records, such a list under a key, or a record on each line."""
    decoder, at, notes = json.JSONDecoder(), 0, []
    found: list[Any] = []
    try:
        while start := NOT_SPACE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            found += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{file}, line {error.lineno} is not valid JSON ({error.msg}). Correct it."
        ) from None
    except (RecursionError, ValueError):
        found = []
    if len(found) == 1 and isinstance(outer := found[0], dict):
        keys = [key for key in outer if _are_records(outer[key])]
        if len(keys) == 1:
            found = outer.pop(keys[0])
            notes = [f"Not used: the file's {listed(outer)}."] if outer else []
    if not _are_records(found):
        raise BadInput(
            f"{file} is JSON, but holds no list of records. Save flat records, as in "
            '[{"size": 1, "label": "a"}, …].'
        )
    names = list(dict.fromkeys(itertools.chain.from_iterable(found)))
    check_shape(file, len(found), len(names))
    lines = [n for n, record in enumerate(found, 1) if not grid.is_blank(record.values())]
    stored = [[found[n - 1].get(name) for n in lines] for name in names]
    table = from_columns(file, names, stored, reading.decimal).read_with(header=True, skip_rows=0)
    return replace(table, lines=np.array(lines), notes=tuple(notes))


def _are_records(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(v, dict) for v in value)


def workbook(
    file: str, content: bytes, reading: Reading, known: Encoding | None, test_sheet: str | None
) -> Table:
    """Reads `reading.sheet`, or else the only visible table apart from that in `test_sheet`."""
    sheets, hidden = _xlsx(content) if content.startswith(b"PK") else _xls(content)

    def named(wanted: str) -> str:
        names = [name for name in sheets if canonical(name) == canonical(wanted)]
        names += [name for n, name in enumerate(sheets, 1) if str(n) == wanted]
        if not names:
            raise BadInput(f"{file} has no sheet {shortened(wanted)}. It has {listed(sheets)}.")
        return names[0]

    def is_table(name: str) -> bool:
        head = itertools.islice(sheets[name](), grid.HEAD)
        return sum(sum(cell not in (None, "") for cell in row) > 1 for row in head) > 1

    reserved = named(test_sheet) if test_sheet else None
    tables = [name for name in sheets if name != reserved and is_table(name)]
    if len(tables) > 1 and not reading.sheet:
        raise BadInput(
            f"{file} has tables in {listed(tables)}. Choose one with dataset.sheet, and any to "
            "test on with dataset.test_sheet."
        )
    sheet = named(reading.sheet) if reading.sheet else next(iter([*tables, *sheets]))
    rows, width = [], 0
    for line, values in enumerate(map(list, sheets[sheet]()), 1):
        while values and values[-1] in (None, ""):
            values.pop()
        if not grid.is_blank(values):
            rows.append((line, values))
            width = max(width, len(values))
            check_shape(file, len(rows), width)
    for _, values in rows:
        values += [None] * (width - len(values))

    spelled = ((n, ["" if cell is None else str(cell) for cell in row]) for n, row in rows)
    top = grid.heading(file, spelled, reading, known)
    lines, body = zip(*(row for row in rows if row[0] >= top.first_line), strict=True)
    stored = [[None if v == "" else v for v in column] for column in zip(*body, strict=True)]
    found = from_columns(file, [""] * width, stored, reading.decimal)
    table = top.table(file, found.columns, np.array(lines), found.decimal).read_with(sheet=sheet)
    unused = [name for name in (*tables, *hidden) if name != sheet]
    notes = [f"Sheets that are not used: {listed(unused)}."] if unused and not known else []
    return replace(table, notes=(*table.notes, *notes))


def _xlsx(content: bytes) -> tuple[Sheets, list[str]]:
    """Returns the visible sheets, and the names of the hidden ones."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
    shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    sheets: Sheets = {sheet.title: partial(sheet.iter_rows, values_only=True) for sheet in shown}
    return sheets, [sheet.title for sheet in book.worksheets if sheet.title not in sheets]


def _xls(content: bytes) -> tuple[Sheets, list[str]]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        is_whole = cell.ctype == xlrd.XL_CELL_NUMBER and cell.value.is_integer()
        return int(cell.value) if is_whole else cell.value

    def rows(sheet: Any) -> Iterator[Iterable[Any]]:
        return (map(value, row) for row in sheet.get_rows())

    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO())
    sheets: Sheets = {s.name: partial(rows, s) for s in book.sheets() if not s.visibility}
    return sheets, [name for name in book.sheet_names() if name not in sheets]
