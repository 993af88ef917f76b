"""Lines up the columns of a test file, or of a file to predict on, with a model's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.datasets import sparse_tables
from pipeline.datasets.readers import cells
from pipeline.datasets.readers.table import Table, is_id_name, is_label_name
from pipeline.model import Array
from pipeline.model.encoding import NO_NUMBER, Encoding, stacked
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed

BOOLEAN = NO_NUMBER | {"true", "false"}  # a column of only these stands for 1, 0 and gaps
Places = list[int | None]  # where each of a model's columns is. None is a column of zeros


def match(table: Table, encoding: Encoding, classes: Sequence[str]) -> tuple[Places, int | None]:
    """Returns the positions of the model's columns, and that of the label if the table has it."""
    if table.matrix:  # `sparse_tables.numbers` finds the features
        return [], table.find(encoding.label) if table.named else table.label
    if table.sparse:
        return _by_index(table, encoding), table.label
    label = table.label
    if table.named:
        alike = [j for j, name in enumerate(table.names) if is_label_name(name)]
        label = table.find(encoding.label)
        label = alike[0] if label is None and len(alike) == 1 else label
        found = list(map(table.find, encoding.columns))
        if None not in found:
            return found, None if label in found else label
        missing = [name for name, at in zip(encoding.columns, found, strict=True) if at is None]
        if encoding.named and not (encoding.image and len(missing) == len(found)):
            raise BadInput(
                f"{table.file} lacks the {'columns' if missing[1:] else 'column'} "
                f"{listed(missing)}. It has {listed(table.names)}."
            )
    return _by_position(table, encoding, classes, label)


def _by_index(table: Table, encoding: Encoding) -> Places:
    """Matches the features of a LIBSVM file, which counts them from 1, or sometimes from 0."""
    first, width = int(table.names[0].split()[-1]), len(encoding.columns)
    if not encoding.columns[0].startswith("feature "):
        return [table.find(f"feature {first + j}") for j in range(width)]
    trained_from = int(encoding.columns[0] != "feature 0")
    if first < trained_from or (first > trained_from and f"feature {width}" in table.names):
        raise BadInput(
            f"{table.file} counts its features from {first}, and the training file from "
            f"{trained_from}. Save both the same way."
        )
    return list(map(table.find, encoding.columns))


def _by_position(
    table: Table, encoding: Encoding, classes: Sequence[str], label: int | None
) -> tuple[Places, int | None]:
    """Matches a file of only the features, or of the training file's columns, label or not."""
    width, dropped, at = len(encoding.columns), encoding.dropped_positions, encoding.label_position
    present = [j for j in range(len(table.names)) if j != label]
    filled = [j for j in present if not table.columns[j].is_empty]
    no_ids = [j for j in filled if not (table.named and is_id_name(table.names[j]))]

    def are_classes(position: int) -> Array:
        return class_indices(table, position, classes, encoding) >= 0

    for places in (no_ids, filled, present):
        extra = len(places) - width
        if extra == 0:
            return list(places), label
        if at is not None and extra == len(dropped) + 1 and label is None:
            if are_classes(places[at]).any() or places[at] not in filled:
                return [j for n, j in enumerate(places) if n != at and n not in dropped], places[at]
        elif at is not None and extra == len(dropped):
            # A lone spare column could as well be the label as the one that was left out.
            is_lone = extra == 1 and label is None
            if not (is_lone and are_classes(places[at - (dropped[0] < at)]).mean() > 0.5):
                return [j for n, j in enumerate(places) if n + (n >= at) not in dropped], label
    raise BadInput(
        f"{table.file} has {counted(len(table.names), 'column')}, and no header that tells which "
        f"are the model's {counted(width, 'feature')} ({listed(encoding.columns, 4)}). Add a "
        "header, or give only those columns, in that order."
    )


def class_indices(table: Table, position: int, classes: Sequence[str], encoding: Encoding) -> Array:
    """Returns the index of each row's class: -1 for another value, and NaN for a gap."""
    spelled, index = cells.spellings(table, position)
    return np.asarray(encoding.indices(spelled, classes, is_label=True)[index])


def numbers(table: Table, encoding: Encoding, places: Places, way_out: str = "") -> Array:
    """Returns the input of `Encoding.encode`, but with zeros in place of free text."""
    if table.matrix:
        return sparse_tables.numbers(table, encoding)
    columns, missing = [], frozenset(encoding.missing)
    for name, place in zip(encoding.columns, places, strict=True):
        if place is None or name in encoding.text_columns:
            columns.append(np.zeros(len(table), np.uint8))
        elif name in encoding.categories:
            spelled, index = cells.spellings(table, place)
            columns.append(encoding.indices(spelled, encoding.categories[name], False)[index])
        elif (column := table.columns[place]).plain is None and column.among(BOOLEAN).all():
            true, false = (column.among(frozenset({word})) for word in ("true", "false"))
            columns.append(np.where(true | false, true, np.nan))
        else:
            columns.append(cells.numbers(table, place, missing, way_out))
    return stacked(columns)


def texts(table: Table, encoding: Encoding, places: Places) -> dict[str, Any]:
    """Returns the cells of each column of free text, as Arrow text."""
    found = {}
    for name in encoding.text_columns:
        if (place := places[encoding.columns.index(name)]) is None:
            raise BadInput(f"{table.file} lacks the column of text, {listed([name])}.")
        column = table.columns[place]
        found[name] = (
            column.distinct[0].take(column.distinct[1]) if column.is_typed else column.cells
        )
    return found
