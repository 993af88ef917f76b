"""Columns that tell which row it is, or whose, and so are nothing to learn from."""

import re
from collections.abc import Collection

import numpy as np

from pipeline.datasets.readers import cells
from pipeline.datasets.readers.column import PROBE
from pipeline.datasets.readers.table import Table, is_id_name
from pipeline.model import Array

EMPTY, ID, COUNTER, DATES = "empty", "an id", "it counts the rows", "dates"
UNIQUE, MANY = "most rows have their own text", "over 1,000 different texts"
FEWEST_IDS = 20  # fewer may well be categories, unless their column's name says otherwise
INDIVIDUAL = re.compile(  # names that mean an id if the column has many values
    r"id[\s_.-].+|name|(patient|subject|participant|person|individual|speaker|writer|user|customer"
    r"|client|student|employee|donor|animal|household|session|group|respondent|specimen|sample"
    r"|case|record)([\s_.-]?(#|id|no\.?|nr|nbr|num|number|code|name)){0,2}",
    re.IGNORECASE,
)
DATE = re.compile(r"(.*[\s_.-])?(date|datetime|timestamp|datum|日期)([\s_.-].*)?", re.IGNORECASE)


def why_unused(table: Table, position: int, missing: Collection[str]) -> str | None:
    """None for a column that a model may learn from."""
    column, name = table.columns[position], table.names[position]
    if column.is_empty:
        return EMPTY
    if position == table.label or table.image:
        return None
    if table.named and is_id_name(name):
        return ID
    if table.named and INDIVIDUAL.fullmatch(name):
        are_numbered = column.matches("[0-9]").any()
        if len(column.distinct[0]) >= (6 if are_numbered else 10):
            return ID
    values, words = cells.parse(table, position, missing)
    if not words.any():
        if _counts_rows(values):
            return COUNTER
        if DATE.fullmatch(name) and (values >= 10**4).any():  # as Excel or Unix counts them
            return DATES
        is_first = position == 0 and table.label is None
        return ID if is_first and _are_serial_numbers(values, table.named) else None
    if not (cells.is_text(table, position, missing) or cells.are_codes(table, position, missing)):
        return None
    filled = words | ~np.isnan(values)
    different = np.count_nonzero(np.bincount(column.distinct[1][filled]))
    if different >= 8 and 2 * different > np.count_nonzero(filled):
        return UNIQUE
    stem = re.match(r"[A-Za-z_ -]*", column.spelling(int(filled.argmax())))
    if stem and different >= FEWEST_IDS and column.matches(f"^{stem[0]}[0-9]+$")[filled].all():
        return ID  # P001, P002, …
    return MANY if different > 1000 else None


def names_individuals(table: Table, position: int, label: int, missing: Collection[str]) -> bool:
    """Many texts, each on a few rows, which all have one class: a model would only look it up."""
    if not cells.is_text(table, position, missing):
        return False
    texts, index = table.columns[position].distinct
    if len(texts) < max(FEWEST_IDS, len(table) / 10):
        return False
    pairs = np.unique(np.stack([index, table.columns[label].distinct[1]]), axis=1)
    return bool(pairs.shape[1] == len(texts))


def _are_whole(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _counts_rows(values: Array) -> bool:
    """1, 2, 3, … from any start: in any order, or in order with some rows since removed.

    One row in twenty may repeat a number, or have none.
    """
    head = values[:PROBE]
    if len(values) < 10 or 2 * len(np.unique(head)) < len(head):
        return False
    known = values[~np.isnan(values)].astype(float)
    if not _are_whole(known) or len(np.unique(known)) < 0.95 * len(values):
        return False
    steps = np.diff(known)
    in_order = (steps >= 0).all() or (steps <= 0).all()
    return bool(np.ptp(known) + 1 <= (2 if in_order else 1.1) * len(values))


def _are_serial_numbers(values: Array, named: bool) -> bool:
    """Given out one by one, or long and seldom round. Under a name, only if they repeat."""
    if not _are_whole(values):
        return False
    different, first = np.unique(values, return_index=True)
    if len(different) < FEWEST_IDS:
        return False
    if named and 2 * len(different) > len(values):
        return False
    if (np.diff(different) == 1).all() and (np.diff(first) > 0).all():
        from_the_start = different[0] in (0, 1) and (values[1:] >= values[:-1]).all()
        return bool(from_the_start or (not named and len(different) >= 32))
    return bool(np.median(values) >= 10**5 and np.mean(different % 10 == 0) < 0.25)
