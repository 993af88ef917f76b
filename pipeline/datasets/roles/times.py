"""Reads the column of `dataset.time`, which holds numbers or dates."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

# These formats are tried after every mark but the colon has been replaced by a space.
DATES = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d", "%b %Y", "%B %Y"),
    *("%b %y", "%b %d"),
)
CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p")
YEAR, TWO = r"((?:19|20)\d\d)", r"(\d\d?)"
# These dates look like numbers: 2012.6, 06.2012, 201206, 062012, 26122019 and 261219.
AS_NUMBERS = (
    *(rf"{YEAR}\.{TWO}", rf"{TWO}\.{YEAR}", YEAR + r"(0\d|1[012])", TWO + YEAR),
    *(rf"{TWO}(\d\d){YEAR}", rf"{TWO}(\d\d)(\d\d)"),
)


def read(table: Table, position: int, rows: Array, missing: Collection[str]) -> Array:
    """Returns a number for each of the `rows`, such that later rows have larger numbers."""
    values, words = (found[rows] for found in cells.parse(table, position, missing))
    if (gaps := np.isnan(values) & ~words).any():
        where = table.cell(int(rows[gaps.argmax()]), position)
        raise BadInput(f"{where} has no time, which dataset.time needs. Fill it in.")
    if not words.any() and not _parted([table.columns[position].spelling(rows[0])], values.max()):
        return values  # this spares spelling out every number
    spelled, index = cells.spellings(table, position)
    used, index = np.unique(index[rows], return_inverse=True)
    texts = [spelled[k] for k in used]
    parted = texts if words.any() else _parted(texts, values.max())
    readings = _readings(parted) if parted else []
    whole = [dates for dates in readings if not dates.hasnans]
    if not whole and not words.any():
        return values
    if not whole:
        row = int(min((dates.isna() for dates in readings), key=np.sum)[index].argmax())
        raise BadInput(
            f"{table.cell(int(rows[row]), position)}: dataset.time can't read "
            f"{shortened(texts[index[row]])}. Write all times as numbers, or as 2021-03-31 14:05."
        )
    # Years that run from about 01 to 28 or more are really the days of a month.
    likely = [dates for dates in whole if dates.year.min() > 2005 or dates.year.max() < 2028]
    first, *others = (dates.factorize(sort=True)[0] for dates in likely or whole)
    for order in others:
        if (differs := order != first).any():
            raise BadInput(
                f"In {table.title(position)}, dates such as {shortened(texts[differs.argmax()])} "
                "do not tell the day from the month or the year, so dataset.time can't order "
                "them. Write them as 2021-03-31."
            )
    return np.asarray(first[index])


def _parted(numbers: list[str], largest: float) -> list[str]:
    """Returns the numbers with a space between the parts of a date, if all have one such form."""
    # A program may have added a zero to 26122019, or taken one from 06.2010.
    numbers = [n.removesuffix(".0") for n in numbers]
    if largest < 13:
        numbers = [n + "0" * (4 - len(n.partition(".")[2])) if "." in n else n for n in numbers]
    for form in AS_NUMBERS if largest >= 1e5 else AS_NUMBERS[:-1]:  # Excel's days have five digits
        if all(re.fullmatch(form, number) for number in numbers):
            return [" ".join(re.findall(f"^{form}$", number)[0]) for number in numbers]
    return []


def _readings(texts: list[str]) -> list[Any]:
    """Returns the dates by each format that fits the first text, with NaT where it fails."""
    import pandas as pd

    parsed = partial(pd.to_datetime, errors="coerce", utc=True)
    readings = [parsed(texts, format="ISO8601")]
    if not readings[0].hasnans:
        return readings
    # The quarter of 1991Q2 is read as a month, which gives the same order.
    unmarked = [re.sub(r"(?:[^\w:]|[年月日]|Q(?=\d$)|UTC$)+", " ", text).strip() for text in texts]
    is_dotted = re.match(r"\d\d?\.\d\d?\.", texts[0])  # nobody writes 03.31.2021
    for date in DATES:
        plain = unmarked
        if "%y" not in date.lower():  # from Python 3.15 on, a day can't be read without a year
            date, plain = f"%Y {date}", [f"1900 {text}" for text in unmarked]
        start = " ".join(plain[0].split()[: date.count("%")])
        if not (is_dotted and date.startswith("%m")) and pd.notna(parsed(start, format=date)):
            dates = parsed(plain, format=date)
            for clock in CLOCKS:  # spreadsheets leave out a time of midnight, so formats may mix
                if dates.hasnans:
                    dates = dates.where(dates.notna(), parsed(plain, format=f"{date} {clock}"))
            readings.append(dates)
    if re.match(r"\d\d?:", texts[0]):
        readings += [parsed(unmarked, format=clock) for clock in CLOCKS]
    return readings
