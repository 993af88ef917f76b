"""Finds the title rows and the header above the cells of a text file or a spreadsheet."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.config.file import Reading
from pipeline.datasets.readers.table import (
    Column,
    Table,
    check_shape,
    distinct,
    is_id_name,
    is_label_name,
    is_number,
    is_word,
    numbered,
)
from pipeline.model import Array
from pipeline.model.encoding import Encoding, canonical, comparable
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, shortened

Row = tuple[int, list[str]]  # a row's number in the file, and its cells
HEAD = 200  # so many rows at the top decide the layout
CHUNK = 2**20  # so many cells are held as Python strings at one time


class Heading(NamedTuple):
    """What stands above a table's rows, and the shape of those rows."""

    header: list[str] | None
    skip_rows: int
    first_line: int  # the number of the first row of data
    width: int
    needed: int  # a row may leave off the empty cells to the right of so many
    notes: tuple[str, ...]

    def table(self, file: str, columns: list[Column], lines: Array, decimal: str) -> Table:
        """Returns the table. Under a header, a nameless and empty column is only a margin."""
        names, named = numbered(self.width), self.header is not None
        if self.header:
            kept = [j for j in range(self.width) if self.header[j] or not columns[j].is_empty]
            names, columns = distinct([self.header[j] for j in kept]), [columns[j] for j in kept]
        table = Table(file, names, columns, named, lines, notes=self.notes)
        return table.read_with(header=named, skip_rows=self.skip_rows, decimal=decimal)


def heading(file: str, rows: Iterable[Row], reading: Reading, known: Encoding | None) -> Heading:
    """Reads the top of `rows`, which has no blank ones. `known` is a training file's encoding."""
    wanted = itertools.islice((row for row in rows if row[0] > (reading.skip_rows or 0)), HEAD)
    head = [(line, list(map(str.strip, row))) for line, row in wanted]
    if not head:
        raise BadInput(f"{file} has no rows. Check the path, and any dataset.skip_rows.")
    width = usual_width([row for _, row in head])
    titles = _count_titles(head, width) if reading.skip_rows is None else 0
    skipped = shortened(" ".join(head[0][1]).strip())
    notes = (f"Skipped {counted(titles, 'row')} above the table: {skipped}",) if titles else ()
    head = head[titles:]
    skip_rows = head[0][0] - 1 if titles else reading.skip_rows or 0
    (line, first), below = head[0], [row for _, row in head[1:10]]
    if len(first) == width - 1 and all(map(is_word, first)) and _are_row_names(below):
        head[0] = (line, ["", *first])
    needed = max((_reach(row) for _, row in head if len(row) == width), default=width)
    head = [(line, _fitted(file, line, row, width, needed)) for line, row in head]
    named = reading.header if reading.header is not None else _has_header(file, head, known)
    header = head.pop(0)[1] if named else None
    if not head:
        raise BadInput(
            f"{file} has a header, but no rows. If its one row is data, set dataset.header=false."
        )
    return Heading(header, skip_rows, head[0][0], width, needed, notes)


