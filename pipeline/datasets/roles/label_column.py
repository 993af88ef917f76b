"""Which column is the label? We choose only where that is clear, and otherwise ask."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.datasets.readers import cells
from pipeline.datasets.readers.column import PROBE, is_number
from pipeline.datasets.readers.table import Table, is_label_name
from pipeline.datasets.roles.label_classes import MAX_CLASSES
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed

MANY_GAPS = 0.15
AMBIGUOUS = re.compile("class|species|variety|diagnosis", re.IGNORECASE)  # features have them too


@dataclass(frozen=True)
class Values:
    """Of a column that has few different ones."""

    sizes: list[int]
    are_text: bool
    gaps: float  # their share of the rows


def find(
    table: Table, columns: Sequence[int], unused: Collection[int], missing: Collection[str]
) -> int:
    """The `unused` of the `columns` would be no features."""
    if table.label is not None:
        return table.label
    named = [j for j in columns if table.named and is_label_name(table.names[j])]
    fitting = [j for j in named if _as_classes(table, j, missing, lenient=True)]
    if len(fitting) > 1:
        raise BadInput(
            f"{table.file} has several columns named like a label: "
            f"{listed(map(table.title, fitting))}. Choose one with dataset.label, and "
            "dataset.drop any that give it away."
        )
    filled = [j for j in columns if j not in unused and not table.columns[j].is_empty] or [0]
    if fitting:
        _check_named(table, fitting[0], filled, missing)
        return fitting[0]
    y = table.find("y") if table.find("x") is None else None
    if not named and y in filled and _as_classes(table, y, missing):
        return y
    if not named and (
        behind := [j for j in columns if j > filled[-1] and _as_classes(table, j, missing)]
    ):
        raise _question(table, [filled[-1], behind[-1]], "looks like an id", missing)
    if named or not (last := _as_classes(table, filled[-1], missing)):
        raise _not_classes(table, (named or filled)[-1], filled, missing)
    if doubt := _doubt(table, filled, last, missing):
        raise _question(table, filled, doubt, missing)
    return filled[-1]


def _check_named(
    table: Table, position: int, columns: Sequence[int], missing: Collection[str]
) -> None:
    """Amid the features, `class` may be a passenger's, and a yes or no at the end the label."""
    if not columns[0] < position < columns[-1] or not AMBIGUOUS.fullmatch(table.names[position]):
        return
    last, own = (_as_classes(table, j, missing, lenient=True) for j in (columns[-1], position))
    if last and own and len(last.sizes) == 2 < len(own.sizes):
        raise BadInput(
            f"Which column of {table.file} is the label: {table.title(position)}, by its name, or "
            f"{table.title(columns[-1])}, the last? Say which, as in {_setting(table, position)} "
            f"or {_setting(table, columns[-1])}."
        )


def _doubt(table: Table, columns: Sequence[int], last: Values, missing: Collection[str]) -> str:
    """Why the last column does not stand out from the others, if it doesn't."""
    others = [j for j in columns[:-1] if not _is_constant(table, j)]
    if not others:
        return ""
    if last.gaps > MANY_GAPS:
        return "has many gaps"
    if _alike(last, _as_classes(table, others[-1], missing)):
        return "has the same kind of values as its neighbour"
    if first := _as_classes(table, others[0], missing):
        second = _as_classes(table, others[1], missing) if others[1:] else None
        as_few = len(first.sizes) <= max(3, len(last.sizes))
        if first.are_text or (as_few and not (last.are_text and _alike(first, second))):
            return "is no likelier than the first"
    if len(last.sizes) == 2 and not last.are_text:
        return ""
    for j in others:
        if last.are_text and not cells.is_text(table, j, missing):
            continue
        rival = _as_classes(table, j, missing)
        if rival and (rival.are_text or 1 < len(rival.sizes) <= len(last.sizes)):
            return "is not the only one with categories"
    return ""


def _alike(values: Values, neighbour: Values | None) -> bool:
    if neighbour is None or neighbour.are_text != values.are_text:
        return False
    count = len(values.sizes)
    return values.are_text or len(neighbour.sizes) <= (2 if count == 2 else 3 * count)


def _is_constant(table: Table, position: int) -> bool:
    column = table.columns[position]
    if column.plain is not None:
        return bool((column.plain == column.plain[0]).all())
    return len(column.distinct[0]) == 1


def _as_classes(
    table: Table, position: int, missing: Collection[str], lenient: bool = False
) -> Values | None:
    """None if the column does not look like classes."""
    column = table.columns[position]
    if column.plain is not None and len(np.unique(column.plain[: 10 * PROBE])) > 4 * MAX_CLASSES:
        return None
    if not 1 < len(column.distinct[0]) <= 4 * MAX_CLASSES:
        return None
    spelled, index = cells.spellings(table, position)
    counts: Counter[str] = Counter()
    for key, count in zip(cells.keys(spelled, missing, True), np.bincount(index), strict=True):
        counts[key] += int(count)
    gaps = counts.pop("", 0)
    measured = len(counts) > 2 and any(is_number(key) and "." in key for key in counts)
    most = max(2, counts.total() / 2 if lenient else 1.5 * counts.total() ** 0.5)
    if measured or not 0 < len(counts) <= min(most, MAX_CLASSES):
        return None
    are_text = 2 * sum(counts[key] for key in counts if not is_number(key)) > counts.total()
    return Values(list(counts.values()), are_text, gaps / len(table))


def _plausible(table: Table, columns: Sequence[int], missing: Collection[str]) -> dict[int, int]:
    """How many classes each would have. The most even come first."""
    found = {j: _as_classes(table, j, missing) for j in columns}
    sizes = {j: values.sizes for j, values in found.items() if values and values.sizes[1:]}
    return {j: len(sizes[j]) for j in sorted(sizes, key=lambda j: -min(sizes[j]) * len(sizes[j]))}


def _question(table: Table, columns: Sequence[int], why: str, missing: Collection[str]) -> BadInput:
    first, last = columns[0], columns[-1]
    likely = _plausible(table, columns, missing)
    rivals = [first] if first in likely else [j for j in likely if j != last][:2]
    choices = " or ".join(_setting(table, j) for j in sorted([*rivals, last]))
    others = listed(map(table.title, sorted(rivals))) or "another"
    return BadInput(
        f"Which column of {table.file} is the label: {others} or {table.title(last)}? "
        f"None is named like one, and the last {why}. Say which, as in "
        f"{choices}."
    )


def _not_classes(
    table: Table, position: int, columns: Sequence[int], missing: Collection[str]
) -> BadInput:
    way_out = "No other column does. If one is right all the same, name it with dataset.label."
    if likely := _plausible(table, columns, missing):
        order = sorted(likely, key=lambda j: j != columns[0])
        found = [f"{table.title(j)} ({likely[j]} classes)" for j in order]
        way_out = f"These do: {listed(found, 5)}. Choose one, as in {_setting(table, order[0])}."
    count = len(table.columns[position].distinct[0])
    has = f"{count:,} different values in {counted(len(table), 'row')}"
    if count == 1:
        has = "no values" if table.columns[position].is_empty else "only one class"
    return BadInput(
        f"In {table.file}, {table.title(position)} does not look like classes: it has {has}. "
        + way_out
    )


def _setting(table: Table, position: int) -> str:
    """As every shell takes it."""
    name = table.key(position)
    if re.fullmatch(r"[\w.-]{1,40}", name):
        return f"dataset.label={name}"
    return (
        f'"dataset.label={name}"'
        if re.fullmatch(r"[\w. -]{1,40}", name)
        else f"dataset.label={position + 1}"
    )
