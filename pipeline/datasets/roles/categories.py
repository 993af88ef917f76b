"""The classes of the label, the categories of the other columns, and which words are gaps."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from pipeline.config.file import TableConfig
from pipeline.datasets.data import Part
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table, is_number
from pipeline.model.encoding import MISSING, NO_NUMBER, canonical, without_codes
from pipeline.model.sparse import dense
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

MAX_CLASSES = 100
SUMS = {"total", "totals", "sum", "mean", "average", "summe", "gesamt", "合计", "总计"}
ANSWERS = {"YES", "NO", "TRUE", "FALSE"}
LARGE_SHARE = 0.2  # so large a share of the rows is not dropped on a guess
PLUS_LAST = str.maketrans("+-−–", "-+++")  # as a sort key, it puts + after every kind of minus


def classes(
    table: Table, position: int, config: TableConfig, missing: Collection[str], merge_case: bool
) -> tuple[tuple[str, ...], list[str]]:
    """Returns two classes with the positive first, or more in sorted order, and notes on them."""
    label = f"In {table.file}, the label ({table.title(position)})"
    forms: dict[str, Counter[str]] = {}
    for key, spelled in cells.counts(table, position, missing, merge_case).items():
        for spelling, count in spelled.items():
            if config.tidy_classes and re.fullmatch(r"[-+]?[0-9]\.[0-9]+e[-+][0-9]+", spelling):
                spelling = canonical(spelling)
            if key == canonical(spelling, merge_case):
                spelling = re.sub(r"^([-+]?[0-9]+)\.0+$", r"\1", spelling)
            forms.setdefault(key, Counter())[spelling] += count
    if {"inf", "-inf"} & set(forms):
        raise BadInput(f"{label} has infinities. Correct them.")
    names = {key: min(seen, key=lambda form: (-seen[form], form)) for key, seen in forms.items()}
    signs = PLUS_LAST if config.tidy_classes and len(names) == 2 else {}
    try:
        order = sorted(names, key=float)
    except ValueError:
        order = sorted(names, key=lambda key: (key.casefold().translate(signs), key))

    doubtful = [" and ".join(seen) for seen in forms.values() if _is_split_by_case(seen)]
    if doubtful and config.merge_case is None and not config.is_replay:
        raise BadInput(
            f"{label} has classes that differ only in letter case: {listed(doubtful)}. Set "
            "dataset.merge_case=false to keep them apart, or dataset.merge_case=true to merge them."
        )
    if len(names) < 2:
        problem = f"only one class ({listed(names.values())})" if names else "no class"
        raise BadInput(f"{label} has {problem}. Training needs two. Check dataset.label.")
    if config.pair:
        order = _pair(config.pair, {key: names[key] for key in order}, merge_case)
    elif len(order) > MAX_CLASSES:
        raise BadInput(
            f"{label} has {len(order):,} classes, more than the limit of {MAX_CLASSES}. Check "
            "dataset.label, or pick two with dataset.pair."
        )
    elif len(order) == 2:
        order.reverse()
    merged = {names[key]: sorted(set(forms[key]) - {names[key]}) for key in sorted(order)}
    changes = [f"{listed(others)} → {shortened(name)}" for name, others in merged.items() if others]
    note = f"Merged labels that differ only in case or spelling: {'; '.join(changes[:5])}."
    return tuple(names[key] for key in order), [note] if changes else []


def _is_split_by_case(spellings: Counter[str]) -> bool:
    """Tells whether a second letter case of one class is too frequent to be a typing slip."""
    (usual, _), *others = spellings.most_common()
    count = sum(n for form, n in others if canonical(form, False) != canonical(usual, False))
    return count > max(1, min(spellings.total() / 3, max(5, spellings.total() / 20)))


def _pair(pair: tuple[str, str] | str, names: dict[str, str], merge_case: bool) -> list[str]:
    """Returns the pair's keys. Text such as `2v5` is cut at the `v` with a class on each side."""
    cuts = [at for at, letter in enumerate(pair) if letter in "vV"] if isinstance(pair, str) else []
    splits = [(pair[:at], pair[at + 1 :]) for at in cuts] if isinstance(pair, str) else [pair]
    for split in splits:
        keys = [name if name in names else canonical(name, merge_case) for name in split]
        if keys[0] != keys[1] and all(key in names for key in keys):
            return keys
    first, second, *_ = map(shortened, names.values())
    raise BadInput(
        f"dataset.pair should be two different classes out of {listed(names.values())}, as in "
        f'"dataset.pair=[{first},{second}]".'
    )


def check_slips(table: Table, position: int, part: Part, names: tuple[str, ...]) -> None:
    """Refuses a class that is really a typing slip, or a row of units, totals or headings."""
    keys, counts = list(map(canonical, names)), np.bincount(part.y)
    for index, key in enumerate(keys):
        others, at = keys[:index] + keys[index + 1 :], int(np.argmax(part.y == index))
        row = int(part.rows[at])
        if key[-1] in ".,;" and key[:-1] in others:
            problem = "differs from another class only by the punctuation at its end. Correct it."
        elif counts[index] == 1 and (
            (not is_number(key) and len(others) > 1 and all(map(is_number, others)))
            or key == canonical(table.names[position])
            or np.isnan(dense(part.x[[at]])).all()
            or any(canonical(column.spelling(row)) in SUMS for column in table.columns)
        ):
            problem = (
                "is on no other row, and does not look like a class. Correct it, or remove the "
                "row if it holds units, totals or headings."
            )
        else:
            continue
        raise BadInput(f"{table.cell(row, position)}: {shortened(names[index])} {problem}")


def is_tick_box(table: Table, position: int, missing: Collection[str]) -> bool:
    """Tells whether a column has one value and gaps, so that filling would make it constant."""
    column = table.columns[position]
    if column.plain is not None:
        values = without_codes(column.plain, missing)
        return bool(np.isnan(values.min()) and np.fmin.reduce(values) == np.fmax.reduce(values))
    if len(column.distinct[0]) > cells.FEW_VALUES:
        return False
    gaps = missing if cells.is_text(table, position, missing) else NO_NUMBER.union(missing)
    found = cells.counts(table, position, gaps, merge_case=True)
    return len(found) == 1 and next(iter(found.values())).total() < len(table)


def na_is_a_value(table: Table, position: int, is_label: bool) -> bool:
    """Tells whether NA stands among codes of two letters, such as EU and AS, or Ca and Mg.

    Raises BadInput to ask the user if NA could be either, or if many labels are a word like `null`.
    """
    column, doubtful = table.columns[position], None
    if (na := column.among(frozenset({"na"}))).any():
        spelling = column.spelling(int(na.argmax()))
        others = {s for s in cells.spellings(table, position)[0] if canonical(s) not in MISSING}
        shape = {"NA": "[A-Z]{2}", "Na": "[A-Z][a-z]?"}.get(spelling)
        if shape and not others <= ANSWERS:
            if 2 * sum(bool(re.fullmatch(shape, other)) for other in others) > len(others):
                return True
            if spelling == "NA" and all(re.fullmatch("[A-Z]{2,5}", other) for other in others):
                doubtful = spelling
    if is_label and (words := column.among(frozenset({"na", "nan", "null"}))).mean() >= LARGE_SHARE:
        doubtful = column.spelling(int(words.argmax()))
    if doubtful:
        raise BadInput(
            f"In {table.file}, is {doubtful} in {table.title(position)} a value, or a missing one? "
            f'Set "dataset.missing=[]" if it is a value, or else "dataset.missing=[{doubtful}]".'
        )
    return False
