"""A file to predict on, read as the model's training file was."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.config.reading import Reading
from pipeline.datasets import matching
from pipeline.datasets.readers import formats, pictures
from pipeline.model import Array, Model
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed


@dataclass(frozen=True, eq=False)
class NewRows:
    numbers: Array  # the input of `Encoding.encode`
    y: Array | None = None  # each row's class, or a negative number or NaN for any other
    notes: tuple[str, ...] = ()


def load(path: Path, model: Model, reading: Reading) -> NewRows:
    encoding = model.encoding
    if pictures.is_picture(path):
        if encoding.image != [28, 28] or not set(model.classes) <= set("0123456789"):
            raise BadInput(
                f"{path.name} is a picture, and only a model of digits takes those. Give a table."
            )
        return NewRows(pictures.framed(path).reshape(1, -1) * (encoding.white / 255))
    table, test = formats.read(path, reading, encoding)
    notes = [*table.notes]
    if test:
        table, notes = test, [f"{path.name} has a test part: these are its {len(test):,} rows."]
    if table.lines is not None and (np.diff(table.lines) > 1).any():
        notes.append("Empty rows get no prediction, so the output's rows may not line up.")
    places, label = matching.match(table, encoding, model.classes)
    numbers = matching.numbers(table, encoding, places)
    if encoding.image:  # pixels come from 0 to 1, or from 0 to 255
        high = np.nanmax(numbers)
        if 0 < high <= 1 and encoding.white >= 128:
            numbers = numbers * np.float64(encoding.white)
            notes.append(
                f"Its pixels are within 0–1, so they were multiplied by {encoding.white:g}."
            )
        elif 128 <= high <= 255 and encoding.white == 1:
            numbers = numbers / 255
            notes.append("The model knows pixels within 0–1, so these were divided by 255.")
    if encoding.fill and (gaps := np.count_nonzero(np.isnan(numbers))):
        notes.append(f"Filled in {counted(gaps, 'missing value')} from the training part.")
    new = [
        n
        for j, n in enumerate(encoding.columns)
        if n in encoding.categories and (numbers[:, j] < 0).any()
    ]
    if new:
        notes.append(f"Values that training never saw count for nothing, in {listed(new)}.")
    y = None if label is None else matching.class_indices(table, label, model.classes, encoding)
    return NewRows(numbers, y, tuple(notes))
