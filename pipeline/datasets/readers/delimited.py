"""Text with cells between commas, semicolons, tabs, bars, or runs of spaces or of tabs."""

import csv
import io
import itertools
import math
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from pipeline.config.file import Reading
from pipeline.datasets.parallel import thread_map
from pipeline.datasets.readers import cells, grid, plain_lines
from pipeline.datasets.readers.table import Column, Table, as_numpy, check_shape, is_number
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

# GB18030 is left out, because it reads almost any accent and next letter as a Chinese character.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb2312"]
MARKS = "\t;|,"
RUNS = (" ", "tabs")  # a run of these is one delimiter
TABS = ("\t", "tabs")
QUOTES = {"double": '"', "single": "'", "both": '"', "none": None}
START, END = rf"(?<![^{MARKS}\s])", rf"(?![^{MARKS}\s])"  # the edges of a cell
QUOTED = re.compile(rf"""{START}(?:"(?:[^"]|"")*+"|'((?:[^'\r\n]|'')*+)'){END}""")
QUOTED_ROWS = re.compile(r'(?:"(?=[^"\r\n]*[,;\t])(?:[^"\r\n]|"")*+"\s*)++')
PUNCTUATION = re.compile(r"[,;] (?=[^\W\d_])")  # as in a sentence
HEAD_CHARACTERS = 2**22


class OpenQuote(BadInput):
    pass


def decode(file: str, content: bytes, reading: Reading) -> tuple[bytes, str]:
    """Returns the text in UTF-8, and the name of the encoding that it was in."""
    if reading.encoding in (None, "utf-8") and content.isascii() and b"\0" not in content:
        return content.removesuffix(b"\x1a"), "utf-8"  # much faster to see than to decode
    encoding = reading.encoding or _encoding(content)
    try:
        text = content.decode(encoding)
    except (UnicodeError, LookupError):
        raise BadInput(
            f"{file} is not in a format that we read, nor {shortened(encoding)} text. If it is "
            "text, set dataset.encoding, for example to utf-8, cp1252, gb18030 or shift_jis."
        ) from None
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text.replace("\0", "").encode(), encoding


