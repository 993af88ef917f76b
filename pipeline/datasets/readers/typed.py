"""Formats whose values have types: Parquet, data frames, JSON and Excel.

All of them become a table through `from_columns`, so that a stored number stays that number.
"""

import io
import itertools
import json
import re
import unicodedata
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
GROUPED = re.compile(r"\s*-?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")  # as a thousand may be
EXCEL_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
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
            raise BadInput(f"{file} has several values under {shortened(name)}. Split that column.")
        if kinds == {str}:
            return _text_column(_text(values), None)
        if kinds and kinds <= {int, float}:
            with suppress(OverflowError, pa.ArrowInvalid):  # very long numbers stay exact as text
                return _number_column(pa.array(values), int in kinds)
        return Column(_text(_with_decimal_mark(values, decimal)))
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_duration(values.type):
        values = values.cast(pa.int64())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return _number_column(values, pa.types.is_integer(values.type))
    try:
        text = values.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # lists, UUIDs or other bytes
        return _column(file, name, values.to_pylist(), decimal)
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    text = pc.utf8_trim_whitespace(text)
    return _text_column(text, "category" if pa.types.is_dictionary(values.type) else "string")


def _number_column(values: Any, has_integers: bool) -> Column:
    numbers = values.to_numpy(zero_copy_only=False)
    if has_integers and values.null_count and (np.abs(numbers) >= 2**53).any():
        return Column(_text(values.to_pylist()))  # gaps need floats, which would lose digits
    return Column(numbers, "integer" if has_integers else None)


def _text_column(text: Any, declared: Any) -> Column:
    """Returns categories if reading the text as numbers would merge values, as 1.1 and 1.10."""
    values = pc.unique(text)
    texts = {unicodedata.normalize("NFKC", str(v)) for v in values} if len(values) <= 100 else set()
    merges = len({canonical(value, False) for value in texts}) < len(texts)
    return Column(text, "category" if merges else declared)


def _with_decimal_mark(values: list[Any], decimal: str) -> Iterator[Any]:
    """Writes the numbers among text as that text is, so that both are read back alike.

    The text `1.250` is no thousand if that would be far beyond the stored numbers beside it.
    """
    largest = max((abs(v) for v in values if type(v) in (int, float)), default=np.inf)
    for value in values:
        if isinstance(value, str) and GROUPED.fullmatch(value):
            small = float(value.replace(",", "."))
            value = small if 30 * abs(small) > largest else value
        yield str(value).replace(".", decimal) if type(value) is float else value


def _text(values: Iterable[object]) -> Any:
    spelled = ["" if value is None else str(value) for value in values]
    try:
        return pc.utf8_trim_whitespace(pa.array(spelled, pa.string()))
    except UnicodeError:  # JSON can spell half of a character
        return _text(text.encode(errors="replace").decode() for text in spelled)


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
        where = f"{file}, line {error.lineno}"
        raise BadInput(f"{where} is not valid JSON ({error.msg}). Correct it.") from None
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

    reserved = named(test_sheet) if test_sheet else None
    widths = {  # the number of filled cells in each of the top rows
        name: [sum(c not in (None, "") for c in row) for row in itertools.islice(rows(), grid.HEAD)]
        for name, rows in sheets.items()
        if name != reserved
    }
    tables = [name for name in widths if sum(width > 1 for width in widths[name]) > 1]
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
    gaps = {"", *EXCEL_ERRORS}
    stored = [[None if v in gaps else v for v in column] for column in zip(*body, strict=True)]
    found = from_columns(file, [""] * width, stored, reading.decimal)
    table = top.table(file, found.columns, np.array(lines), found.decimal).read_with(sheet=sheet)

    if errors := EXCEL_ERRORS.intersection(itertools.chain.from_iterable(body)):
        table = table.noting(f"Excel's errors count as missing values: {listed(sorted(errors))}.")
    empty = {
        j: name for j, name in enumerate(top.header or ()) if name and found.columns[j].is_empty
    }
    if empty and content.startswith(b"PK"):
        formulas = _xlsx(content, data_only=False)[0][sheet]()
        row = dict(enumerate(next(itertools.islice(formulas, top.first_line - 1, None))))
        if unsaved := [name for j, name in empty.items() if str(row.get(j)).startswith("=")]:
            table = table.noting(
                f"The formulas of {listed(unsaved)} have no saved values. To use them, open the "
                "file in a spreadsheet and save it."
            )
    unused = [name for name in (*widths, *hidden) if name != sheet and any(widths.get(name, [1]))]
    if unused and not known:
        table = table.noting(f"Sheets that are not used: {listed(unused)}.")
    return table


def _xlsx(content: bytes, data_only: bool = True) -> tuple[Sheets, list[str]]:
    """Returns the visible sheets, and the names of the hidden ones."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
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
