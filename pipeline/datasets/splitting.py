"""The split stage: it cuts rows into parts, and encodes them by what the training part shows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.datasets import preprocessing, sampling
from pipeline.datasets.data import Dataset, Part, Rows, Timeline
from pipeline.model import Array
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
    elif rows.cycle:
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
    if rows.cycle:
        end = len(part) - rows.cycle * round(fraction * len(part) / rows.cycle)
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
        held = sampling.latest(rows.timeline.times[part.rows], fraction, key)
        return _split_by_time(rows, rows.timeline, part, held, key)
    held = sampling.hold_out(part, fraction, seed, key)
    return part.take(~held), part.take(held)


def _fold_parts(rows: Rows, whole: Part, config: DataConfig) -> Iterator[tuple[Part, Part]]:
    """Yields each fold's training rows and validation rows."""
    if rows.exhaustive:
        raise BadInput("The four corners are too few for dataset.folds. Raise dataset.n_samples.")
    if rows.timeline:
        if config.repeats > 1:
            raise BadInput("Folds by dataset.time are always the same. Leave out dataset.repeats.")
        for held in sampling.time_folds(rows.timeline.times[whole.rows], config.folds):
            yield _split_by_time(rows, rows.timeline, whole, held, "folds")
        return
    for repeat in range(config.repeats):
        for held in sampling.stratified_folds(whole, config.folds, config.seed, repeat):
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
    part = sampling.subsample(part, config.train_size, config.seed)
    if not config.label_noise:
        return part
    return replace(part, y=sampling.mislabelled(part.y, config.label_noise, config.seed))


def _encoded(
    rows: Rows, config: DataConfig, train: Part, val: Part | None, test: Part, notes: list[str]
) -> Dataset:
    """Returns the parts as a dataset, after any preprocessing, which is fitted on `train`."""
    encoding, choices = rows.encoding, dict(rows.choices)
    if rows.needs_preprocessing:
        distinct = list(dict.fromkeys(part for part in (train, val, test) if part))
        fitted = preprocessing.fit(rows, distinct, getattr(config, "scale", "auto"))
        ready = dict(zip(distinct, fitted.parts, strict=True))
        train, val, test = ready[train], ready[val] if val else None, ready[test]
        encoding, choices["scale"] = fitted.encoding, fitted.scale
        notes = [*notes, *fitted.notes]
    return Dataset(
        name=rows.name,
        source=rows.source,
        rows_sha256=rows.sha256,
        settled=config.with_choices(choices),
        classes=rows.classes,
        encoding=encoding,
        train=train,
        test=test,
        val=val,
        notes=tuple(notes),
    )