def head_of(content: bytes) -> str:
    """Returns as much of a text in UTF-8 as is needed to tell its format."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="").read(HEAD_CHARACTERS)


def _encoding(content: bytes) -> str:
    """Returns the likeliest encoding. UTF-8 wins if it fits, because it never fits by chance."""
    fits = charset_normalizer.from_bytes(
        content,
        cp_isolation=ENCODINGS,
        threshold=math.inf,  # a table is not prose, so it may look messy
        language_threshold=1,  # a table is in no language
        preemptive_behaviour=False,
    )
    names = [name for fit in fits for name in fit.could_be_from_charset]  # the likeliest first
    return "utf-8" if "utf_8" in names or not names else names[0]


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    is_guess: bool  # the quote was guessed, and not given


def read(file: str, content: bytes, reading: Reading, known: Encoding | None) -> Table:
    """`content` is the text in UTF-8."""
    if known and (plain := plain_lines.read(file, content, reading, known)):
        return plain
    # A spreadsheet that opened a CSV as one column saves each whole row in quotes.
    may_be_quoted = reading.quote != "none" and (not known or known.columns[1:])
    if may_be_quoted and content.startswith(b'"') and QUOTED_ROWS.fullmatch(content.decode()):
        lines = content.decode().splitlines()
        content = "\n".join(line.strip()[1:-1].replace('""', '"') for line in lines).encode()
    head = head_of(content)
    dialect = Dialect(reading.delimiter or "", reading.quote or _quote(head), not reading.quote)
    if dialect.quote == "both":
        content = QUOTED.sub(_in_double_quotes, content.decode()).encode()
        head = head_of(content)
    if not dialect.delimiter:
        dialect = _with_delimiter(file, head, dialect, reading.skip_rows or 0)
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def table(dialect: Dialect) -> Table:
        delimiter, quote, _ = dialect
        top = grid.heading(file, _rows(file, content, dialect), reading, known)
        rows = (row for row in _rows(file, content, dialect) if row[0] >= top.first_line)
        found = bulk(file, content, delimiter, QUOTES[quote], top.first_line, top.width)
        lines, texts = found or grid.text_columns(file, rows, top.width, top.needed)
        columns = Column.of_each(texts)
        # Where semicolons part the cells, or training had decimal commas, 1.234 may be a thousand.
        doubt_dots = delimiter == ";" or bool(known and known.decimal == ",")
        decimal = reading.decimal or cells.decimal_mark(file, columns, doubt_dots)
        return top.table(file, columns, lines, decimal).read_with(delimiter=delimiter, quote=quote)

    try:
        return table(dialect)
    except OpenQuote:
        if reading.quote or dialect.delimiter not in TABS:
            raise
        return table(dialect._replace(quote="none"))  # tabs seldom need quotes


def _rows(file: str, content: bytes, dialect: Dialect) -> Iterator[grid.Row]:
    """Yields the rows that are not blank."""
    delimiter, quote, is_guess = dialect
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=None)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif delimiter == "tabs":
        lines, delimiter = (re.sub(r"\t[\t ]*", "\t", line.strip()) for line in lines), "\t"
    reader = csv.reader(lines, delimiter=delimiter, quotechar=QUOTES[quote], skipinitialspace=True)
    before, is_prose = 0, False
    try:
        for row in reader:
            spans = reader.line_num - before - 1
            if spans and is_guess:  # empty lines may lie between the rows
                spans = max(1, len(re.findall(r"\n *[^\n ]", "".join(row))))
            swallowed = max(1, len(row) - 1) * spans  # so many delimiters would be whole rows
            is_suspect = spans and any(cell.count(delimiter) >= swallowed for cell in row)
            if is_suspect and not (is_prose := is_prose or _is_quoted_prose(content, dialect)):
                raise csv.Error
            if "".join(row).strip():
                yield before + 1, row
            before = reader.line_num
    except csv.Error:
        raise OpenQuote(
            f"{file}, row {before + 1} has a quote that is never closed, or a cell of more than "
            f"{csv.field_size_limit():,} characters. Correct it, or if quotes are plain "
            "characters set dataset.quote=none."
        ) from None


def _is_quoted_prose(content: bytes, dialect: Dialect) -> bool:
    """Tells whether a file is mostly sentences, and has every quote where a CSV writer puts it.

    Its cells may then hold line breaks and delimiters, which elsewhere betray an open quote.
    """
    delimiter, quote, _ = dialect
    wide = len(content) - len(content.decode())  # scripts without spaces have wide characters
    if delimiter in RUNS or content.count(b" ") + wide < content.count(delimiter.encode()):
        return False
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=None)
    try:
        deque(csv.reader(lines, delimiter=delimiter, quotechar=QUOTES[quote], strict=True), 0)
    except csv.Error:
        return False
    return content.count(str(QUOTES[quote]).encode()) > 2  # one pair may be two stray quotes


def bulk(
    file: str, content: bytes, delimiter: str, quote: str | None, first_line: int, width: int
) -> tuple[Array, list[Any]] | None:
    """Returns what `grid.text_columns` does, through Arrow, which is ten times as fast as `_rows`.

    Returns None unless every row is one line of `width` cells. `_rows` then copes, or names the
    fault.
    """
    if delimiter in RUNS:
        return None
    lengths = _line_lengths(content)
    lines = first_line + np.flatnonzero(lengths[first_line - 1 :] > 1)
    check_shape(file, len(lines), width)
    start = int(lengths[: first_line - 1].sum())

    def has(text: str) -> bool:
        return content.find(text.encode(), start) >= 0

    if not delimiter.isascii() or (quote and has(quote) and has(f" {quote}")):
        return None  # Arrow sees no quote after a space
    types = {str(j): pa.string() for j in range(width)}
    # Arrow's threads each take a block, which must hold a whole row and many cells of each column.
    block_size = max(2**20, min(2**23, 2**13 * width + 2 * int(lengths.max())))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            arrow_csv.ReadOptions(column_names=list(types), block_size=block_size),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char=quote or False),
            arrow_csv.ConvertOptions(column_types=types, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != len(lines):
        return None
    columns = table.columns
    del table

    def tidy(j: int) -> None:  # in place, or there would be two copies of all
        columns[j] = _trimmed(columns[j].combine_chunks())

    thread_map(tidy, range(width))
    blank = np.ones(len(lines), bool)
    for column in columns:
        blank &= as_numpy(pc.binary_length(column)) == 0
        if not blank.any():
            return lines, columns
    return lines[~blank], [column.filter(~blank) for column in columns]


def _line_lengths(content: bytes) -> Array:
    """Returns each line's number of bytes, with one for its end."""
    data, step = np.frombuffer(content, np.uint8), 2**20

    def ends_from(start: int) -> Array:
        return start + np.flatnonzero(data[start : start + step] == ord("\n"))

    ends = thread_map(ends_from, range(0, len(data), step))
    return np.diff(np.concatenate([[-1], *ends, [len(data)]]))


