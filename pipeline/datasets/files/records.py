"""Text that names its own columns: ARFF, JSON and JSON Lines."""

import html
import io
import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from pipeline.config.data import Reading
from pipeline.datasets.files import grid
from pipeline.datasets.files.table import Table, check_shape
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

ARFF = re.compile(r"(\s|%[^\r\n]*)*+@relation\s", re.IGNORECASE)
JSON = re.compile(r'\s*(\{\s*"|\[\s*[{\[\]])')


def arff(file: str, text: str) -> Table:
    from scipy.io import arff

    # SciPy takes only ASCII, and no spaces before a line or around its commas.
    escaped = text.replace("&", "&amp;").encode("ascii", "xmlcharrefreplace").decode()
    lines = (_tight(line.strip()) for line in escaped.splitlines())
    try:
        data, about = arff.loadarff(io.StringIO("\n".join(lines) + "\n"))
    except NotImplementedError:
        raise BadInput(
            f"{file} has a string attribute, which we don't read. Remove it, or save it as CSV."
        ) from None
    except (arff.ArffError, ValueError, IndexError, StopIteration) as error:
        cause = "a row is too short" if isinstance(error, IndexError) else str(error)
        if re.search(r"^\s*\{", text, re.MULTILINE):
            cause = "its rows are sparse"
        raise BadInput(
            f"{file} is ARFF that we can't read ({shortened(cause or 'it has no @data', 120)}). "
            "Correct it, or save it as CSV."
        ) from None

    def spelled(cell: Any) -> str:
        return html.unescape(cell.decode()) if isinstance(cell, bytes) else str(cell)

    names = [html.unescape(name).strip('"') for name in about.names()]
    return _table(file, names, (list(map(spelled, row)) for row in data.tolist()), ".")


def _tight(line: str) -> str:
    return re.sub(r"""('[^']*'|"[^"]*")|\s*,\s*""", lambda found: found[1] or ",", line)


def json_records(file: str, text: str, reading: Reading) -> Table:
    """One list of records, or a record on each line."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    is_list = text.lstrip().startswith("[")
    found: list[Any] = []
    try:
        at, space = 0, re.compile(r"\s*")
        while (at := space.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            found += value if is_list and isinstance(value, list) else [value]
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
    return _table(file, names, rows, reading.decimal)


def _not_records(file: str, problem: str) -> BadInput:
    return BadInput(
        f'{file} is JSON, but {problem}. Save flat records, as in [{{"size": 1, "label": "a"}}, …].'
    )


def _table(file: str, names: list[str], rows: Iterable[list[str]], decimal: Any) -> Table:
    """A row's number is that of its record."""
    reading = Reading(header=True, skip_rows=0, decimal=decimal)
    return grid.read(file, enumerate(itertools.chain([names], rows)), reading)
