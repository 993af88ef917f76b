"""Finds the label: by the format, by its name, or as a last column that has no rival."""

import math
import re
from collections.abc import Collection, Sequence
from functools import cache, partial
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
CLEAR_LEAD = 0.02  # as a share of the variance
AMBIGUOUS = re.compile("(?i)class|species|variety|diagnosis")  # features have these names too
# Names that suggest a label, and those that do so only for a column with two values.
HINT = r"type|category|quality|(.*[ _.-])?(label|target|class([ _.-]type)?)"
BINARY_HINT = HINT + (
    r"|(?!marital|smok|employ)(.*(status|result|outcome|decision|disease)|play.*|churn(ed)?"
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
        why = "Each is named like a label. If the others give it away, add them to dataset.drop"
        raise _question(table, list(fitting), why)
    for j in fitting:
        if j < last and _may_be_a_feature(table, j, filled, missing):
            why = "One is named like a label, and the other is last, where labels usually are"
            raise _question(table, [j, last], why)
        return j
    if table.label_is_last and not named and table.columns[columns[-1]].is_declared_category:
        return columns[-1]

    likely = {j: c for j in columns if (c := _as_classes(table, j, missing))}
    if not named:
        if (y := table.find("y")) in likely and y in filled and table.find("x") is None:
            return y
        if behind := [j for j in likely if j > last]:
            why = "The label is usually the last column, but that one looks like an id"
            raise _question(table, [last, behind[-1]], why)
        # An image's corner pixel nearly always has one value, and a label does not.
        sizes = {j: likely[j].sizes.values() for j in (first, last) if j in likely}
        ends = [j for j in sizes if max(sizes[j]) < 0.7 * sum(sizes[j])]
        if len(ends) == 1 and are_pixels(table, [j for j in columns if j != ends[0]]):
            return ends[0]
    likely = {j: classes for j, classes in likely.items() if j in filled}
    if named or last not in likely:
        raise _not_classes(table, (named or filled)[-1], likely)
    if rivals := _rivals(table, filled, likely):
        shown = rivals[:1] if rivals[0] == first else rivals[:2]
        raise _question(table, [*shown, last], "Each has few enough values to be the classes")
    return last


def _may_be_a_feature(
    table: Table, named: int, columns: Sequence[int], missing: Collection[str]
) -> bool:
    """Tells whether a column such as `species` may be a feature, and the last one the label."""
    last = columns[-1]
    if not AMBIGUOUS.fullmatch(table.names[named]) or not _as_classes(table, last, missing):
        return False
    own, end = _bins(table, named), _bins(table, last)
    if named > columns[0] and end.max() == 1 < own.max():  # as a passenger's class is
        return True
    others = [_bins(table, j) for j in columns[: -1 : 1 + len(columns) // 50] if j != named]

    def explained(target: Array) -> float:
        """Returns the largest share of the target's variance that one other column explains."""
        tests = (_chi_squared(target, other) for other in others)
        excess = max((statistic - freedom for statistic, freedom in tests), default=0)
        return float(excess / len(target) / max(1, target.max()))

    return explained(end) > explained(own) - CLEAR_LEAD


def _rivals(table: Table, columns: Sequence[int], likely: dict[int, Classes]) -> list[int]:
    """Returns the columns that are about as likely as the last to be the label, likeliest first."""
    last, others = columns[-1], [j for j in likely if j != columns[-1]]
    hints = {j: BINARY_HINT if len(likely[j].sizes) == 2 else HINT for j in likely}
    hinted = [j for j in likely if re.fullmatch(hints[j], table.names[j], re.IGNORECASE)]
    if not others or set(hinted) - {last}:
        return [j for j in hinted if j != last]
    own = likely[last]
    if sum(own.sizes.values()) < (1 - MANY_GAPS) * len(table) or set(own.sizes) in SEXES:
        return others[:1]
    features = [j for j in columns[:-1] if j in likely or len(table.columns[j].distinct[0]) > 1]
    first, bins = features[0], cache(partial(_bins, table))

    @cache
    def scores(j: int) -> Array:
        """Returns how strongly a column goes with the last one, and with up to 50 others."""
        partners = [k for k in (last, *features[:: 1 + len(features) // 50]) if k != j]
        return np.array([_z_score(*_chi_squared(bins(j), bins(k))) for k in partners])

    placed = [j for j in others if not hinted and _is_placed_as_label(j, features, likely, own)]
    rest = [j for j in others if j not in placed and (j == first or not hinted)][:50]
    # If nothing predicts the last column, any column that can be predicted is its rival.
    if scores(last).max() <= RELATED:
        return placed + [j for j in rest if scores(j).max() > RELATED]

    # A column that nothing predicts is no rival, unless it is first and has fewer classes.
    has_fewer = first in likely and len(likely[first].sizes) < len(own.sizes)
    placed = [j for j in placed if scores(j).max() >= UNRELATED or (j == first and has_fewer)]
    if _stands_out(own, [likely[j] for j in others], len(features)):
        placed = [j for j in placed if scores(j).mean() >= scores(last).mean()]
    far_stronger = max(RELATED, 2 * np.median(scores(last)))
    return placed + [j for j in rest if np.median(scores(j)) > far_stronger]


def _is_placed_as_label(
    j: int, features: Sequence[int], likely: dict[int, Classes], last: Classes
) -> bool:
    """Tells whether a column's place and classes suit a label as well as the last column's do."""
    own, size, last_size = likely[j], len(likely[j].sizes), len(last.sizes)
    if j == features[0] and (own.are_text or size <= max(3, last_size)):
        return True
    if j == features[-1] and set(own.sizes) == set(last.sizes):  # as one-hot columns are
        return True
    most = 3 * last_size if j == features[-1] else last_size
    return last_size > 2 and (own.are_text or (not last.are_text and size <= most))


def _stands_out(last: Classes, others: Sequence[Classes], features: int) -> bool:
    """Tells whether ten or more features are of one kind, and the last column is of another."""
    kinds = [set(other.sizes) for other in others if set(other.sizes) != set(last.sizes)]
    is_only_text = last.are_text and not any(other.are_text for other in others)
    alike = features if is_only_text else max(map(kinds.count, kinds[:50]), default=0)
    return alike >= max(10, 0.75 * features)


def _bins(table: Table, position: int) -> Array:
    """Returns the category or the quartile of each of up to 2,000 evenly spaced rows."""
    column, rows = table.columns[position], slice(None, None, 1 + len(table) // 2000)
    values, words = (array[rows] for array in cells.parse(table, position))
    if 2 * words.sum() > len(words):
        values = column.distinct[1][rows]
    elif len(np.unique(values)) > cells.FEW_VALUES:
        values = np.searchsorted(np.nanquantile(values, [0.25, 0.5, 0.75]), values)
    return np.asarray(np.unique(values, return_inverse=True)[1] % MAX_CLASSES)


def _chi_squared(a: Array, b: Array) -> tuple[float, int]:
    """Returns Pearson's statistic for two binned columns, and its degrees of freedom."""
    width = b.max() + 1
    seen = np.bincount(a * width + b, minlength=(a.max() + 1) * width).reshape(-1, width)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(a)
    # The floor keeps the chance meeting of two rare values from counting as evidence.
    return ((seen - expected) ** 2 / np.maximum(expected, 1)).sum(), a.max() * b.max()


def _z_score(statistic: float, freedom: int) -> float:
    """Converts a chi-squared statistic, by Wilson and Hilferty's approximation."""
    if not freedom:
        return 0.0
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


def are_pixels(table: Table, columns: Sequence[int]) -> bool:
    """Tells whether the columns make a square of 16 × 16 or more, of bytes or within 0–1."""
    if len(columns) != max(16, math.isqrt(len(columns))) ** 2:
        return False
    pixels = [plain for j in columns if (plain := table.columns[j].plain) is not None]
    if len(pixels) < len(columns):
        return False
    head = np.array([column[:PROBE] for column in pixels])
    low, high = head.min(), head.max()
    return bool(low >= 0 and (128 <= high <= 255 or (high <= 1 and (head % 1).any())))


def _question(table: Table, columns: Sequence[int], why: str) -> BadInput:
    settings = " or ".join(table.setting("label", j) for j in columns)
    return BadInput(
        f"Which column of {table.file} is the label: {' or '.join(map(table.title, columns))}? "
        f"{why}. Say which, as in {settings}."
    )


def _not_classes(table: Table, position: int, likely: dict[int, Classes]) -> BadInput:
    count = len(table.columns[position].distinct[0])
    has = f"{count:,} different values in {counted(len(table), 'row')}"
    if count == 1:
        has = "no values" if table.columns[position].is_empty else "only one class"
    elif 2 * (empty := table.columns[position].among(frozenset({""})).sum()) > len(table):
        has = f"no value in {empty:,} of {counted(len(table), 'row')}"
    why = f"{table.title(position)} does not look like classes: it has {has}"
    if not likely:
        return BadInput(
            f"In {table.file}, {why}. Nor does any other column. Name the label with dataset.label."
        )
    found = listed((f"{table.title(j)} ({len(likely[j].sizes)} classes)" for j in likely), 5)
    settings = " or ".join(table.setting("label", j) for j in sorted({min(likely), max(likely)}))
    return BadInput(
        f"In {table.file}, {why}. Is the label {'one of ' * (len(likely) > 1)}{found}? "
        f"Name it, as in {settings}."
    )
