"""Reads a file to predict on, in the way that the model's training file was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.config.file import Layout, Reading
from pipeline.datasets import matching, sparse_tables
from pipeline.datasets.readers import formats, pictures
from pipeline.datasets.readers.table import Column
from pipeline.model import Array, Model
from pipeline.model.sparse import stored
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed


@dataclass(frozen=True, eq=False)
class NewRows:
    numbers: Array  # the input of `Encoding.encode`
    y: Array | None = None  # each row's class, or a negative number or NaN for any other
    notes: tuple[str, ...] = ()
    kept: tuple[Column, ...] = ()  # the columns that the user wants beside the classes
    is_training_file: bool = False  # the model has learned from some or all of these rows


def load(
    path: Path,
    model: Model,
    reading: Reading,
    layouts: Sequence[Layout] = (),
    keep: Sequence[str] = (),
) -> NewRows:
    """Reads a file's rows. `layouts` say how the run read its files, the training file last."""
    encoding = model.encoding
    if pictures.is_picture(path):
        if encoding.image != [28, 28] or not set(model.classes) <= set("0123456789"):
            raise BadInput(
                f"{path.name} is a picture, and only a model of digits takes those. Give a table."
            )
        if keep:
            raise BadInput(f"{path.name} is a picture, which has no column for --keep.")
        return NewRows(pictures.framed(path).reshape(1, -1) * (encoding.white / 255))
    of_sheet = [layout for layout in layouts if reading.sheet in (None, layout.sheet)]
    table, test = formats.read(path, reading, encoding, of_sheet)
    is_training_file = not test and any(
        table.sha256.startswith(str(layout.sha256)) and table.reading.sheet == layout.sheet
        for layout in layouts[-1:]
    )
    formats.tell_unused_keys(reading, [table])
    notes = [*table.notes]
    if test:
        table, notes = test, [f"{path.name} has a test part: these are its {len(test):,} rows."]
    if table.lines is not None and (np.diff(table.lines) > 1).any():
        notes.append("Empty rows get no prediction, so the output's rows may not line up.")
    table = sparse_tables.for_model(table, encoding, keep)
    places, label = matching.match(table, encoding, model.classes)
    numbers = matching.numbers(table, encoding, places)
    if encoding.image:  # pixels come from 0 to 1, or from 0 to 255
        high = np.nanmax(numbers)
        if 0 < high <= 1 and encoding.white >= 128:
            numbers = numbers * np.float64(encoding.white)
            notes.append(f"The pixels are within 0–1, so were multiplied by {encoding.white:g}.")
        elif 128 <= high <= 255 and encoding.white == 1:
            numbers = numbers / 255
            notes.append("The training pixels were within 0–1, so these were divided by 255.")
    if encoding.has_pixels and numbers.dtype != np.uint8 and (stored(numbers) < 0).any():
        notes.append(f"Some pixels are negative, but training had 0 to {encoding.white:g}.")
    if encoding.fill and (gaps := np.count_nonzero(np.isnan(stored(numbers)))):
        notes.append(f"Filled in {counted(gaps, 'missing value')} from the training part.")
    nominal = {encoding.columns.index(name): name for name in encoding.categories}
    if new := [name for j, name in nominal.items() if (numbers[:, j] < 0).any()]:
        notes.append(f"Values that training never saw count for nothing, in {listed(new)}.")
    if encoding.text_columns:
        numbers = numbers.astype(object)
        for name, cells in matching.texts(table, encoding, places).items():
            numbers[:, encoding.columns.index(name)] = cells.to_numpy(zero_copy_only=False)
    y = None if label is None else matching.class_indices(table, label, model.classes, encoding)
    kept = tuple(table.columns[table.position("--keep", name)] for name in keep)
    return NewRows(numbers, y, tuple(notes), kept, is_training_file)
