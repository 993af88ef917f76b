"""Finds the columns that tell which row it is, or whose, and so are nothing to learn from."""

import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pipeline.datasets.parallel import thread_map
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table, is_id_name
from pipeline.datasets.roles import measurements
from pipeline.datasets.roles.measurements import FEWEST_GROUPS, SAMPLE, Excess, Space, sample
from pipeline.model import Array

EMPTY, ID, COUNTER, DATES = "empty", "an id", "it counts the rows", "dates"
UNIQUE, MANY = "most rows have their own text", "over 1,000 different texts"
DATE = re.compile(r"(.*[\s_.-])?(date|datetime|timestamp|datum|日期)([\s_.-].*)?", re.IGNORECASE)
FEWEST_IDS = 10  # a column with fewer values is never taken for an id without a question
FEWEST_SUSPECTS = 5  # and a column with fewer than this is not even measured
FEW_ROWS, MANY_ROWS = 10, 60  # for each value: too few for a category, and a lot for an individual
MAX_CANDIDATES = 32


def why_unused(table: Table, position: int, missing: Collection[str]) -> str | None:
    """Returns why a column is no feature, if the column alone shows that, whatever the label."""
    column, name = table.columns[position], table.names[position]
    if column.is_empty:
        return EMPTY
    if position == table.label or table.image:
        return None
    if table.named and is_id_name(name):
        are_kinds = column.is_declared_category and len(column.distinct[0]) < FEWEST_IDS
        return None if are_kinds else ID
    values, words = cells.parse(table, position, missing)
    if not words.any():
        is_amid_pixels = len(table.names) > 100 and 2 < position < len(table.names) - 3
        if not is_amid_pixels and _counts_rows(values):
            return COUNTER
        if DATE.fullmatch(name) and np.sum(values >= 10**4) > 9 * np.sum(values < 10**4):
            return DATES  # as Excel or Unix counts them
        is_first = position == 0 and table.label is None and not table.named
        return ID if is_first and _are_serial_numbers(values) else None
    if not _holds_text(table, position, missing):
        return None
    filled = words | ~np.isnan(values)
    different = np.count_nonzero(np.bincount(column.distinct[1][filled]))
    if different >= 8 and 2 * different > np.count_nonzero(filled):
        return UNIQUE
    stem = re.match(r"[A-Za-z_ -]*", column.spelling(int(filled.argmax())))
    are_many = different >= max(FEWEST_GROUPS, len(table) / FEW_ROWS)
    if stem and are_many and column.matches(f"^{stem[0]}[0-9]+$")[filled].all():
        return ID  # P001, P002, …
    return MANY if different > 1000 else None


def is_measurement(table: Table, position: int, y: Array, missing: Collection[str]) -> bool:
    """Tells if numbers that are shaped like a counter or an id are a feature after all.

    The label must follow their order. It also follows the row numbers of a file that is sorted by
    class, so the numbers must not look as if they had been given out one after the other.
    """
    values, words = cells.parse(table, position, missing)
    if words.any() or is_id_name(table.names[position]):
        return False
    ordered = y[np.unique(values, return_index=True)[1]]
    if table.named:  # ages or scores, which start well above the first row's number
        are_given_out = not max(1, len(y) / 10) < np.nanmin(values) < 100
    else:  # amounts, which neither rise from row to row nor give each class its own range
        are_by_class = bool(np.count_nonzero(np.diff(ordered)) <= y.max())
        rises = bool(np.mean(np.diff(values) >= 0) > 0.75)
        are_given_out = are_by_class or rises or _counts_rows(values)
    return not are_given_out and measurements.same_label(ordered[1:], ordered[:-1]).exceeds(0.5)


def holds_dates(table: Table, position: int) -> bool:
    """Tells if the column's name, or the form of its first cell, is that of a date."""
    first = table.columns[position].spelling(0)
    return bool(DATE.fullmatch(table.names[position]) or re.match(r"\d+([-/.])\w+\1\d\d", first))


def _holds_text(table: Table, position: int, missing: Collection[str]) -> bool:
    """Tells a column of texts or codes from numbers with a stray word, which are refused later."""
    return cells.is_text(table, position, missing) or cells.are_codes(table, position, missing)


