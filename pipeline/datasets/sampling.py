"""Chooses the rows of each part. Stored runs replay these draws, so none may ever change."""

from dataclasses import replace

import numpy as np

from pipeline.datasets.data import Part, random_stream
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted


def hold_out(part: Part, fraction: float, seed: int, key: str) -> Array:
    """Returns a mask of a random `fraction` of each class, in whole groups.

    Each class gives at least one row and never all. `key` is the config key of the fraction.
    """
    if part.groups is not None and np.bincount(part.y).max() > 1:
        # A few groups should not change a split that already keeps them whole.
        marked = hold_out(replace(part, groups=None), fraction, seed, key)
        if not np.intersect1d(part.groups[marked], part.groups[~marked]).size:
            return marked
    groups, rarest_first, strata = _shuffled_groups(part, random_stream(seed, key))
    sizes, counts = np.bincount(groups), np.bincount(part.y)
    wanted = np.minimum(np.maximum(np.rint(fraction * counts), 1), counts - 1).clip(0)
    held = np.zeros(len(sizes), bool)
    for index in rarest_first:
        share = np.bincount(groups[part.y == index], minlength=len(sizes))
        taken = share[held].sum()
        free = np.flatnonzero(strata == index)
        free = free[np.argsort(sizes[free] > 2 * wanted.sum(), kind="stable")]  # giants last
        totals = taken + np.cumsum([0, *share[free].tolist()])
        miss = np.abs(totals - wanted[index])
        miss[totals == 0] = len(part)
        miss[totals == counts[index]] = np.inf
        held[free[: miss.argmin()]] = True
    marked = _keep_every_class(part.y, groups, held[groups])
    if part.groups is None:
        if not marked.any():
            raise BadInput(
                f"No class has more than one row, too few to split. Set dataset.{key}=0."
            )
        return marked
    # Groups of mixed classes can defeat the choice class by class. Then any groups will do.
    for start in range(min(len(sizes), 20) + 1):
        if len(np.unique(part.y[marked])) > 1 and marked.sum() <= 2 * wanted.sum():
            return marked
        count = np.abs(np.cumsum(np.roll(sizes, -start)) - wanted.sum()).argmin() + 1
        marked = _keep_every_class(part.y, groups, (groups - start) % len(sizes) < count)
    raise _too_few(part, len(sizes), f"dataset.{key}={fraction:g}")


def stratified_folds(part: Part, folds: int, seed: int, repeat: int) -> list[Array]:
    """Returns a mask of each fold's validation rows.

    The groups are sorted by class and by size, and then given to the folds in turn.
    """
    groups, _, strata = _shuffled_groups(part, random_stream(seed, f"folds {repeat}"))
    _, magnitudes = np.frexp(np.bincount(groups))
    fold = np.empty(len(strata), int)
    fold[np.lexsort((-magnitudes, strata))] = np.arange(len(strata)) % folds
    marks = []
    for number in range(folds):
        marks.append(_keep_every_class(part.y, groups, fold[groups] == number))
        if not marks[-1].any():
            raise _too_few(part, len(strata), f"dataset.folds={folds}")
    return marks


def latest(times: Array, fraction: float, key: str) -> Array:
    """Returns a mask of about the latest `fraction` of the rows. Equal times stay together."""
    starts, earlier = _time_boundaries(times, 2, f"dataset.{key}={fraction:g}")
    return np.asarray(times >= starts[np.abs(earlier - (1 - fraction) * len(times)).argmin()])


def time_folds(times: Array, folds: int) -> list[Array]:
    """Returns a mask of each fold's validation rows, which are one stretch of time."""
    starts, earlier = _time_boundaries(times, folds, f"dataset.folds={folds}")
    cuts = [-1]
    for number in range(1, folds):
        nearest = int(np.abs(earlier - number * len(times) / folds).argmin())
        last_possible = len(starts) - (folds - number)  # each later fold needs a time of its own
        cuts.append(min(max(nearest, cuts[-1] + 1), last_possible))
    fold = np.searchsorted(starts[cuts[1:]], times, side="right")
    return [fold == number for number in range(folds)]


