"""Text that names its own columns: ARFF, JSON and JSON Lines."""

import csv
import io
import itertools
import json
import re
from dataclasses import replace
from typing import Any

from pipeline.config.reading import Reading
from pipeline.datasets.readers import delimited, grid
from pipeline.datasets.readers.table import Table, check_shape, distinct
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

ARFF = re.compile(r"(\s|%[^\r\n]*)*+@relation\s", re.IGNORECASE)
JSON = re.compile(r'(\s|(//|#|```)[^\r\n]*)*+(\{\s*"|\[\s*[{\[\]])')  # a comment is a fault in it
ATTRIBUTE = re.compile(r"""@attribute\s+(?:"(.*?)"|'(.*?)'|([^\s{]+))\s*(.*)""", re.IGNORECASE)
SPARSE_CELL = re.compile(r"""([0-9]+)\s+("[^"]*"|'(?:[^']|'')*'|[^,\s]+)\s*(?:,\s*|$)""")
NOT_SPACE = re.compile(r"\S")


def arff(file: str, text: str) -> Table:
    """SciPy reads the types. It would cut long rows short, so those go the way of any CSV."""
    from scipy.io import arff

    lines = [line.strip() for line in re.split(r"\r\n?|\n", text.replace("\\'", "''"))]
    start = next((n + 1 for n, line in enumerate(lines) if line.lower().startswith("@data")), 0)
    if not start:
        raise BadInput(f"{file} is not valid ARFF (it has no @data). Correct it.")
    attributes = [found for found in map(ATTRIBUTE.fullmatch, lines[:start]) if found]
    names = [found[1] or found[2] or found[3] or "" for found in attributes]
    # It refuses strings, most forms of date, and many names in quotes.
    types = (re.sub(r"(?i)^(string|date).*", "real", found[4]) for found in attributes)
    heading = "".join(f"@attribute a{j} {kind}\n" for j, kind in enumerate(types))
    try:
        about = arff.loadarff(io.StringIO(f"@relation table\n{heading}@data\n"))[1]
    except (arff.ArffError, ValueError, csv.Error) as error:
        cause = shortened(str(error), 120)
        raise BadInput(f"{file} is not valid ARFF ({cause}). Correct it.") from None
    lines = ["" if n < start or line[:1] == "%" else line for n, line in enumerate(lines)]
    check_shape(file, sum(map(bool, lines)), len(names))
    categories = (about[name][1] for name in about)
    zeros = ["'" + values[0].strip("'\" ") + "'" if values else "0" for values in categories]
    rows = "\n".join(_dense(file, n, line, zeros) for n, line in enumerate(lines, 1))
    reading = Reading(
        delimiter="," if "," in rows else " ",
        quote="both" if '"' in rows else "single",
        header=False,
        skip_rows=0,
        decimal=".",
    )
    table = delimited.read(file, rows, reading, None)
    if len(table.names) != len(names):
        raise BadInput(
            f"{file} has {len(names):,} attributes, but rows of {len(table.names):,} cells. "
            "Correct it."
        )
    return replace(table, names=distinct(names), named=True, reading=Reading())


def _dense(file: str, number: int, line: str, zeros: list[str]) -> str:
    """A sparse row, such as `{1 0.5, 3 b}`, leaves out zeros and each first category."""
    if not line.startswith("{"):
        return line
    inside = line[1:].removesuffix("}").strip()
    given = {int(index): cell for index, cell in SPARSE_CELL.findall(inside)}
    if line[-1] != "}" or SPARSE_CELL.sub("", inside) or max(given, default=0) >= len(zeros):
        raise BadInput(
            f"{file}, row {number} is not a sparse row of its {len(zeros):,} attributes, such as "
            "{0 1.5, 2 b}. Correct it."
        )
    return ",".join(given.get(j, zero) for j, zero in enumerate(zeros))


def json_records(file: str, text: str, reading: Reading) -> Table:
    """One list of records, or a record on each line."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    found: list[Any] = []
    try:
        at = 0
        while start := NOT_SPACE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            found += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{file}, line {error.lineno} is not valid JSON ({error.msg}). Correct it."
        ) from None
    except RecursionError:
        found = []
    if len(found) == 1 and isinstance(found[0], dict):  # perhaps {"data": [...]}
        lists = list(filter(_are_records, found[0].values()))
        found = lists[0] if len(lists) == 1 else found
    if not _are_records(found):
        raise _not_records(file, "holds no list of records")
    names = list(dict.fromkeys(name for record in found for name in record))
    check_shape(file, len(found), len(names))

    def spelled(record: dict[str, Any], name: str) -> str:
        cell = record.get(name)
        if isinstance(cell, list | dict):
            raise _not_records(file, f"has several values under {shortened(name)}")
        return "" if cell is None else str(cell).encode(errors="replace").decode()

    rows = ([spelled(record, name) for name in names] for record in found)
    numbered = enumerate(itertools.chain([names], rows))  # as the records are, from 1
    return grid.read(file, numbered, Reading(header=True, skip_rows=0, decimal=reading.decimal))


def _are_records(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(v, dict) for v in value)


def _not_records(file: str, problem: str) -> BadInput:
    return BadInput(
        f'{file} is JSON, but {problem}. Save flat records, as in [{{"size": 1, "label": "a"}}, …].'
    )