def _are_whole(values: Array) -> bool:
    return bool(np.isfinite(values).all() and (values == np.rint(values)).all())


def _counts_rows(values: Array) -> bool:
    """Tells if the values are 1, 2, 3, … from any start: shuffled, or in order with some removed.

    One row in twenty may repeat a number, or have none.
    """
    head = values[:100]
    if len(values) < 10 or 2 * len(np.unique(head)) < len(head):
        return False
    if not _are_whole(head[~np.isnan(head)]):
        return False
    known = values[~np.isnan(values)].astype(float)
    if not _are_whole(known) or len(np.unique(known)) < 0.95 * len(values):
        return False
    steps = np.diff(known)
    in_order = (steps >= 0).all() or (steps <= 0).all()
    return bool(np.ptp(known) + 1 <= (2 if in_order else 1.1) * len(values))


def _are_serial_numbers(values: Array) -> bool:
    """Tells if the values are long whole numbers that are seldom round."""
    if not _are_whole(values) or len(different := np.unique(values)) < FEWEST_GROUPS:
        return False
    return bool(np.median(values) >= 10**5 and np.mean(different % 10 == 0) < 0.25)


class Verdict(Enum):
    ID = auto()  # the column's values are individuals: it groups the rows, and is no feature
    TRAIT = auto()  # a measurement that each individual repeats: it groups, and stays a feature
    UNCLEAR = auto()  # the values could as well be individuals as categories


class Values(NamedTuple):
    """A column as numbers, with NaN for a gap. Texts are numbered in no particular order."""

    numbers: Array
    are_text: bool
    are_dates: bool = False


def values_of(table: Table, position: int, missing: Collection[str]) -> Values:
    numbers, words = cells.parse(table, position, missing)
    if not (words.any() and _holds_text(table, position, missing)):
        return Values(numbers, False)
    column = table.columns[position]
    numbers = np.where(words | ~np.isnan(numbers), column.distinct[1], np.nan)
    return Values(numbers, True, holds_dates(table, position))


def find(columns: Mapping[int, Values], y: Array, groups: Sequence[Array]) -> dict[int, Verdict]:
    """Returns the verdict on each of the `columns` whose equal values mark related rows.

    `groups` are those of the ids that are known already. Rows in one group say nothing about
    another column, or else a patient's age would be taken for a second id.
    """
    space = _space(columns)
    likeliest = _likeliest(columns)
    paired = thread_map(_rows_to_pair, [columns[j] for j in likeliest])
    candidates = {j: rows for j, rows in zip(likeliest, paired, strict=True) if len(rows)}
    found: dict[int, Verdict] = {}
    groups = list(groups)

    def judge(j: int) -> tuple[Verdict, tuple[float, ...]] | None:
        return _judge(columns[j], candidates[j], y, space, groups)

    while candidates:
        judged = thread_map(judge, candidates)
        suspects = {j: result for j, result in zip(candidates, judged, strict=True) if result}
        if not suspects:
            break
        best = max(suspects, key=lambda j: suspects[j][1])
        found[best] = suspects[best][0]
        groups.append(columns[best].numbers)
        candidates = {j: candidates[j] for j in suspects if j != best}
        for j, rows in candidates.items():  # a name beside a number is the same id once more
            same = np.unique([columns[k].numbers[rows] for k in (j, best)], axis=1)
            if columns[j].are_text and len(same.T) == len(set(same[0])) == len(set(same[1])):
                found[j] = found[best] if found[best] is Verdict.UNCLEAR else Verdict.ID
    return found


def _space(columns: Mapping[int, Values]) -> Space:
    return Space([c.numbers for c in columns.values()], [c.are_text for c in columns.values()])


