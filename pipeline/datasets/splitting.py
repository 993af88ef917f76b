"""The split stage: rows in; parts out, encoded by what was fitted on the training part."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.config.data import DataConfig
from pipeline.config.file import File
from pipeline.datasets import preprocessing, sampling
from pipeline.datasets.data import Dataset, Part, Rows
from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed


def split(rows: Rows, config: DataConfig) -> Dataset:
    """With folds there is no validation part. Their bad input is raised here too."""
    whole, test, notes = _set_test_aside(rows, config)
    val = None
    if config.folds:
        for held in _fold_marks(rows, whole, config):
            _for_training(replace(whole, x=whole.x[:, :0]).take(~held), config)
        if config.val_fraction:
            notes.append("The folds take the place of dataset.val_fraction.")
    elif config.val_fraction and rows.exhaustive:
        val = whole
    elif config.val_fraction:
        held = sampling.hold_out(whole, config.val_fraction, config.seed, "val_fraction")
        whole, val = whole.take(~held), whole.take(held)
    train = _for_training(whole, config)

    if rows.exhaustive:
        roles = "validation and test" if val else "test"
        notes.append(
            f"The four corners are their own {roles} set. For noisy clouds, raise "
            "dataset.n_samples."
        )
    elif test is None:
        notes.append("The training rows are their own test set.")
    elif untested := np.setdiff1d(whole.y, test.y).tolist():
        counts = np.bincount(rows.part.y)
        names = listed(f"{rows.classes[k]} ({counted(counts[k], 'row')})" for k in untested)
        notes.append(f"Kept for training, and not tested on: the class {names}.")
    if len(train) < len(whole):
        notes.append(f"Trained on {len(train):,} of the {len(whole):,} training rows.")
    if config.label_noise:
        wrong = round(config.label_noise * len(train))
        notes.append(f"Made {counted(wrong, 'training label')} wrong on purpose.")
    data = _encoded(rows, config, train, val, whole if test is None else test, notes)
    validated = rows.exhaustive and val is not None
    if test is None or rows.leaked == len(test):
        return replace(data, tested_on_training=True, validated_on_training=validated)
    return replace(data, leaked=rows.leaked)


def folds(rows: Rows, config: DataConfig) -> Iterator[Dataset]:
    """Of the training part, repeat after repeat. A fold's `test` is its `val`."""
    if not config.folds:
        return
    whole, _, _ = _set_test_aside(rows, config)
    for held in _fold_marks(rows, whole, config):
        val = whole.take(held)
        yield _encoded(rows, config, _for_training(whole.take(~held), config), val, val, [])


def _set_test_aside(rows: Rows, config: DataConfig) -> tuple[Part, Part | None, list[str]]:
    part, notes = rows.part, list(rows.notes)
    if isinstance(config, File) and config.group == "none":
        part = replace(part, groups=None)
    elif rows.group_note:
        notes.append(rows.group_note)
    if rows.test or rows.exhaustive:
        return part, rows.test, notes
    fraction = getattr(config, "test_fraction", 0)
    if rows.cycle:
        end = len(part) - rows.cycle * round(fraction * len(part) / rows.cycle)
        if len(np.unique(part.y[:end])) < 2:
            raise BadInput(
                "The training part lacks a class. Raise dataset.n_samples, or lower "
                "dataset.test_fraction."
            )
        return part.take(slice(end)), part.take(slice(end, None)) or None, notes
    if not fraction:
        return part, None, notes
    held = sampling.hold_out(part, fraction, config.seed, "test_fraction")
    return part.take(~held), part.take(held), notes


def _fold_marks(rows: Rows, whole: Part, config: DataConfig) -> Iterator[Array]:
    if rows.exhaustive:
        raise BadInput("The four corners are too few for dataset.folds. Raise dataset.n_samples.")
    for repeat in range(config.repeats):
        yield from sampling.deal(whole, config.folds, config.seed, repeat)


def _for_training(part: Part, config: DataConfig) -> Part:
    part = sampling.thinned(part, config.train_size, config.seed)
    if not config.label_noise:
        return part
    return replace(part, y=sampling.mislabelled(part.y, config.label_noise, config.seed))


def _encoded(
    rows: Rows, config: DataConfig, train: Part, val: Part | None, test: Part, notes: list[str]
) -> Dataset:
    encoding, settled = rows.encoding, config
    if isinstance(config, File):  # the other sources are ready as they are
        distinct = list(dict.fromkeys(part for part in (train, val, test) if part))
        fitted = preprocessing.fit(rows, distinct, config.scale)
        ready = dict(zip(distinct, fitted.parts, strict=True))
        train, val, test = ready[train], ready[val] if val else None, ready[test]
        encoding, settled = (
            fitted.encoding,
            config.with_choices({**rows.choices, "scale": fitted.scale}),
        )
        notes = [*notes, *fitted.notes]
    return Dataset(
        name=rows.name,
        source=rows.source,
        rows_sha256=rows.sha256,
        settled=settled,
        classes=rows.classes,
        encoding=encoding,
        train=train,
        test=test,
        val=val,
        notes=tuple(notes),
    )