def _trimmed(text: Any) -> Any:
    """Returns cells without white space at their ends. A signed byte is negative beyond ASCII."""
    may_have_spaces = np.frombuffer(text.buffers()[2], np.int8).min(initial=127) <= ord(" ")
    return pc.utf8_trim_whitespace(text) if may_have_spaces else text


def _quote(head: str) -> str:
    """Returns the kind of quote. Single quotes count if each that opens a cell also closes it."""
    if "'" not in head:
        return "double"
    whole_lines = head.rpartition("\n")[0] if len(head) == HEAD_CHARACTERS else head
    singles = sum(cell[1] is not None for cell in QUOTED.finditer(whole_lines))
    rest = QUOTED.sub("", whole_lines)
    if singles <= rest.count("'") or re.search(f"{START}'", rest):
        return "double"
    return "both" if '"' in head else "single"


def _in_double_quotes(cell: re.Match[str]) -> str:
    if cell[1] is None:
        return cell[0]
    return '"' + cell[1].replace("''", "'").replace('"', '""') + '"'


def _with_delimiter(file: str, head: str, dialect: Dialect, skip_rows: int) -> Dialect:
    """Adds the delimiter that makes rows of one width, with no other delimiter in their cells.

    `csv.Sniffer` is misled by a title and by decimal commas.
    """
    content = head.encode()

    def fit(delimiter: str, quote: str = dialect.quote) -> float:
        found = _rows(file, content, Dialect(delimiter, quote, dialect.is_guess))
        rows = (row for line, row in found if line > skip_rows)
        try:
            sample = list(itertools.islice(rows, 50))
        except OpenQuote:
            if delimiter in TABS and quote != "none":
                return max(0.5, fit(delimiter, "none"))
            return 0.5 * (delimiter not in RUNS)  # reading will name the row
        width = grid.usual_width(sample)
        regular = [row for row in sample if len(row) == width > 1]
        unsplit = [_is_unsplit(cell.strip(), delimiter) for row in regular for cell in row[:100]]
        return len(regular) / len(sample) * (1 - 0.99 * float(np.mean(unsplit))) if regular else 0

    tab = "tabs" if _tabs_align(head, skip_rows) else "\t"
    present = [tab if mark == "\t" else mark for mark in (*MARKS, " ") if mark in head]
    return dialect._replace(delimiter=max(present or ",", key=fit))  # the first wins a tie


def _tabs_align(head: str, skip_rows: int) -> bool:
    """Tells whether the rows differ in their numbers of tabs, but not in their numbers of cells."""
    if "\t" not in head or "\t\t" not in head:  # one character is much faster to look for
        return False
    lines = head.splitlines()[skip_rows : -1 if len(head) == HEAD_CHARACTERS else None]
    lines = [line for line in lines if "\t" in line.strip()]
    if len({line.count("\t") for line in lines}) < 2:
        return False
    return len({len(re.findall(r"\t[\t ]*", line.strip())) for line in lines}) == 1


def _is_unsplit(cell: str, delimiter: str) -> bool:
    if is_number(cell):
        return False
    unpunctuated = PUNCTUATION.sub("", cell)
    others = any(mark in unpunctuated for mark in MARKS if mark != delimiter)
    return others or (" " in cell and all(map(is_number, cell.split())))
