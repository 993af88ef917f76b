"""The split stage: rows go in, and the training, validation and test parts come out.

Stored runs replay the random draws in this file, so none of them may ever change.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.datasets import preprocessing, sparse_preprocessing
from pipeline.datasets.data import Dataset, Part, Rows, Timeline, random_stream
from pipeline.model import Array
from pipeline.model.sparse import is_sparse
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed


def split(rows: Rows, config: DataConfig) -> Dataset:
    """Returns the training, validation and test parts.

    With folds there is no validation part, but folds that can't be made are refused here already.
    """
    whole, test = _training_and_test(rows, config)
    notes, val, test_note = list(rows.notes), None, rows.test_note
    if test is None:
        test_note = "No rows were held out."
    elif not rows.test and (shared := len(rows.part) - len(whole) - len(test)):
        test_note = (
            f"Set aside {shared:,} of the {shared + len(test):,} latest rows, which share a copy "
            "or a group with training."
        )
    if config.folds:
        labels_only = replace(whole, x=whole.x[:, :0])
        for rest, _ in _fold_parts(rows, labels_only, config):
            _for_training(rest, config)
        if config.val_fraction:
            notes.append("The folds take the place of dataset.val_fraction.")
    elif config.val_fraction and rows.exhaustive:
        val = whole
    elif config.val_fraction:
        whole, val = _hold_out(rows, whole, config.val_fraction, config.seed, "val_fraction")
    train = _for_training(whole, config)

    if rows.exhaustive:
        roles = "validation and test" if val else "test"
        notes.append(
            f"The four corners are their own {roles} set. For noisy clouds, raise "
            "dataset.n_samples."
        )
    elif test and (untested := np.setdiff1d(whole.y, test.y).tolist()):
        counts = np.bincount(rows.part.y)
        names = listed(f"{rows.classes[k]} ({counted(counts[k], 'row')})" for k in untested)
        notes.append(f"Kept for training, and not tested on: the class {names}.")
    if len(train) < len(whole):
        notes.append(f"Trained on {len(train):,} of the {len(whole):,} training rows.")
    if config.label_noise:
        wrong = round(config.label_noise * len(train))
        notes.append(f"Made {counted(wrong, 'training label')} wrong on purpose.")
    has_no_test = test is None or rows.leaked == len(test)
    return replace(
        _encoded(rows, config, train, val, test or whole, notes),
        tested_on_training=has_no_test,
        validated_on_training=rows.exhaustive and val is not None,
        leaked=0 if has_no_test else rows.leaked,
        split_note=_split_note(rows, is_tested=test is not None),
        test_note=test_note,
    )


def folds(rows: Rows, config: DataConfig) -> Iterator[Dataset]:
    """Yields the folds of the training part, repeat after repeat. A fold's `test` is its `val`."""
    if config.folds:
        whole, _ = _training_and_test(rows, config)
        for rest, val in _fold_parts(rows, whole, config):
            yield _encoded(rows, config, _for_training(rest, config), val, val, [])


def _split_note(rows: Rows, is_tested: bool) -> str:
    """Returns one sentence on how the rows were split and why. No seed changes it."""
    if rows.exhaustive:
        return "The rows were not split, because no other rows can exist."
    if rows.test:
        how = "The data came with its own test part"
    elif not is_tested:
        how = "No test part was held out"
    elif rows.timeline:
        how = f"The test part is the latest rows by {rows.timeline.column}"
    elif rows.tail_multiple:
        how = "The test part is the last rows, as each row was generated independently"
    else:
        how = "The test part is a random share of each class"
    if rows.timeline and (rows.test or not is_tested):
        how += f", and validation goes by {rows.timeline.column}"
    return f"{how}; {rows.group_note}." if rows.group_note else f"{how}."


def _training_and_test(rows: Rows, config: DataConfig) -> tuple[Part, Part | None]:
    """Returns the rows for training and validation, and the test rows if there are any."""
    part, fraction = rows.part, getattr(config, "test_fraction", 0)
    if rows.test or rows.exhaustive:
        return part, rows.test
    if rows.tail_multiple:
        end = len(part) - rows.tail_multiple * round(fraction * len(part) / rows.tail_multiple)
        if len(np.unique(part.y[:end])) < 2:
            raise BadInput(
                "The training part lacks a class. Raise dataset.n_samples, or lower "
                "dataset.test_fraction."
            )
        return part.take(slice(end)), part.take(slice(end, None)) or None
    if not fraction:
        return part, None
    return _hold_out(rows, part, fraction, config.seed, "test_fraction")


