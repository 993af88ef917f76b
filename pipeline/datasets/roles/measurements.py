"""Measures whether rows depend on one another. Each measurement has its own chance level.

All of them work on a sample of fixed size with a fixed seed, so they are cheap, and a file always
gives the same answer. A run records the answer, so these rules may change between releases.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.datasets.roles import grouping, sparse_guards
from pipeline.model import Array

SAMPLE = 1000  # rows, or pairs of rows, that one measurement looks at
MAX_COLUMNS = 48  # columns that are enough to tell how alike two rows are
STRANGERS = 16  # unrelated rows that a supposed relative is compared with
CLEAR = 4  # standard errors from chance, which chance seldom reaches in any column of any file
FEWEST_GROUPS = 20  # fewer different values or rows are kinds of thing, and not individuals


class Excess(NamedTuple):
    """How far something is above chance, where 0 is chance and 1 is always."""

    size: float
    error: float  # the standard error of `size`, if chance alone is at work

    def exceeds(self, least: float) -> bool:
        return self.size >= max(least, CLEAR * self.error)


NOTHING = Excess(0.0, math.inf)


def sample(count: int, size: int = SAMPLE) -> Array:
    """Returns up to `size` different random numbers below `count`, in order."""
    return np.arange(count) if count <= size else _drawn(count, size).copy()


@lru_cache
def _drawn(count: int, size: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


class Space:
    """Tells how far apart rows are, in standardised features."""

    def __init__(self, columns: Sequence[Array], are_categories: Sequence[bool]) -> None:
        rows, varying = sample(len(columns[0]) if columns else 0), []
        for j in sample(len(columns), 4 * MAX_COLUMNS):
            values = np.nan_to_num(columns[j][rows].astype(float)).clip(-1e100, 1e100)
            if spread := values.std():
                varying.append((j, spread))
        varying = [varying[k] for k in sample(len(varying), MAX_COLUMNS)]
        self.columns = [columns[j] for j, _ in varying]
        self.are_categories = np.array([are_categories[j] for j, _ in varying], bool)
        self.spreads = np.array([spread for _, spread in varying])

    def at(self, rows: Array) -> Array:
        """Returns the coordinates of the rows, along a new last axis. A gap is NaN."""
        points = np.empty((*rows.shape, len(self.columns)))
        for j, column in enumerate(self.columns):
            points[..., j] = column[rows]
        return np.asarray(points.clip(-1e100, 1e100) / self.spreads)

    def differences(self, one: Array, other: Array) -> Array:
        """Returns the squared difference in each coordinate. No outlier or gap counts for much."""
        squares = np.minimum((one - other) ** 2, 9)
        squares[..., self.are_categories] = 2 * (squares[..., self.are_categories] > 0)
        return np.asarray(np.nan_to_num(squares, nan=1))


def nearer_than_strangers(distances: Array, relatives: int) -> Excess:
    """Measures how often the nearest of several rows is one of the first `relatives` among them."""
    if not len(distances):
        return NOTHING
    is_nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-9
    share = (is_nearest[:, :relatives].sum(axis=1) / is_nearest.sum(axis=1)).mean()
    chance = relatives / distances.shape[1]
    return Excess(
        (share - chance) / (1 - chance), math.sqrt(chance / (1 - chance) / len(distances))
    )


def same_label(one: Array, other: Array) -> Excess:
    """Measures how often the two labels of a pair agree, as Cohen's kappa."""
    if not len(one):
        return NOTHING
    shares = np.bincount(np.concatenate([one, other])) / (2 * len(one))
    chance = (shares**2).sum()
    if chance == 1:
        return NOTHING
    variance = max(chance + chance**2 - 2 * (shares**3).sum(), 0) / len(one)
    error = max(math.sqrt(variance), 1 / len(one)) / (1 - chance)
    return Excess(((one == other).mean() - chance) / (1 - chance), error)


