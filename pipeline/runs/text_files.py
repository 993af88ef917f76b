"""The two tables that a run on free text stores: its heaviest terms, and its worst mistakes."""

import csv
import io
import re
from typing import TYPE_CHECKING

from pipeline.runs import run_files
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.text import as_csv, printable

if TYPE_CHECKING:
    from pipeline.evaluation.result import Result

WORDS, MISTAKES = "words.csv", "mistakes.csv"
# These files quote the user's texts, so an export holds them only if it holds the data too.
QUOTING = (MISTAKES, "mistaken_texts.png")
ALL = (WORDS, *QUOTING)


def of(result: "Result") -> dict[str, bytes]:
    """Returns the files, each of which is left out if it would be empty."""
    from pipeline.evaluation import texts

    if not result.rows.texts:
        return {}
    weights = texts.class_weights(result)
    terms = {} if weights is None else texts.heaviest_terms(result.model, weights)
    tables = {
        WORDS: [
            {"class": name, "term": term, "weight": weight}
            for name, heaviest in terms.items()
            for term, weight in heaviest.items()
        ],
        MISTAKES: [
            mistake._asdict() | {"text": printable(mistake.text)}
            for mistake in texts.worst_mistakes(result)
        ],
    }
    # Without the byte order mark, Excel would not take the files for UTF-8.
    return {name: as_csv(lines).encode("utf-8-sig") for name, lines in tables.items() if lines}


def rows(run: StoredRun, name: str) -> list[tuple[str, str, str]]:
    """Returns a table's rows, without the apostrophes that keep spreadsheets from running them."""
    if name not in run.files:
        return []
    with run_files.reading(run, name) as content:
        try:
            _, *lines = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        except csv.Error as error:
            raise ValueError(error) from None
        cells = ([re.sub(r"^'(?=[-=+@\t\r])", "", cell) for cell in line] for line in lines)
        return [(first, second, third) for first, second, third in cells]
