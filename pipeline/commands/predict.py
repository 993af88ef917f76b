"""`perceptron predict`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from pipeline.commands import options, terminal
from pipeline.config.reading import Reading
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
    results = predicting.predict(model, arguments.files, reading)  # all, before any is written

    names, several = list(map(as_csv_cell, model.classes)), len(results) > 1
    print("class,score,file" if several else "class,score")
    for result in results:
        end = f",{as_csv_cell(result.file)}\n" if several else "\n"
        for start in range(0, len(result.classes), ROWS_PER_WRITE):
            rows = slice(start, start + ROWS_PER_WRITE)
            pairs = zip(result.classes[rows].tolist(), result.scores[rows].tolist(), strict=True)
            sys.stdout.write("".join([f"{names[k]},{score!r}{end}" for k, score in pairs]))
        for note in (*result.rows.notes, *_accuracy(result)):
            terminal.warn(note)
    return 0


def _accuracy(result: Predicted) -> list[str]:
    """If the file has labels."""
    y, said = result.rows.y, []
    if y is None:
        return []
    known, right = np.count_nonzero(y >= 0), np.count_nonzero(y == result.classes)
    if known:
        said.append(f"Accuracy {right / known:.4f} ({right:,} of {known:,}).")
    if known < len(y):
        said.append(f"Not counted: {counted(len(y) - known, 'row')} with no class of this model.")
    return [" ".join(said)]