def is_blank(cells: Iterable[object]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def usual_width(rows: Sequence[list[str]]) -> int:
    """Returns the commonest number of cells. In a tie the later row wins, as titles come first."""
    widths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _reach(row: list[str]) -> int:
    """Returns the number of cells up to the last one that is not empty."""
    return next((j for j in range(len(row), 0, -1) if row[j - 1].strip()), 0)


def _count_titles(head: Sequence[Row], width: int) -> int:
    """Counts the top rows that have words but not the table's shape. Rows of numbers are data."""
    rows = [row for _, row in head]
    full = np.median([sum(map(bool, row)) for row in rows if len(row) == width])
    has_numbers = any(map(is_number, rows[-1]))

    def is_header(row: list[str]) -> bool:
        return has_numbers and sum(map(is_word, row)) >= max(2, full - 1)

    def is_title(row: list[str], below: Sequence[list[str]]) -> bool:
        filled = [cell for cell in row if cell]
        numeric = sum(map(is_number, filled))
        if len(filled) == 1 < full:
            return not numeric or len(row) == 1
        if 2 * numeric > len(filled):
            return False
        if len(row) == width or _reach(row) == width:  # a spreadsheet pads its titles
            return bool(len(filled) <= full / 2) and any(map(is_header, below))
        names_the_rest = len(row) == width - 1 == len(below[0]) - 1 and not numeric
        return not names_the_rest or any(map(is_header, below)) or not _are_row_names(below)

    titles = (is_title(rows[at], rows[at + 1 : at + 10]) for at in range(len(rows) - 1))
    return sum(itertools.takewhile(bool, titles))


def _are_row_names(rows: Sequence[list[str]]) -> bool:
    """Tells whether the first column names or counts the rows. R gives such a column no name."""
    first = [row[0] for row in rows]
    return len(set(first)) == len(first) and all(c.isdecimal() or is_word(c) for c in first)


def _fitted(file: str, line: int, row: list[str], width: int, needed: int) -> list[str]:
    if len(row) < needed or _reach(row) > width:
        raise BadInput(
            f"{file}, row {line} has {counted(len(row), 'cell')}, but the other rows have {width}. "
            "Correct or remove it. If it is a title, set dataset.skip_rows; if the cells were "
            "split wrongly, dataset.delimiter."
        )
    return row[:width] + [""] * (width - len(row))


def _has_header(file: str, head: Sequence[Row], known: Encoding | None) -> bool:
    """Tells whether the first row is unlike those below it, or asks if that is unclear."""
    (line, first), *rest = head
    words = [cell for cell in first if is_word(cell)]
    if known and (spelled := set(map(comparable, words))):
        if spelled & set(map(comparable, [*known.columns, known.label])):
            return True
        if spelled & {comparable(name) for names in known.categories.values() for name in names}:
            return False
        if known.text_columns and any(map(_is_sentence, words)):
            return False
    if not rest:
        return not any(map(is_number, first))
    on_numbers: list[str] = []  # the first row's cells that stand above numbers
    mixed = 0  # how many words among those have other words below them too
    repeated: list[str] = []  # its cells that stand above text, and occur again in that text
    fresh: list[str] = []  # its cells that stand above text, and don't occur again
    unique = 0  # how many text columns repeat no cell, so that a fresh cell proves nothing
    free = True  # whether each fresh cell stands above free text, where that proves nothing
    for cell, *below in zip(first, *(row for _, row in rest), strict=True):
        if not (is_word(cell) or is_number(cell)):
            continue
        numbers = sum(map(is_number, below[:30]))
        texts = sum(map(is_word, below[:30])) if numbers < 30 else 0
        if numbers > texts:
            on_numbers.append(cell)
            mixed += is_word(cell) and texts > 2
        else:
            (repeated if canonical(cell) in map(canonical, below) else fresh).append(cell)
            unique += len({cell, *below}) > max(len(below), 7)
            if cell in fresh:
                free &= 4 * sum(map(_is_sentence, set(below))) > max(len(below), 7)
    stray = [cell for cell in on_numbers if is_word(cell)]
    if any(is_label_name(cell) or is_id_name(cell) for cell in (*stray, *fresh)):
        return True
    if stray:
        if len(stray) == len(on_numbers) and (stray[1:] or not repeated):
            return True
        if mixed == len(stray):
            return False
        odd = stray[0]
    elif count := _counts_up(first):  # as pandas numbers its columns
        under = (cell for _, row in rest for cell in row[:count] if cell)
        if count > 3 and any(not canonical(cell).lstrip("-").isdecimal() for cell in under):
            return True
        odd = ", ".join(first[:3])
    elif on_numbers or (repeated and len(repeated) > len(fresh) - unique):
        return False
    elif not repeated:  # a text and a label that is rare are no header
        return not (len(first) == 2 and sum(map(_is_sentence, first)) == unique == 1)
    elif free:  # a label that occurs again, beside texts of which only some are copies
        return False
    else:
        odd = fresh[0]
    raise BadInput(
        f"Is row {line} of {file} a header? It has {shortened(odd)}, but is otherwise like the "
        "data. Set dataset.header=true or dataset.header=false."
    )


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 4 or (len(cell) > 9 and len(cell.encode()) > 2.5 * len(cell))


def _counts_up(row: list[str]) -> int:
    """Counts the cells from the left that are 0, 1, 2, … if at most one other cell follows."""
    filled = [cell for cell in row if cell]
    start = int(filled[0] == "1")
    count = sum(itertools.takewhile(bool, (c == str(n) for n, c in enumerate(filled, start))))
    return count + (not row[0]) if count >= max(3, len(filled) - 1) else 0


def text_columns(
    file: str, rows: Iterator[Row], width: int, needed: int = 0
) -> tuple[Array, list[Any]]:
    """Returns the rows' numbers, and their cells as columns of Arrow text."""
    lines: list[Any] = []
    pieces: list[list[Any]] = [[] for _ in range(width)]
    count = 0
    while chunk := list(itertools.islice(rows, max(64, CHUNK // width))):
        count += len(chunk)
        check_shape(file, count, width)
        progress.report(f"Reading {shortened(file)}", count, None)
        flat: list[str] = []
        for line, row in chunk:
            flat += row if len(row) == width else _fitted(file, line, row, width, needed)
        by_column = np.arange(len(flat)).reshape(-1, width).T.ravel()
        text = pc.utf8_trim_whitespace(pa.array(flat, pa.string())).take(by_column)
        for j, piece in enumerate(pieces):
            piece.append(text.slice(j * len(chunk), len(chunk)))
        lines.append(np.array([line for line, _ in chunk]))
    if not count:
        raise BadInput(f"{file} has no rows. Check the path.")
    return np.concatenate(lines), list(map(pa.concat_arrays, pieces))
