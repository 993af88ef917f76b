"""Finds the label: by the format, by its name, or as a last column that has no rival."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import PROBE, Table, is_label_name, is_number
from pipeline.datasets.roles.categories import MAX_CLASSES
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed

MANY_GAPS = 0.15  # as a share of the rows
RELATED, UNRELATED = 4.0, 2.7  # bounds on a column's strongest association, as a z-score
AMBIGUOUS = re.compile("(?i)class|species|variety|diagnosis")  # features have these names too
# Names that suggest a label, and those that do so only for a column with two values.
HINT = re.compile(r"(?i)type|category|quality|(.*[ _.-])?(label|target|class([ _.-]type)?)")
BINARY_HINT = re.compile(
    r"(?i)(?!marital|smok|employ)(.*(status|result|outcome|decision|disease)|play.*|churn(ed)?"
    r"|exited|attrition|income|salary)"
)
SEXES = ({"m", "f"}, {"male", "female"})


class Classes(NamedTuple):
    """What a column would give as the label."""

    sizes: dict[str, int]  # the number of rows of each class
    are_text: bool


def find(
    table: Table, columns: Sequence[int], unused: Collection[int], missing: Collection[str]
) -> int:
    """Returns which of `columns` is the label, or asks. The `unused` ones look like ids."""
    if table.label is not None:
        return table.label
    filled = [j for j in columns if j not in unused and not table.columns[j].is_empty] or [0]
    first, last = filled[0], filled[-1]
    named = [j for j in columns if table.named and is_label_name(table.names[j])]
    fitting = {j: c for j in named if (c := _as_classes(table, j, missing, lenient=True))}
    if len(fitting) > 1:
        why = "It has several columns named like a label: dataset.drop any that give it away"
        raise _question(table, list(fitting), why)
    for j, own in fitting.items():  # amid the features, `class` may be a passenger's
        end = _as_classes(table, last, missing) if first < j < last else None
        if end and len(end.sizes) == 2 < len(own.sizes) and AMBIGUOUS.fullmatch(table.names[j]):
            raise _question(table, [j, last], "One has the name, and the other is the last")
        return j
    if table.label_is_last and not named and table.columns[columns[-1]].is_declared_category:
        return columns[-1]

    likely = {j: c for j in columns if (c := _as_classes(table, j, missing))}
    if not named:
        if (y := table.find("y")) in likely and y in filled and table.find("x") is None:
            return y
        if behind := [j for j in likely if j > last]:
            raise _question(table, [last, behind[-1]], "The last looks like an id")
        ends = [j for j in (first, last) if j in likely and _is_varied(likely[j])]
        if len(ends) == 1 and are_pixels(table, [j for j in columns if j != ends[0]]):
            return ends[0]
    likely = {j: classes for j, classes in likely.items() if j in filled}
    if named or last not in likely:
        raise _not_classes(table, (named or filled)[-1], likely)
    if rivals := _rivals(table, filled, likely):
        shown = rivals[:1] if rivals[0] == first else rivals[:2]
        raise _question(table, [*shown, last], "None is named like one, and each could be")
    return last


def _rivals(table: Table, columns: Sequence[int], likely: dict[int, Classes]) -> list[int]:
    """Returns the columns that are about as likely as the last to be the label, likeliest first."""
    last, others = columns[-1], [j for j in likely if j != columns[-1]]
    if not others:
        return []
    own, count = likely[last], len(likely[last].sizes)
    varying = [j for j in columns[:-1] if j in likely or not _is_constant(table, j)]
    hinted = [j for j in likely if table.named and _is_hinted(table.names[j], likely[j])]
    if hinted and hinted != [last]:
        return [j for j in hinted if j != last]
    if sum(own.sizes.values()) < (1 - MANY_GAPS) * len(table) or set(own.sizes) in SEXES:
        return others[:1]

    @cache
    def scores(j: int) -> Array:
        partners = [k for k in (last, *varying[:: 1 + len(varying) // 50]) if k != j]
        return np.array([_association(bins(j), bins(k)) for k in partners])

    def is_placed_like_a_label(j: int) -> bool:
        classes, size = likely[j], len(likely[j].sizes)
        if j == varying[0] and (classes.are_text or size <= max(3, count)):
            return True
        if j == varying[-1] and set(classes.sizes) == set(own.sizes):  # as one-hot columns are
            return True
        if count == 2 or own.are_text:
            return count > 2 and classes.are_text
        return classes.are_text or size <= (3 * count if j == varying[-1] else count)

    def is_a_feature(j: int) -> bool:
        """Tells if nothing predicts `j`, or if the last is the odd one out and predicts more."""
        if scores(j).max() < UNRELATED and (j != varying[0] or count <= len(likely[j].sizes)):
            return True
        kinds = Counter(frozenset(likely[k].sizes) for k in others)
        alike = max(n * (kind != set(own.sizes)) for kind, n in kinds.items())
        if own.are_text and not any(likely[k].are_text for k in others):
            alike = len(varying)
        return alike >= max(10, 0.75 * len(varying)) and scores(j).mean() < scores(last).mean()

    bins = cache(lambda j: _bins(table, j))
    rivals = [] if hinted else list(filter(is_placed_like_a_label, others))
    suspects = [j for j in others if j not in rivals and (j == varying[0] or not hinted)][:50]
    if scores(last).max() <= RELATED:  # then a column that is predicted is a rival anywhere
        return rivals + [j for j in suspects if scores(j).max() > RELATED]
    # So is one that goes with most columns far more strongly than the last does.
    bound = max(RELATED, 2 * np.median(scores(last)))
    hubs = [j for j in suspects if np.median(scores(j)) > bound]
    return [j for j in rivals if not is_a_feature(j)] + hubs


def _bins(table: Table, position: int) -> Array:
    """Returns the category or the quartile of each of up to 2,000 evenly spaced rows."""
    column, rows = table.columns[position], slice(None, None, 1 + len(table) // 2000)
    values, words = (array[rows] for array in cells.parse(table, position))
    if 2 * words.sum() > len(words):
        values = column.distinct[1][rows]
    elif len(np.unique(values)) > cells.FEW_VALUES:
        values = np.searchsorted(np.nanquantile(values, [0.25, 0.5, 0.75]), values)
    return np.asarray(np.unique(values, return_inverse=True)[1] % MAX_CLASSES)


def _association(a: Array, b: Array) -> float:
    """Returns Pearson's chi-squared of two binned columns, as a z-score (Wilson and Hilferty)."""
    width = b.max() + 1
    seen = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    if not (freedom := (seen.shape[0] - 1) * (seen.shape[1] - 1)):
        return 0.0
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(a)
    # The floor keeps the chance meeting of two rare values from counting as evidence.
    statistic = ((seen - expected) ** 2 / np.maximum(expected, 1)).sum()
    variance = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + variance) / variance**0.5)