def _likeliest(columns: Mapping[int, Values]) -> list[int]:
    """Returns the columns that could be ids. Of very many, texts and whole numbers come first."""
    ranks = {}
    rows = sample(len(next(iter(columns.values())).numbers), SAMPLE // 4)
    for j, column in columns.items():
        values = column.numbers[rows]
        different, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(different) >= FEWEST_SUSPECTS and 2 * counts.max() <= len(rows):
            from_edge = min(j, len(columns) - j)
            are_few = len(different) < FEWEST_IDS
            ranks[j] = (are_few, not column.are_text, not _are_whole(different), from_edge)
    return sorted(ranks, key=ranks.__getitem__)[:MAX_CANDIDATES]


def _rows_to_pair(column: Values) -> Array:
    """Returns the rows with a range of the column's values, sorted by value, with ties shuffled.

    There are none if the column drifts up and down from row to row, as a sensor's readings do.
    """
    values = column.numbers
    places = sample(len(values) - 1, 4 * SAMPLE)
    seen = np.unique(values[places].astype(float))
    seen = seen[np.isfinite(seen)]
    with np.errstate(all="ignore"):
        steps = values[places + 1].astype(float) - values[places]
    steps = steps[np.isfinite(steps) & (steps != 0)]
    if not len(seen):
        return places[:0]
    if not column.are_text and len(steps) and 0.25 < np.mean(steps > 0) < 0.75:
        ranks = np.searchsorted(seen, [values[places], values[places + 1]])
        moves = np.abs(ranks[1] - ranks[0])
        if np.median(moves[moves > 0]) < len(seen) / 10:
            return places[:0]
    count = max(100, len(seen) * 4 * SAMPLE // len(values))
    wanted = seen[max(0, (len(seen) - count) // 2) :][:count]
    rows = np.flatnonzero((values >= wanted[0]) & (values <= wanted[-1]))
    rows = np.random.default_rng(0).permutation(rows[sample(len(rows), 20 * SAMPLE)])
    return rows[np.argsort(values[rows], kind="stable")]


def _judge(
    column: Values, rows: Array, y: Array, space: Space, groups: Sequence[Array]
) -> tuple[Verdict, tuple[float, ...]] | None:
    """Returns the verdict on a column and its rank among suspects, or None for a feature.

    A column is suspect if rows with one value resemble each other or share their label, while rows
    with neighbouring values don't. It is an id if it has many values with few rows each. With more
    rows for each value it could as well be a category, so the signs must be stronger, and we ask.
    """
    different, sizes = np.unique(column.numbers[rows], return_counts=True)
    signs = _signs(column, rows, y, space, groups) if len(different) >= FEWEST_SUSPECTS else None
    if signs is None:
        return None
    label, near_label, alike, near_alike = signs
    typical = different[np.argsort(sizes, kind="stable")[len(sizes) // 2]]
    each = int(np.count_nonzero(column.numbers == typical))  # rows for each value
    are_many, is_whole = len(different) >= FEWEST_GROUPS, _are_whole(different)
    least = 0.25 if each <= FEW_ROWS and are_many and is_whole else 0.5

    def stands_out(own: Excess, near: Excess) -> bool:
        gap = own.size - abs(near.size)
        return own.exceeds(least) and (column.are_text or gap > max(0.4 * own.size, 4 * own.error))

    resemble = stands_out(alike, near_alike)
    in_order = _is_numbered_in_order(column)
    # Neighbouring ids may share a label too: by chance, or because the file is sorted by class.
    is_plain = label.exceeds(0.9) and (resemble or (in_order and each <= FEW_ROWS))
    restates_label = len(different) < 2 * len(np.unique(y[rows]))
    share_label = not restates_label and (is_plain or stands_out(label, near_label))
    if not (resemble or share_label):
        return None
    rank = (is_whole, round(max(label.size, alike.size) + max(alike.size, 0), 1), len(different))
    fits_ids = are_many and (column.are_dates or each <= (MANY_ROWS if resemble else FEW_ROWS))
    has_useful_order = 2.5 / np.sqrt(len(different)) < near_label.size < 0.8
    if not column.are_text and (not is_whole or (has_useful_order and are_many)):
        return (Verdict.TRAIT, rank) if fits_ids else None
    if fits_ids:
        return Verdict.ID, rank
    if len(different) < FEWEST_IDS:
        is_open = share_label and min(label.size, alike.size) >= 0.75
    else:
        is_calendar = not column.are_text and different[-1] <= 31 and not in_order  # hours, days
        is_open = resemble or (not is_calendar and (each <= MANY_ROWS or label.size >= 0.75))
    return (Verdict.UNCLEAR, rank) if is_open else None


def _signs(
    column: Values, rows: Array, y: Array, space: Space, groups: Sequence[Array]
) -> list[Excess] | None:
    """Measures how far rows share their label, and then how far they resemble each other.

    Each is measured for rows with the same value, and for rows with neighbouring values. Returns
    None if too few rows have the same value.
    """
    _, starts, index, sizes = np.unique(
        column.numbers[rows], return_index=True, return_inverse=True, return_counts=True
    )
    is_filler = sizes > max(len(rows) / 4, 3 * np.median(sizes))  # such as 0 for "unknown"
    equal = np.flatnonzero((np.diff(index) == 0) & ~is_filler[index[1:]])
    if 8 * len(equal) < len(rows):
        return None
    equal = equal[sample(len(equal))]
    following = np.minimum(index[equal] + 1, len(sizes) - 1)
    following[following == index[equal]] -= 1
    beside = starts[following] + equal % sizes[following]
    one, same, near = rows[equal], rows[equal + 1], rows[beside]
    is_new = np.ones(len(one), bool)
    for group in groups:
        is_new &= group[one] != group[same]
    # Copies agree in every column, so they say nothing about this one. Nor does a column count
    # that merely follows from this one, as a town's county does.
    differences = space.differences(space.at(one), space.at(same))
    if len(space.columns) > 2:
        is_new &= (differences > 0).any(axis=1)
    if is_new.sum() < max(FEWEST_IDS, 0.6 * len(is_new)):
        return None
    one, partners = one[is_new], (same[is_new], near[is_new])
    is_free = (differences[is_new] > 0).mean(axis=0) > 0.05
    labels = [measurements.same_label(y[one], y[other]) for other in partners]
    return labels + _resemblance(space, is_free, y, column.numbers, one, partners)


def _is_numbered_in_order(column: Values) -> bool:
    """Tells if the column starts at 0 or 1, and then only ever stays or rises by one."""
    if column.numbers[0] not in (0, 1):
        return False
    steps = np.diff(column.numbers.astype(float))
    return bool(((steps == 0) | (steps == 1)).all())


def _resemblance(
    space: Space, columns: Array, y: Array, values: Array, rows: Array, partners: Sequence[Array]
) -> list[Excess]:
    """Measures how often a row is nearer to its partner than to strangers of the partner's class.

    `columns` is a mask of the coordinates that count. Strangers have another of the `values`.
    """
    chosen = sample(len(rows), SAMPLE // 5)
    pool = sample(len(y))
    pool = pool[np.argsort(y[pool], kind="stable")]
    points, strangers, found = space.at(rows[chosen])[:, None], space.at(pool), []
    draws = np.random.default_rng(0).random((len(chosen), 2 * measurements.STRANGERS))
    for partner in (each[chosen] for each in partners):
        first, last = (np.searchsorted(y[pool], y[partner], side) for side in ("left", "right"))
        places = (first[:, None] + draws * (last - first)[:, None]).astype(int) % len(pool)
        is_own = values[pool[places]] == values[rows[chosen, None]]
        picked = np.argsort(is_own, axis=1, kind="stable")[:, : measurements.STRANGERS // 2]
        has_strangers = ~np.take_along_axis(is_own, picked, axis=1).any(axis=1)
        places = np.take_along_axis(places, picked, axis=1)
        others = np.concatenate([space.at(partner)[:, None], strangers[places]], axis=1)
        distances = space.differences(points, others)[..., columns].sum(axis=2)
        found.append(measurements.nearer_than_strangers(distances[has_strangers], relatives=1))
    return found


def related_among(
    groupings: Mapping[int, Array], features: Mapping[int, Values], y: Array
) -> list[int]:
    """Returns the columns whose groups hold rows that share their label or resemble each other.

    These columns are no features anyway, so a weaker sign than `find` asks for is enough.
    """
    space = _space(features)
    every, found = np.ones(len(space.columns), bool), []
    for j, groups in groupings.items():
        order = np.argsort(groups, kind="stable")
        pairs = np.flatnonzero(np.diff(groups[order]) == 0)
        pairs = pairs[sample(len(pairs))]
        one, other = order[pairs], order[pairs + 1]
        label = measurements.same_label(y[one], y[other])
        (alike,) = _resemblance(space, every, y, groups, one, [other])
        if any(sign.size > max(0.1, 2.5 * sign.error) for sign in (label, alike)):
            found.append(j)
    return found
