"""Text with cells between commas, semicolons, tabs, bars or runs of spaces."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import chardet

from pipeline.config.data import Reading
from pipeline.datasets.files import grid
from pipeline.datasets.files.cells import is_number
from pipeline.datasets.files.table import Table, check_shape
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030"]
NOT_ASCII = re.compile(rb"(?<![@-\xff])[@-\x7f]*[\x80-\xff][@-\xff]*")  # a word with such a byte
DELIMITERS = "\t;|, "  # of those that fit equally well, the first wins
HEAD_CHARACTERS = 2**22


def decode(file: str, content: bytes, reading: Reading) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    # Each word counts once: a few labels, repeated in every row, mislead chardet's statistics.
    words = dict.fromkeys([] if content.isascii() else NOT_ASCII.findall(content))
    guess = chardet.detect(b" ".join(words) + b" ", include_encodings=ENCODINGS)["encoding"]
    encoding = reading.encoding or guess or "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff").replace("\0", ""), encoding
    except (UnicodeError, LookupError):
        raise BadInput(
            f"{file} is not in a format that we read, nor {shortened(encoding)} text. If it is "
            "text, set dataset.encoding, for example to utf-8, cp1252, gb18030 or shift_jis."
        ) from None


def read(file: str, text: str, reading: Reading, known: Encoding | None) -> Table:
    delimiter = reading.delimiter or _delimiter(
        file, text[:HEAD_CHARACTERS], reading.skip_rows or 0
    )
    lines = max(text.count("\n"), text.count("\r"), 1)
    if delimiter == " ":
        head = [
            row for _, row in itertools.islice(_rows(file, text[:HEAD_CHARACTERS], " "), grid.HEAD)
        ]
        check_shape(file, lines, grid.usual_width(head))
    else:
        check_shape(file, lines, text.count(delimiter) // lines + 1)
    # Where semicolons part the cells, 1.234 is often a thousand.
    return grid.read(file, _rows(file, text, delimiter), reading, known, delimiter == ";")


def _rows(file: str, text: str, delimiter: str) -> Iterator[grid.Row]:
    lines = _lines(text)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, before = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            spans = reader.line_num - before - 1
            if spans and any(
                cell.count(delimiter) >= max(1, len(row) - 1) * spans for cell in row
            ):  # the cell has swallowed whole rows
                raise csv.Error
            yield before + 1, row
            before = reader.line_num
    except csv.Error:
        raise BadInput(
            f"{file}, row {before + 1} has a quote that is never closed, or a cell of more than "
            f"{csv.field_size_limit():,} characters. Correct it."
        ) from None


def _lines(text: str) -> Iterator[str]:
    """`StringIO` would take four bytes for every character."""
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=None)


def _delimiter(file: str, head: str, skip_rows: int) -> str:
    """The one that makes rows of one width, with no other delimiter left in their cells.

    `csv.Sniffer` is misled by a title and by decimal commas.
    """

    def fit(delimiter: str) -> float:
        try:
            rows = (
                row for line, row in _rows(file, head, delimiter) if line > skip_rows and any(row)
            )
            sample = list(itertools.islice(rows, 50))
        except BadInput:
            return 0.5 * (delimiter != " ")  # reading will name the row
        width = grid.usual_width(sample)
        regular = [row for row in sample if len(row) == width > 1]
        found = [cell.strip() for row in regular for cell in row[:100]]
        unsplit = sum(_is_unsplit(cell, delimiter) for cell in found)
        return len(regular) / len(sample) * (1 - 0.99 * unsplit / len(found)) if found else 0

    return max([d for d in DELIMITERS if d in head] or ",", key=fit)


def _is_unsplit(cell: str, delimiter: str) -> bool:
    if is_number(cell):
        return False
    others = re.search(f"[{DELIMITERS.strip(' ').replace(delimiter, '')}]", cell)
    return bool(others) or (" " in cell and all(map(is_number, cell.split())))
