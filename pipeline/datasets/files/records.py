"""Text that names its own columns: ARFF, JSON and JSON Lines."""

import io
import itertools
import json
import re
from dataclasses import replace
from typing import Any

from pipeline.config.data import Reading
from pipeline.datasets.files import delimited, grid
from pipeline.datasets.files.table import Table, check_shape, distinct
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

ARFF = re.compile(r"(\s|%[^\r\n]*)*+@relation\s", re.IGNORECASE)
JSON = re.compile(r'(\s|(//|#|```)[^\r\n]*)*+(\{\s*"|\[\s*[{\[\]])')  # a comment is a fault in it
NOT_SPACE = re.compile(r"\S")


def arff(file: str, text: str) -> Table:
    """SciPy reads the heading. It would cut long rows short, so those go the way of any CSV."""
    from scipy.io import arff

    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    start = next((n + 1 for n, line in enumerate(lines) if line.lower().startswith("@data")), 0)
    # It refuses strings, but only the names are needed.
    heading = re.sub(r"(?im)\s(string|date\b.*)$", " real", "\n".join(lines[:start]))
    try:
        names = arff.loadarff(io.StringIO(heading + "\n"))[1].names()
    except (arff.ArffError, ValueError, StopIteration) as error:
        cause = shortened(str(error), 120) if start else "it has no @data"
        raise BadInput(f"{file} is not valid ARFF ({cause}). Correct it.") from None
    rows = "\n".join("" if n < start or line[:1] == "%" else line for n, line in enumerate(lines))
    if rows.lstrip().startswith("{"):
        raise BadInput(f"{file} is ARFF, but its rows are sparse. Save it as LIBSVM or CSV.")
    reading = Reading(
        delimiter="," if "," in rows else " ",
        quote="double" if rows.count('"') > rows.count("'") else "single",
        header=False,
        skip_rows=0,
        decimal=".",
    )
    table = delimited.read(file, rows.replace("\\'", "''"), reading, None)
    if len(table.names) != len(names):
        raise BadInput(
            f"{file} has {len(names):,} attributes, but rows of {len(table.names):,} cells. "
            "Correct it."
        )
    names = distinct([name.strip('"') for name in names])
    return replace(table, names=names, named=True, reading=Reading())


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
    if not found or not all(isinstance(record, dict) for record in found):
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


def _not_records(file: str, problem: str) -> BadInput:
    return BadInput(
        f'{file} is JSON, but {problem}. Save flat records, as in [{{"size": 1, "label": "a"}}, …].'
    )
