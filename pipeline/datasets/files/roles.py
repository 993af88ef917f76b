"""What each column is for: the label, a feature, an id that groups rows, or nothing."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pipeline.config.data import File
from pipeline.datasets.files import cells, label_column
from pipeline.datasets.files.column import PROBE
from pipeline.datasets.files.table import Table, is_id_name
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed

EMPTY, ID, COUNTER, UNIQUE = "empty", "an id", "it counts the rows", "most rows have their own text"
INDIVIDUAL = re.compile(  # names that mean an id if the column has many values
    r"id[\s_.-].+|name|(patient|subject|participant|person|individual|speaker|writer|user|customer"
    r"|client|student|employee|donor|animal|household|session|group)"
    r"[\s_.-]?(#|id|no\.?|nr|num|number|code|name)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Roles:
    label: int
    features: list[int]
    categorical: set[int]  # by the user's word
    left_out: list[int]  # apart from `dataset.drop`
    groups: list[int]
    notes: list[str]


def choose(table: Table, config: File, missing: Collection[str]) -> Roles:
    every = range(len(table.names))
    dropped = {table.position("drop", name) for name in config.drop}
    categorical = {table.position("categorical", name) for name in config.categorical}
    named_groups = [table.position("group", name) for name in config.group_columns]
    guessed = {}
    if config.left_out is None or config.group == "auto":
        guessed = {j: why for j in every if (why := _no_feature(table, j, missing))}
        guessed = {j: why for j, why in guessed.items() if j not in categorical or why == EMPTY}
    if config.left_out is None:
        unused = {j: "dataset.group" for j in named_groups if j not in categorical} | guessed
    else:
        listed_out = {table.position("left_out", name) for name in config.left_out}
        kept = {j for j in categorical if not table.columns[j].is_empty}
        unused = dict.fromkeys(listed_out - kept, "dataset.left_out")

    if config.label:
        label = table.position("label", config.label)
    else:
        excluded = {j for j, why in unused.items() if why != EMPTY}
        candidates = [j for j in every if j not in dropped and j not in named_groups]
        label = label_column.find(table, candidates, excluded, missing)
    if label in dropped or label in named_groups:
        key = "drop" if label in dropped else "group"
        raise BadInput(f"{table.title(label)} is the label, so take it out of dataset.{key}.")
    unused.pop(label, None)

    reasons = unused | dict.fromkeys(dropped, "dataset.drop")
    gone = listed(f"{table.title(j)} ({reasons[j]})" for j in sorted(reasons))
    features = [j for j in every if j != label and j not in reasons]
    if not features:
        way_out = "Check dataset.drop and dataset.delimiter, or keep them with dataset.left_out=[]."
        if UNIQUE in reasons.values():
            way_out = (
                "Free text is not learned from: turn it into numbers first, such as word counts."
            )
        raise BadInput(f"No feature of {table.file} is left without {gone}. {way_out}")
    ids = [j for j, why in guessed.items() if why in (ID, UNIQUE) and j != label]
    groups = ids if config.group == "auto" else named_groups
    notes = [f"Left out: {gone}."] if reasons else []
    return Roles(label, features, categorical, sorted(unused), groups, notes)


def _no_feature(table: Table, position: int, missing: Collection[str]) -> str | None:
    """Why a model should not learn from this column."""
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
        nameless_first = position == 0 and not table.named and table.label is None
        return ID if nameless_first and _are_serial_numbers(values) else None
    if not (cells.is_text(table, position, missing) or cells.are_codes(table, position, missing)):
        return None
    filled = words | ~np.isnan(values)
    different = np.count_nonzero(np.bincount(column.distinct[1][filled]))
    if different >= 8 and 2 * different > np.count_nonzero(filled):
        return UNIQUE
    stem = re.match(r"[A-Za-z_ -]*", column.spelling(int(filled.argmax())))
    if stem and different >= 20 and column.matches(f"^{stem[0]}[0-9]+$")[filled].all():
        return ID  # P001, P002, …
    return None


def _counts_rows(values: Array) -> bool:
    """1, 2, 3, … from any start: in any order, or in order with some rows since removed."""
    head = values[:PROBE].astype(float)
    if len(values) < 10 or (head != np.rint(head)).any() or len(np.unique(head)) < len(head):
        return False
    values = values.astype(float)
    if not np.isfinite(values).all() or (values != np.rint(values)).any():
        return False
    steps, span = np.diff(values), np.ptp(values) + 1
    if (steps > 0).all() or (steps < 0).all():
        return bool(span <= 2 * len(values))
    return bool(span <= 1.1 * len(values) and len(np.unique(values)) == len(values))


def _are_serial_numbers(values: Array) -> bool:
    """Long, seldom round and seldom the same; or given out one by one, as each first appears."""
    if not np.isfinite(values).all() or (values != np.rint(values)).any():
        return False
    different, first = np.unique(values, return_index=True)
    if len(different) >= 32 and (np.diff(different) == 1).all() and (np.diff(first) > 0).all():
        return True
    seldom_same = len(different) >= max(20, 0.8 * len(values))
    return bool(seldom_same and np.median(values) >= 10**5 and np.mean(values % 10 == 0) < 0.25)
