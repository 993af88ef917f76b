"""Reads a file that holds only texts, one on each line, for a model whose only input is text."""

import csv
import io

import numpy as np
import pyarrow as pa

from pipeline.config.file import Reading
from pipeline.datasets.readers.table import Column, Table
from pipeline.model.encoding import Encoding, comparable

HEAD = 50  # so many lines at the top tell a table from plain lines


def read(file: str, content: bytes, reading: Reading, known: Encoding) -> Table | None:
    """Returns None for a table. The commas and spaces in plain lines are no delimiters."""
    if len(known.columns) > 1 or not known.text_columns or reading.delimiter:
        return None
    lines = io.StringIO(content.decode(), newline=None).readlines()
    skipped = reading.skip_rows or 0
    if _is_table(lines[skipped : skipped + HEAD], known):
        return None
    rows, quote = _unquoted(lines, reading)
    rows = [(number, cell.strip()) for number, cell in rows if number > skipped]
    named = reading.header
    if named is None:
        named = bool(rows) and comparable(rows[0][1]) == comparable(known.columns[0])
    if not rows[named:]:
        return None
    numbers, cells = zip(*rows[named:], strict=True)
    table = Table(file, known.columns, [Column(pa.array(cells))], True, np.array(numbers))
    if not named:
        table = table.noting(f"Each line of {file} is taken as one text.")
    return table.read_with(header=named, quote=quote, skip_rows=skipped)


def _is_table(head: list[str], known: Encoding) -> bool:
    """Tells whether a delimiter gives a header with the text's name, or rows of one width."""
    for delimiter in "\t,;|":
        lines = (line[: csv.field_size_limit() // HEAD] for line in head)
        found = csv.reader(lines, delimiter=delimiter, quotechar=None if delimiter == "\t" else '"')
        rows = [row for row in found if "".join(row).strip()]
        widths = [len(row) for row in rows]
        usual = max(widths, key=widths.count, default=1)
        if usual == 1:
            continue
        names = {comparable(cell) for row in rows[:10] if len(row) == usual for cell in row}
        is_prose = delimiter != "\t" and all(c[:1] in " " for row in rows for c in row[1:])
        if comparable(known.columns[0]) in names:
            return True
        if not is_prose and widths.count(usual) >= 0.9 * len(rows):
            return True
    return False


def _unquoted(lines: list[str], reading: Reading) -> tuple[list[tuple[int, str]], str]:
    """Returns the texts with their numbers, and the kind of quote: double for a valid CSV."""
    if reading.quote != "none":
        try:
            rows = list(csv.reader(lines, delimiter="\x1f", strict=True))
        except csv.Error:
            pass
        else:
            return [(n, " ".join(row)) for n, row in enumerate(rows, 1) if row], "double"
    return [(n, line) for n, line in enumerate(lines, 1) if line.strip()], "none"
