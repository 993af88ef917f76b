"""Which column is the label, and which classes it has."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.config.data import File
from pipeline.datasets.files import cells
from pipeline.datasets.files.table import Table, is_label_name
from pipeline.model import Array
from pipeline.model.encoding import MISSING, canonical
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened

MAX_CLASSES = 100


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    notes: tuple[str, ...]


def keys_of(table: Table, position: int, merge_case: bool) -> tuple[list[str], list[str], Array]:
    """A column's spellings, the form in which each is compared, and each row's index."""
    spelled, index = cells.spellings(table.columns[position])
    if table.decimal == ",":
        spelled = [s.replace(",", ".") if cells.is_number(s) else s for s in spelled]
    keys = ["" if canonical(s) in MISSING else canonical(s, merge_case) for s in spelled]
    return spelled, keys, index


def indices(table: Table, position: int, names: Sequence[str], merge_case: bool) -> Array:
    """Each row's place among `names`: -1 for another value, and NaN for none."""
    _, keys, index = keys_of(table, position, merge_case)
    places = {canonical(name, merge_case): place for place, name in enumerate(names)}
    return np.asarray(np.array([places.get(key, -1.0) if key else np.nan for key in keys])[index])


def find(table: Table, config: File, dropped: Collection[int]) -> int:
    if config.label:
        return table.position("label", config.label)
    if table.label is not None:
        return table.label
    candidates = [j for j in range(len(table.names)) if j not in dropped]
    named = [j for j in candidates if table.named and is_label_name(table.names[j])]
    candidates = [j for j in candidates if not cells.is_empty(table.columns[j])]
    fitting = [j for j in named if _counts(table, j, lenient=True)]
    if len(fitting) > 1:
        raise BadInput(
            f"{table.file} has several columns named like a label: "
            f"{listed(map(table.title, fitting))}. Choose one with dataset.label, and "
            "dataset.drop any that give it away."
        )
    if fitting:
        return fitting[0]
    y = [j for j in candidates if canonical(table.names[j]) == "y" and table.find("x") is None]
    default = (named or [j for j in y if _counts(table, j)] or candidates or [0])[-1]
    if _counts(table, default) and not named:
        return default
    raise _not_classes(table, default, candidates)


def _counts(table: Table, position: int, lenient: bool = False) -> list[int]:
    """The sizes of a column's classes. Empty if it does not look like classes."""
    spelled, index = cells.spellings(table.columns[position])
    if len(spelled) > 4 * MAX_CLASSES:
        return []
    _, keys, index = keys_of(table, position, merge_case=True)
    counts: Counter[str] = Counter()
    for key, count in zip(keys, np.bincount(index).tolist(), strict=True):
        counts[key] += count
    del counts[""]
    measured = len(counts) > 2 and any(cells.is_number(key) and "." in key for key in counts)
    most = max(2, counts.total() / 2 if lenient else 1.5 * counts.total() ** 0.5)
    fits = len(spelled) > 1 and not measured and 0 < len(counts) <= min(most, MAX_CLASSES)
    return list(counts.values()) if fits else []


def _not_classes(table: Table, position: int, candidates: Collection[int]) -> BadInput:
    sizes = {j: counts for j in candidates if len(counts := _counts(table, j)) > 1}
    best = sorted(sizes, key=lambda j: -min(sizes[j]) * len(sizes[j]))  # the most even first
    found = [f"{table.title(j)} ({len(sizes[j])} classes)" for j in best]
    choice = table.names[best[0]] if best and table.named else str(best[0] + 1 if best else "")
    way_out = (
        f"These do: {listed(found, 5)}. Choose one, as in "
        f"dataset.label={shlex.quote(shortened(choice))}."
        if best
        else "No other column does. If one is right all the same, name it with dataset.label."
    )
    count = len(cells.spellings(table.columns[position])[0])
    has = f"{count:,} different values in {counted(len(table), 'row')}"
    if count == 1:
        has = "no values" if cells.is_empty(table.columns[position]) else "only one class"
    return BadInput(
        f"In {table.file}, {table.title(position)} does not look like classes: it has {has}. "
        + way_out
    )


def classes(table: Table, position: int, config: File) -> Classes:
    """Two with the positive first, or more in sorted order. Each has its commonest spelling."""
    merge_case = config.merge_case is not False
    spelled, keys, index = keys_of(table, position, merge_case)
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
        problem = (
            "only one class"
            if len(names) == 1
            else "letters in both cases"
            if names
            else "no class"
        )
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
    notes = [
        f"Merged labels that differ only in case or spelling: {'; '.join(changes[:5])}."
    ] * bool(changes)
    return Classes(tuple(names[key] for key in order), tuple(notes))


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
        f"'dataset.pair=[{first},{second}]'."
    )