def _as_classes(
    table: Table, position: int, missing: Collection[str], lenient: bool = False
) -> Classes | None:
    """Returns None for a column of measurements, or with too many values or only one."""
    column = table.columns[position]
    if column.plain is not None and len(np.unique(column.plain[: 10 * PROBE])) > MAX_CLASSES:
        return None
    if not 1 < len(column.distinct[0]) <= 4 * MAX_CLASSES:
        return None
    sizes = {key: n.total() for key, n in cells.counts(table, position, missing, True).items()}
    rows = sum(sizes.values())
    are_measured = len(sizes) > 2 and any(is_number(key) and "." in key for key in sizes)
    most = min(MAX_CLASSES, max(2, rows / 2 if lenient else 1.5 * rows**0.5))
    are_too_many = (are_measured or len(sizes) > most) and not column.is_declared_category
    if are_too_many or len(sizes) < (1 if lenient else 2):
        return None
    return Classes(sizes, 2 * sum(n for key, n in sizes.items() if not is_number(key)) > rows)


def _is_hinted(name: str, classes: Classes) -> bool:
    return bool(HINT.fullmatch(name) or (len(classes.sizes) == 2 and BINARY_HINT.fullmatch(name)))


def _is_varied(classes: Classes) -> bool:
    """Tells a label from an image's corner pixel, which nearly always has one value."""
    return max(classes.sizes.values()) < 0.7 * sum(classes.sizes.values())


def are_pixels(table: Table, columns: Sequence[int]) -> bool:
    """Tells whether the columns make a square of 16 × 16 or more, of bytes or within 0–1."""
    if len(columns) != max(16, math.isqrt(len(columns))) ** 2:
        return False
    pixels = [plain for j in columns if (plain := table.columns[j].plain) is not None]
    if len(pixels) < len(columns):
        return False
    head = np.array([column[:PROBE] for column in pixels])
    return bool(
        head.min() >= 0 and (128 <= head.max() <= 255 or 0 < (head % 1).max() <= head.max() <= 1)
    )


def _is_constant(table: Table, position: int) -> bool:
    plain = table.columns[position].plain
    return len(table.columns[position].distinct[0]) == 1 if plain is None else not np.ptp(plain)


def _question(table: Table, columns: Sequence[int], why: str) -> BadInput:
    return BadInput(
        f"Which column of {table.file} is the label: {' or '.join(map(table.title, columns))}? "
        f"{why}. Say which, as in {' or '.join(_setting(table, j) for j in columns)}."
    )


def _not_classes(table: Table, position: int, likely: dict[int, Classes]) -> BadInput:
    way_out = "No other column does. If one is right all the same, name it with dataset.label."
    if found := [f"{table.title(j)} ({len(likely[j].sizes)} classes)" for j in likely]:
        way_out = f"These do: {listed(found, 5)}. Choose one, as in {_setting(table, min(likely))}."
    count = len(table.columns[position].distinct[0])
    has = f"{count:,} different values in {counted(len(table), 'row')}"
    if count == 1:
        has = "no values" if table.columns[position].is_empty else "only one class"
    return BadInput(
        f"In {table.file}, {table.title(position)} does not look like classes: it has {has}. "
        + way_out
    )


def _setting(table: Table, position: int) -> str:
    """Returns the override that names this column as the label, in a form that any shell takes."""
    name = table.key(position)
    if not re.fullmatch(r"[\w. -]{1,40}", name):
        name = str(position + 1)
    return f'"dataset.label={name}"' if " " in name else f"dataset.label={name}"
