"""`perceptron predict`, which prints a stored model's class for each row of some files."""

import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from pipeline.commands import options, terminal
from pipeline.config.file import Reading
from pipeline.experiments import predicting
from pipeline.experiments.predicting import Predicted
from pipeline.runtime.text import as_csv_cell, counted, shortened
from pipeline.validation import validate_section

ROWS_PER_WRITE = 2**16


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    also = tuple(f"dataset.{key}=" for key in Reading.model_fields)
    tracking = options.tracking(overrides, also=also)
    given = dict.fromkeys(Reading.model_fields) | options.section(overrides, "dataset")
    reading = validate_section(Reading, "dataset", given)
    model, run = predicting.model_of(arguments.run, tracking)
    if run and arguments.run != run.id:
        terminal.warn(f"Using the model of run {run.id[:8]}, {shortened(run.name, 80)}.")
    if run:
        predicting.check_pictures(run, arguments.files)
    # Every file is read before a line is written, so that an error leaves no partial output.
    layouts = predicting.layouts_of(run) if run else []
    results = predicting.predict(model, arguments.files, reading, layouts, arguments.keep)

    several = len(results) > 1
    own = ["class", "score", *["file"] * several]
    print(*(as_csv_cell("kept_" * (name in own) + name) for name in arguments.keep), *own, sep=",")
    for result in results:
        _write_rows(result, model.classes, with_file=several)
        for note in (*result.rows.notes, *_accuracy(result)):
            terminal.warn(note)
    return 0


def _write_rows(result: Predicted, classes: Sequence[str], with_file: bool) -> None:
    """Writes a CSV line for each row. For speed, each distinct text is quoted only once."""
    starts = np.array(list(map(as_csv_cell, classes)), object)[result.classes]
    for values, index in (column.distinct for column in reversed(result.rows.kept)):
        cells = [(value and as_csv_cell(value)) + "," for value in values.to_pylist()]
        starts = np.array(cells, object)[index] + starts
    end = f",{as_csv_cell(result.file)}\n" if with_file else "\n"
    for first in range(0, len(starts), ROWS_PER_WRITE):
        rows = slice(first, first + ROWS_PER_WRITE)
        pairs = zip(starts[rows].tolist(), result.scores[rows].tolist(), strict=True)
        sys.stdout.write("".join([f"{start},{score!r}{end}" for start, score in pairs]))


def _accuracy(result: Predicted) -> list[str]:
    """Returns a sentence on the accuracy, if the file has labels."""
    y, said = result.rows.y, []
    if y is None:
        return []
    known, right = np.count_nonzero(y >= 0), np.count_nonzero(y == result.classes)
    if known:
        said.append(f"Accuracy {right / known:.4f} ({right:,} of {known:,}).")
        if result.rows.is_training_file:
            said.append("The model was trained on this file, so that is not a test score.")
    if known < len(y):
        said.append(f"Not counted: {counted(len(y) - known, 'row')} with no class of this model.")
    return [" ".join(said)]
