"""From a file to a dataset: choose the columns and the classes, and split the rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.config.data import File
from pipeline.datasets.data import Part, Rows, check_size, digest
from pipeline.datasets.files import cells, formats, labels, matching
from pipeline.datasets.files.table import Table, is_id_name
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened


def rows(config: File) -> Rows:
    table, own_test = formats.read(Path(config.path), config)
    if not table.named and table.label is None:  # gaps at the sides don't count as columns
        table = table.without(j for j, column in enumerate(table.columns) if cells.is_empty(column))
    if len(table.names) < 2:
        raise BadInput(
            f"{table.file} has one column, but needs features and a label. Check dataset.delimiter."
        )
    notes = list(table.notes)
    label, dropped = _choose_columns(table, config, notes)
    classes = labels.classes(table, label, config)
    notes += classes.notes
    encoding, numbers = _read_features(table, config, label, dropped)
    y = labels.indices(table, label, classes.names, encoding.merge_case)
    if unlabelled := np.count_nonzero(np.isnan(y)):
        notes.append(f"Left out {counted(unlabelled, 'row')} with no label.")
    train = Part(
        matching.stacked(numbers, y >= 0), y[y >= 0].astype(np.int32), np.flatnonzero(y >= 0)
    )
    del numbers

    if config.test_path:
        first, second = formats.read(Path(config.test_path), config, encoding)
        own_test = second or first
    test = None
    if own_test:
        test = _test_part(own_test, encoding, classes.names, config, notes)
        test = replace(test, rows=test.rows + len(table))
    encoding = replace(encoding, image=table.image)
    sha256 = digest([config.path, config.test_path, classes.names], train.y, train.rows)
    choices = {"label": table.names[label]}
    return Rows(
        table.file,
        config.path,
        sha256,
        classes.names,
        encoding,
        train,
        test,
        choices=choices,
        notes=tuple(notes),
    )


def _choose_columns(table: Table, config: File, notes: list[str]) -> tuple[int, list[int]]:
    """The label's position, and those of the columns to leave out."""
    asked = {table.position("drop", name) for name in config.drop}
    wanted = {table.position("categorical", name) for name in config.categorical}
    ids = {j for j, name in enumerate(table.names) if table.named and is_id_name(name)} - wanted
    empty = {j for j, column in enumerate(table.columns) if cells.is_empty(column)}
    label = labels.find(table, config, asked | ids)
    if label in asked:
        raise BadInput(f"{table.title(label)} is the label, so take it out of dataset.drop.")
    reasons = {
        j: why
        for why, group in (("empty", empty), ("an id", ids), ("dataset.drop", asked))
        for j in group
    }
    reasons.pop(label, None)
    if len(reasons) == len(table.names) - 1:
        raise BadInput(
            f"No feature of {table.file} is left. Check dataset.drop and dataset.delimiter."
        )
    if reasons:
        notes.append(
            f"Left out: {listed(f'{table.title(j)} ({reasons[j]})' for j in sorted(reasons))}."
        )
    first = cells.parse(table.columns[0], table.decimal)[0].astype(float)
    if 0 not in (label, *reasons) and len(first) > 9 and (np.diff(first) == 1).all():
        notes.append("Column 1 counts the rows. If it is no feature, add dataset.drop=1.")
    return label, sorted(reasons)


def _read_features(
    table: Table, config: File, label: int, dropped: list[int]
) -> tuple[Encoding, list[Array]]:
    """A text column comes as each row's index among all of its categories."""
    forced = {table.position("categorical", name) for name in config.categorical}
    places = sorted(set(range(len(table.names))) - {label, *dropped})
    merge_case, numbers = config.merge_case is not False, []
    categories: dict[str, list[str]] = {}
    for j in places:
        if (values := None if j in forced else cells.numbers_or_none(table, j)) is None:
            features = len(places) + sum(map(len, categories.values()))
            features += len(cells.spellings(table.columns[j])[0]) - len(categories) - 1
            way_out = f"Leave it out with dataset.drop={table.title(j) if table.named else j + 1}."
            check_size(f"One-hot encoding {table.title(j)}", len(table), features, way_out)
            spelled, keys, _ = labels.keys_of(table, j, merge_case)
            names = dict(zip(reversed(keys), reversed(spelled), strict=True))  # as first spelled
            categories[table.names[j]] = [names[key] for key in sorted(names) if key]
            values = labels.indices(table, j, categories[table.names[j]], merge_case)
        numbers.append(values)
    encoding = Encoding(
        columns=[table.names[j] for j in places],
        named=table.named,
        label=table.names[label],
        label_position=label,
        dropped_positions=dropped,
        categories=categories,
        merge_case=merge_case,
        decimal=table.decimal,
    )
    return encoding, numbers


def _test_part(
    table: Table, encoding: Encoding, classes: tuple[str, ...], config: File, notes: list[str]
) -> Part:
    places, label = matching.match(table, encoding, classes)
    if label is None:
        raise BadInput(
            f"The test part in {table.file} has no label ({shortened(encoding.label)}). Add it."
        )
    y = labels.indices(table, label, classes, encoding.merge_case)
    if (strange := y < 0).any() and not config.pair:
        row = int(strange.argmax())
        raise BadInput(
            f"{table.cell(row, label)} has the class {shortened(str(table.columns[label][row]))}, "
            "which the training rows lack. Correct it, or pick two classes with dataset.pair."
        )
    if not (y >= 0).any():
        raise BadInput(f"The test part in {table.file} has no row of {listed(classes)}. Check it.")
    if unlabelled := np.count_nonzero(np.isnan(y)):
        notes.append(f"Left out {counted(unlabelled, 'test row')} with no label.")
    return Part(
        matching.numbers(table, encoding, places)[y >= 0],
        y[y >= 0].astype(np.int32),
        np.flatnonzero(y >= 0),
    )
