"""Excel's two formats. A sheet's cells become text, and go the way of a text file's."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from pipeline.config.reading import Reading
from pipeline.datasets.readers import grid
from pipeline.datasets.readers.table import Table, check_shape
from pipeline.model.encoding import Encoding, canonical
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

Sheets = dict[str, Callable[[], Iterable[Iterable[Any]]]]


def read(file: str, content: bytes, reading: Reading, known: Encoding | None) -> Table:
    sheets = _xlsx(content) if content.startswith(b"PK") else _xls(content)

    def rows(name: str) -> Iterator[grid.Row]:
        for line, row in enumerate(sheets[name](), 1):
            yield line, ["" if cell is None else str(cell) for cell in row]

    def is_table(name: str) -> bool:
        head = itertools.islice(rows(name), grid.HEAD)
        return sum(sum(map(bool, row)) > 1 for _, row in head) > 1

    if wanted := reading.sheet:
        names = [name for name in sheets if canonical(name) == canonical(wanted)]
        names = names or [name for n, name in enumerate(sheets, 1) if str(n) == wanted]
        if not names:
            raise BadInput(f"{file} has no sheet {shortened(wanted)}. It has {listed(sheets)}.")
    else:
        names = list(filter(is_table, sheets)) or list(sheets)[:1]
        if len(names) > 1:
            raise BadInput(f"{file} has tables in {listed(names)}. Choose one with dataset.sheet.")

    found, width = [], 0
    for line, row in rows(names[0]):  # a sheet stores no empty cells at the right
        while row and not row[-1]:
            row.pop()
        if row:
            found.append((line, row))
            width = max(width, len(row))
            check_shape(file, len(found), width)
    padded = ((line, row + [""] * (width - len(row))) for line, row in found)
    return grid.read(file, padded, reading, known).read_with(sheet=names[0])


def _xlsx(content: bytes) -> Sheets:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size
    shown = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: partial(sheet.iter_rows, values_only=True) for sheet in shown}


def _xls(content: bytes) -> Sheets:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return canonical(cell.value) if cell.ctype == xlrd.XL_CELL_NUMBER else cell.value

    def rows(sheet: Any) -> Iterator[Iterable[Any]]:
        return (map(value, row) for row in sheet.get_rows())

    book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO())
    return {sheet.name: partial(rows, sheet) for sheet in book.sheets() if not sheet.visibility}
