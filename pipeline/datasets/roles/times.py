"""Reads the column of `dataset.time`, which holds numbers or dates."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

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
)
CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p")


def read(table: Table, position: int, rows: Array, missing: Collection[str]) -> Array:
    """Returns a number for each of the `rows`, such that later rows have larger numbers."""
    values, words = (found[rows] for found in cells.parse(table, position, missing))
    if (gaps := np.isnan(values) & ~words).any():
        where = table.cell(int(rows[gaps.argmax()]), position)
        raise BadInput(f"{where} has no time, which dataset.time needs. Fill it in.")
    if not words.any():
        return values

    spelled, index = cells.spellings(table, position)
    used, index = np.unique(index[rows], return_inverse=True)
    texts = [spelled[k] for k in used]
    readings = _readings(texts)
    orders = [np.unique(dates, return_inverse=True)[1] for dates in readings if _all_read(dates)]
    if not orders:
        best = min(readings, key=lambda dates: np.isnat(dates).sum())
        row = int(np.isnat(best)[index].argmax())
        raise BadInput(
            f"{table.cell(int(rows[row]), position)}: dataset.time can't read "
            f"{shortened(texts[index[row]])}. Write all times as numbers, or as 2021-03-31 14:05."
        )
    for order in orders[1:]:
        if (differs := order != orders[0]).any():
            raise BadInput(
                f"In {table.title(position)}, dates such as {shortened(texts[differs.argmax()])} "
                "do not tell the day from the month or the year, so dataset.time can't order "
                "them. Write them as 2021-03-31."
            )
    return np.asarray(orders[0][index])


def _all_read(dates: Array) -> bool:
    return not np.isnat(dates).any()


def _readings(texts: list[str]) -> list[Array]:
    """Returns the dates by each format that fits the first text, with NaT where it fails."""
    import pandas as pd

    def parsed(spelled: list[str], pattern: str) -> Array:
        dates = pd.to_datetime(spelled, format=pattern, errors="coerce", utc=True)
        return np.asarray(dates.tz_localize(None))

    readings = [parsed(texts, "ISO8601")]
    if _all_read(readings[0]):
        return readings
    plain = [re.sub(r"[^\w:]+", " ", text).strip() for text in texts]
    is_day_first = re.match(r"\d\d?\.\d\d?\.", texts[0])  # as in 31.03.2021
    for date in DATES:
        if is_day_first and not date.startswith("%d"):
            continue
        with suppress(ValueError):
            datetime.strptime(" ".join(plain[0].split()[: date.count("%")]), date)
            dates = parsed(plain, date)
            for clock in CLOCKS:  # spreadsheets leave out a time of midnight, so formats may mix
                if not _all_read(dates):
                    dates = np.where(np.isnat(dates), parsed(plain, f"{date} {clock}"), dates)
            readings.append(dates)
    if re.match(r"\d\d?:", texts[0]):
        readings += [parsed(plain, clock) for clock in CLOCKS]
    return readings