def repeats_are_copies(x: Array, copies: Array) -> bool:
    """Tells copied rows from rows that are equal by chance. `copies` is `grouping.by_copy(x)`.

    Where chance makes rows equal, it as often makes rows that differ by one step in one column.
    Copies have no such near misses. This holds however strongly the columns are correlated.
    """
    count = len(copies)
    different = np.count_nonzero(copies == np.arange(count))
    if count - different <= min(10, count / 20):  # too few to measure, and harmless to group
        return True
    if different < FEWEST_GROUPS and 2 * different <= count:
        return False
    x = x[sample(count, min(20 * SAMPLE, 2**20 // x.shape[1] + 100))]
    x = sparse_guards.filled_columns(x).astype(float)
    x = _without_one_hot(np.nan_to_num(x, nan=-1e300))
    x = x[:, (x != x[0]).any(axis=0)]
    if x.shape[1] == 1:  # with no other column to hold fixed, ask if the values fill their grid
        steps = np.diff(np.unique(x))
        return bool(np.median(steps) > 2.5 * steps.min())
    x = _without_derived(x)
    most_varied = np.argsort(-(x != np.median(x, axis=0)).mean(axis=0), kind="stable")
    return all(_lacks_near_misses(x, j) for j in most_varied[:12])


def has_near_copies(x: Array, copies: Array) -> bool:
    """Tells if rows have a few others almost on top of them, and then none for a long way.

    Among independent rows, a wider circle around a row holds more rows than a narrow one.
    """
    if x.shape[1] > 2 * MAX_COLUMNS:
        return False
    different = np.flatnonzero(copies == np.arange(len(x)))
    points = grouping.on_grid(x[different[sample(len(different), 2**17 // x.shape[1])]])
    anchors = points[sample(len(points), SAMPLE // 4)]
    near, wider = _count_within(anchors, points, [grouping.NEAR, 3 * grouping.NEAR])
    is_copied = (near > 1) & (near <= grouping.MAX_NEAR_COPIES) & (near == wider)
    return bool(is_copied.sum() >= max(FEWEST_GROUPS, 4 * np.count_nonzero(wider > near)))


def _count_within(anchors: Array, points: Array, radii: list[int]) -> Array:
    """Counts, for each radius and anchor, the points that differ by no more in any column."""
    columns = points[np.argsort(points[:, 0])].T.copy()
    # In this order, the points that are near enough in the first column are a short stretch.
    starts = np.searchsorted(columns[0], anchors[:, 0] - max(radii), "left")
    ends = np.searchsorted(columns[0], anchors[:, 0] + max(radii), "right")
    counts = []
    for anchor, start, end in zip(anchors, starts, ends, strict=True):
        distances = np.abs(columns[:, start:end] - anchor[:, None]).max(axis=0)
        counts.append([np.count_nonzero(distances <= radius) for radius in radii])
    return np.array(counts).T


def _without_one_hot(x: Array) -> Array:
    """Returns `x` with each run of one-hot columns as one column, in which a step is possible."""
    columns: list[Array] = []
    width = 0  # of the current run of one-hot columns
    for column, is_binary in zip(x.T, ((x == 0) | (x == 1)).all(axis=0), strict=True):
        if is_binary and width and not columns[-1][column == 1].any():
            width += 1
            columns[-1] = columns[-1] + width * column
        else:
            width = int(is_binary)
            columns.append(column)
    return np.column_stack(columns)


def _without_derived(x: Array) -> Array:
    """Returns a narrow `x` without the columns that follow from the others, as a total does.

    Such a column changes whenever another does, so it would hide every near miss.
    """
    if x.shape[1] > 12:
        return x
    kept = list(range(x.shape[1]))
    different = len(np.unique(grouping.row_hashes(x)))
    for j in sorted(kept, key=lambda j: -len(np.unique(x[:, j]))):
        others = [k for k in kept if k != j]
        if len(others) > 1 and len(np.unique(grouping.row_hashes(x[:, others]))) == different:
            kept = others
    return x[:, kept]


def _lacks_near_misses(x: Array, j: int) -> bool:
    """Tells if rows that differ by at most a step in column `j` are equal far beyond chance."""
    _, others = np.unique(grouping.row_hashes(np.delete(x, j, axis=1)), return_inverse=True)
    _, rank, frequency = np.unique(x[:, j], return_inverse=True, return_counts=True)
    cell = others * (len(frequency) + 1) + rank
    cells, index, counts = np.unique(cell, return_inverse=True, return_counts=True)
    touches = np.diff(cells) == 1
    beside = np.append(counts[1:] * touches, 0) + np.append(0, counts[:-1] * touches)
    equal, near = counts[index] - 1, (counts + beside)[index] - 1
    padded = np.pad(frequency, 1)
    chance = ((frequency - 1) / (padded[:-2] + frequency + padded[2:] - 1))[rank][near > 0]
    if not len(chance):
        return True
    excess = ((equal[near > 0] / near[near > 0]).mean() - chance.mean()) / (1 - chance.mean())
    # In a column of two values one step is a long way, so correlation alone gives some excess.
    return bool(excess > (0.7 if len(frequency) == 2 else 0.35))


def neighbours_are_alike(space: Space, y: Array, rows: Array) -> Excess:
    """Measures how often a row is nearer to one of its two neighbours than to any distant row.

    Sorting a file makes neighbours alike too, though its rows are independent. So rows are compared
    only within their class, and without the sorted columns and the slow trend that those cause.
    """
    if _is_full_grid(space, rows):
        return NOTHING
    classes = y[rows].astype(np.min_scalar_type(y.max()))  # small types are sorted much faster
    rows = rows[np.argsort(classes, kind="stable")]
    is_sorted, block = _sort_keys(space, y, rows)
    sizes = np.bincount(block)
    anchors = np.flatnonzero(sizes[block] > STRANGERS + 2)
    anchors = anchors[sample(len(anchors), SAMPLE // 2)]
    if is_sorted.all() or not len(anchors):
        return NOTHING
    start, size = (np.cumsum(sizes) - sizes)[block[anchors], None], sizes[block[anchors], None]
    nearest = np.maximum(2, size // 12)
    far = nearest + np.arange(STRANGERS // 2) * np.maximum(1, size // 48)
    offsets = np.hstack([np.ones_like(size), far])
    offsets = np.stack([offsets, -offsets], axis=2).reshape(len(anchors), -1)
    places = (anchors[:, None] - start + np.hstack([np.zeros_like(size), offsets])) % size
    points = space.at(rows[start + places])
    is_equal = points[:, :1] == points[:, 1:]  # and stays so, whatever the trend
    is_number = ~is_sorted & ~space.are_categories
    for number in np.unique(block[anchors]):
        own = block[anchors] == number
        found = points[own].reshape(-1, points.shape[2])
        trend = np.vander((places[own] / size[own]).ravel(), 3)
        trend = np.hstack([trend, np.nan_to_num(found[:, is_sorted])])
        found[:, is_number] -= trend @ np.linalg.lstsq(trend, _filled(found[:, is_number]))[0]
        points[own] = found.reshape(-1, *points.shape[1:])
    differences = space.differences(points[:, :1], points[:, 1:]) * ~is_equal
    return nearer_than_strangers(differences[..., ~is_sorted].sum(axis=2), relatives=2)


def _is_full_grid(space: Space, rows: Array) -> bool:
    """Tells if the rows list every combination of the columns' values once, as a design does."""
    points = space.at(rows[sample(len(rows))])
    if math.prod(len(np.unique(column)) for column in points.T) != len(rows):
        return False
    return len(space.columns) > 1 and len(np.unique(grouping.row_hashes(points))) == len(points)


def _filled(points: Array) -> Array:
    """Returns the points with the column's mean in each gap."""
    gaps = np.isnan(points)
    return np.where(gaps, np.nansum(points, axis=0) / np.maximum((~gaps).sum(axis=0), 1), points)


def _sort_keys(space: Space, y: Array, rows: Array) -> tuple[Array, Array]:
    """Returns which columns the rows are sorted by, and a number for each row's block.

    A block is a class, cut further by the sorted columns that have few values.
    """
    is_sorted = np.zeros(len(space.columns), bool)
    places = sample(len(rows) - 1, 4 * SAMPLE)
    steps = np.nan_to_num(space.at(rows[places + 1]) - space.at(rows[places]))
    is_cut = np.diff(y[rows]) != 0
    is_tie = ~is_cut[places]
    while is_tie.sum() >= FEWEST_GROUPS:
        ups, downs = (steps[is_tie] > 0).sum(axis=0), (steps[is_tie] < 0).sum(axis=0)
        if not (found := ~is_sorted & (np.minimum(ups, downs) == 0)).any():
            break
        is_sorted |= found
        for j in np.flatnonzero(found):
            finer = is_cut | (np.diff(np.nan_to_num(space.columns[j][rows])) != 0)
            if 2 * STRANGERS * finer.sum() < len(rows):
                is_cut = finer
        is_tie &= (steps[:, found] == 0).all(axis=1)
    return is_sorted, np.append(0, np.cumsum(is_cut))


def reach(space: Space, rows: Array) -> int:
    """Returns how many rows apart two of the `rows` must be to be about as unlike as any two."""

    def distance(lag: int) -> float:
        places = sample(len(rows) - lag, SAMPLE // 2)
        return float(space.differences(space.at(rows[places]), space.at(rows[places + lag])).mean())

    lags = np.unique(np.geomspace(1, max(2, len(rows) // 4), 24).astype(int))
    distances = np.array([distance(lag) for lag in lags])
    enough = distances[0] + 0.85 * (np.median(distances[-4:]) - distances[0])
    return int(lags[np.argmax(distances >= enough)])


def nearer_than_new_rows(space: Space, groups: Array, test_groups: Array) -> Excess:
    """Measures how many test rows lie nearer to a training row than new rows would.

    `space` holds the training rows, which have the `groups`, and then the test rows. A training row
    stands for a new row by being compared only with the other groups.
    """
    size = int(np.clip(4 * 10**7 // len(groups), 40, 200))
    trained, tested = sample(len(groups), size), len(groups) + sample(len(test_groups), size)
    centre = _filled(space.at(trained)).mean(axis=0)

    def at(rows: Array) -> Array:  # whole numbers, whose sums are the same on every machine
        return np.asarray(np.rint(256 * np.nan_to_num(space.at(rows) - centre).clip(-100, 100)))

    points = at(np.concatenate([trained, tested]))
    nearest = np.full(len(points), np.inf)
    for rows in np.array_split(np.arange(len(groups)), 1 + len(groups) // 4096):
        others = at(rows)
        distances = (others**2).sum(axis=1) - 2 * points @ others.T
        distances[: len(trained)][groups[trained, None] == groups[rows]] = np.inf
        nearest = np.minimum(nearest, distances.min(axis=1))
    new, found = np.split(nearest + (points**2).sum(axis=1), [len(trained)])
    share = np.mean(found < np.sort(new)[len(new) // 10])  # which is a tenth for new rows
    independent = min(size, len(np.unique(test_groups)))
    return Excess((share - 0.1) / 0.9, math.sqrt(1 / len(new) + 1 / independent) / 3)


def columns_that_give_the_label(x: Array, y: Array) -> list[int]:
    """Returns the columns from which the label can be read off, by a lookup or by thresholds."""
    found = np.arange(x.shape[1])
    for size in (SAMPLE // 8, 20 * SAMPLE):  # the small sample rules out most columns
        rows = np.random.default_rng(0).permutation(sample(len(y), size))
        values = np.nan_to_num(x[np.ix_(rows, found)].astype(float), nan=-1e300).T
        order = np.argsort(values, axis=1, kind="stable")
        is_step = np.diff(np.take_along_axis(values, order, axis=1), axis=1) != 0
        changes = np.count_nonzero(np.diff(y[rows][order], axis=1), axis=1)
        by_chance = np.count_nonzero(np.diff(y[rows]))
        needed = np.where(is_step.sum(axis=1) < FEWEST_GROUPS, is_step.sum(axis=1), y.max())
        found = found[(changes <= needed + 0.02 * by_chance) & (4 * changes < by_chance)][:20]
    # The more columns there are, the more rows it takes to rule out chance in all of them.
    return found.tolist() if by_chance >= 10 + math.log2(x.shape[1]) else []
