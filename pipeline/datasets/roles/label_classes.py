"""The classes in a label column."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from pipeline.config.file import File
from pipeline.datasets.data import Part
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.column import is_number
from pipeline.datasets.readers.table import Table
from pipeline.model.encoding import canonical
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

MAX_CLASSES = 100
SUMS = {"total", "totals", "sum", "mean", "average", "summe", "gesamt", "合计", "总计"}


def classes(
    table: Table, position: int, config: File, missing: Collection[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Two with the positive first, or more in sorted order. Also gives notes on them."""
    merge_case = config.merge_case is not False
    spelled, index = cells.spellings(table, position)
    keys = cells.keys(spelled, missing, merge_case)
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, key, count in zip(spelled, keys, np.bincount(index).tolist(), strict=True):
        if key:
            forms[key][re.sub(r"^([-+]?[0-9]+)\.0+$", r"\1", spelling)] += count
    if {"inf", "-inf"} & set(forms):
        raise BadInput(
            f"In {table.file}, the label {table.title(position)} has infinities. Correct them."
        )
    names = {key: min(seen, key=lambda form: (-seen[form], form)) for key, seen in forms.items()}
    try:
        order = sorted(names, key=float)
    except ValueError:
        order = sorted(names, key=lambda key: (key.casefold(), key))
    merged = [key for key in order if len(forms[key]) > 1]
    if len(names) < 2 or (
        config.merge_case is None and any(len(key) == 1 and key.isalpha() for key in merged[2:])
    ):
        by_case = " If letter case tells classes apart, set dataset.merge_case=false, else true."
        problem = {0: "no class", 1: "only one class"}.get(len(names), "letters in both cases")
        raise BadInput(
            f"In {table.file}, the label {table.title(position)} has {problem} "
            f"({listed(names.values())})."
            + (by_case if merged else " Training needs two: check dataset.label.")
        )
    if config.pair:
        order = _pair(config.pair, {key: names[key] for key in order}, merge_case)
    elif len(order) > MAX_CLASSES:
        raise BadInput(
            f"The label {table.title(position)} has {len(order):,} classes, more than the limit of "
            f"{MAX_CLASSES}. Check dataset.label, or pick two with dataset.pair."
        )
    elif len(order) == 2:
        order.reverse()
    changes = [
        f"{listed(set(forms[k]) - {names[k]})} → {shortened(names[k])}"
        for k in merged
        if k in order
    ]
    note = f"Merged labels that differ only in case or spelling: {'; '.join(changes[:5])}."
    return tuple(names[key] for key in order), [note] if changes else []


def check_slips(table: Table, position: int, part: Part, names: tuple[str, ...]) -> None:
    """A class may have one row. But a slip is no class, nor is a row of units or totals."""
    keys, counts = list(map(canonical, names)), np.bincount(part.y)
    for index, key in enumerate(keys):
        others, at = keys[:index] + keys[index + 1 :], int(np.argmax(part.y == index))
        row = int(part.rows[at])
        if key[-1] in ".,;" and key[:-1] in others:
            problem = "differs from another class only by its last mark. Correct it."
        elif counts[index] == 1 and (
            (not is_number(key) and len(others) > 1 and all(map(is_number, others)))
            or key == canonical(table.names[position])
            or np.isnan(part.x[at]).all()
            or any(canonical(column.spelling(row)) in SUMS for column in table.columns)
        ):
            problem = (
                "is on no other row, and does not look like a class. Correct it, or remove the "
                "row if it holds units, totals or headings."
            )
        else:
            continue
        raise BadInput(f"{table.cell(row, position)}: {shortened(names[index])} {problem}")


def _pair(pair: tuple[str, str] | str, names: dict[str, str], merge_case: bool) -> list[str]:
    """`2v5`, or `setosavvirginica`: whichever `v` has a class on both sides."""
    cuts = [at for at, letter in enumerate(pair) if letter in "vV"] if isinstance(pair, str) else []
    splits = [(pair[:at], pair[at + 1 :]) for at in cuts] if isinstance(pair, str) else [pair]
    for split in splits:
        keys = [canonical(name, merge_case) for name in split]
        if keys[0] != keys[1] and all(key in names for key in keys):
            return keys
    first, second, *_ = map(shortened, names.values())
    raise BadInput(
        f"dataset.pair should be two different classes out of {listed(names.values())}, as in "
        f'"dataset.pair=[{first},{second}]".'
    )