def _hold_out(rows: Rows, part: Part, fraction: float, seed: int, key: str) -> tuple[Part, Part]:
    """Returns the rest of `part`, and the `fraction` of it that the config key `key` holds out."""
    if rows.timeline:
        held = latest(rows.timeline.times[part.rows], fraction, key)
        return _split_by_time(rows, rows.timeline, part, held, key)
    held = hold_out(part, fraction, seed, key)
    return part.take(~held), part.take(held)


def _fold_parts(rows: Rows, whole: Part, config: DataConfig) -> Iterator[tuple[Part, Part]]:
    """Yields each fold's training rows and validation rows."""
    if rows.exhaustive:
        raise BadInput("The four corners are too few for dataset.folds. Raise dataset.n_samples.")
    if rows.timeline:
        if config.repeats > 1:
            raise BadInput("Folds by dataset.time are always the same. Leave out dataset.repeats.")
        for held in time_folds(rows.timeline.times[whole.rows], config.folds):
            yield _split_by_time(rows, rows.timeline, whole, held, "folds")
        return
    for repeat in range(config.repeats):
        for held in stratified_folds(whole, config.folds, config.seed, repeat):
            yield whole.take(~held), whole.take(held)


def _split_by_time(
    rows: Rows, timeline: Timeline, part: Part, held: Array, key: str
) -> tuple[Part, Part]:
    """Returns the rows that are not `held`, and the held rows that have no relative among those."""
    rest = part.take(~held)
    if len(np.unique(rest.y)) < len(np.unique(part.y)):
        names = listed(rows.classes[k] for k in np.setdiff1d(part.y, rest.y))
        raise BadInput(
            f"Split by {timeline.column}, training would have no row of the class {names}. Change "
            f"dataset.{key}, pick two classes with dataset.pair, or leave out dataset.time."
        )
    if timeline.relatives is not None:
        held = held & ~np.isin(timeline.relatives[part.rows], timeline.relatives[rest.rows])
    if not held.any():
        raise BadInput(
            f"Split by {timeline.column}, every row that dataset.{key} holds out shares a copy or "
            "a group with training. To score later rows of the same individuals, set "
            "dataset.group=none. To score new individuals, leave out dataset.time."
        )
    return rest, part.take(held)


def _for_training(part: Part, config: DataConfig) -> Part:
    """Returns the part after `dataset.train_size` and `dataset.label_noise`."""
    part = subsample(part, config.train_size, config.seed)
    if not config.label_noise:
        return part
    return replace(part, y=mislabelled(part.y, config.label_noise, config.seed))


def _encoded(
    rows: Rows, config: DataConfig, train: Part, val: Part | None, test: Part, notes: list[str]
) -> Dataset:
    """Returns the parts as a dataset, after any preprocessing, which is fitted on `train`."""
    encoding, choices = rows.encoding, dict(rows.choices)
    if rows.needs_preprocessing:
        distinct = list(dict.fromkeys(part for part in (train, val, test) if part))
        fit = sparse_preprocessing.fit if is_sparse(train.x) else preprocessing.fit
        fitted = fit(rows, distinct, getattr(config, "scale", "auto"))
        ready = dict(zip(distinct, fitted.parts, strict=True))
        train, val, test = ready[train], ready[val] if val else None, ready[test]
        encoding, choices["scale"] = fitted.encoding, fitted.scale
        notes = [*notes, *fitted.notes]
    return Dataset(
        name=rows.name,
        source=rows.source,
        rows_sha256=rows.sha256,
        resolved_config=config.with_choices(choices),
        classes=rows.classes,
        encoding=encoding,
        train=train,
        test=test,
        val=val,
        notes=tuple(notes),
    )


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
            f"The rows to split have {counted(len(different), 'different time')}, too few for "
            f"{setting}. Change that, or name another column in dataset.time."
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
            f"{len(classes)} (one for each class) to {len(part):,} (all the training rows)."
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
        "Rows with the same id, copies and similar neighbours stay on one side of a split. That "
        f"leaves {counted(groups, 'group')}, too few groups to split with {setting}. Change that, "
        "name another column with dataset.group, or split row by row with dataset.group=none."
    )