def _time_boundaries(times: Array, parts: int, setting: str) -> tuple[Array, Array]:
    """Returns each time after the first, and the number of rows that are earlier than it."""
    different, counts = np.unique(times, return_counts=True)
    if len(different) < parts:
        raise BadInput(
            f"dataset.time leaves {counted(len(different), 'different time')}, too few to split "
            f"with {setting}. Change one of the two."
        )
    return different[1:], np.cumsum(counts)[:-1]


def subsample(part: Part, size: float | None, seed: int) -> Part:
    """Returns a number or a share of the rows, stratified. Smaller sets lie within larger ones."""
    if size is None:
        return part
    count = int(size) if size > 1 else round(size * len(part))
    classes = np.unique(part.y)
    if not len(classes) <= count <= len(part):
        raise BadInput(
            f"dataset.train_size={size} is {counted(count, 'row')}, but should be from "
            f"{len(classes)}, one of each class, to the {len(part):,} that there are to train on."
        )
    shuffled = random_stream(seed, "train_size").permutation(len(part))
    turn = np.empty(len(part))
    for index in classes:
        members = shuffled[part.y[shuffled] == index]
        turn[members] = np.arange(len(members)) / len(members)
    return part.take(np.sort(np.argsort(turn, kind="stable")[:count]))


def mislabelled(y: Array, share: float, seed: int) -> Array:
    """Returns the labels, with a `share` of them changed to one of the other classes."""
    if not share:
        return y
    stream, classes = random_stream(seed, "label_noise"), np.unique(y)
    order, steps = stream.permutation(len(y)), stream.randint(1, len(classes), len(y), np.int32)
    wrong, noisy = order[: round(share * len(y))], y.copy()
    noisy[wrong] = classes[(np.searchsorted(classes, y[wrong]) + steps[wrong]) % len(classes)]
    if len(np.unique(noisy)) < len(classes):
        raise BadInput(
            f"dataset.label_noise={share:g} leaves a class with no training row. Lower it, or "
            "change dataset.seed."
        )
    return noisy


def _shuffled_groups(part: Part, stream: np.random.RandomState) -> tuple[Array, Array, Array]:
    """Returns each row's group, the classes from the rarest on, and each group's rarest class.

    The groups are numbered in random order.
    """
    groups = np.empty(len(part), int)
    groups[stream.permutation(len(part))] = np.arange(len(part))
    if part.groups is not None:  # a group stands where its first row does, whatever its size
        _, first, member_of = np.unique(part.groups, return_index=True, return_inverse=True)
        groups = np.argsort(np.argsort(groups[first]))[member_of]
    classes, counts = np.unique(part.y, return_counts=True)
    rarest_first = classes[np.argsort(counts, kind="stable")]
    strata = np.empty(groups.max() + 1, int)
    for index in rarest_first[::-1]:
        strata[groups[part.y == index]] = index
    return groups, rarest_first, strata


def _keep_every_class(y: Array, groups: Array, marked: Array) -> Array:
    """Returns the mask without the groups of any class that training would otherwise lack."""
    trained = np.bincount(y[~marked], minlength=y.max() + 1) > 0
    return np.asarray(marked & ~np.isin(groups, groups[~trained[y]]))


def _too_few(part: Part, groups: int, setting: str) -> BadInput:
    if part.groups is None:
        return BadInput(
            f"{counted(len(part), 'training row')} are too few for {setting}. Lower it."
        )
    return BadInput(
        f"Related rows (of one id, copies, or similar neighbours) stay together. That leaves "
        f"{counted(groups, 'group')}, too few groups to split with {setting}. Change that, name "
        "another column with dataset.group, or split row by row with dataset.group=none."
    )
