"""`perceptron predict`."""

import csv
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline import api
from pipeline.commands import options, terminal
from pipeline.config.data import Reading
from pipeline.datasets.files import unseen
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, for_spreadsheet, printable
from pipeline.validation import validate_section


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(
        overrides, also=tuple(f"dataset.{key}=" for key in Reading.model_fields)
    )
    given = dict.fromkeys(Reading.model_fields) | options.section(overrides, "dataset")
    reading = validate_section(Reading, "dataset", given)
    model = api.load_model(arguments.run, tracking.uri, tracking.experiment)
    names = [for_spreadsheet(printable(name)) for name in model.classes]
    several = len(arguments.files) > 1

    results = []
    for file in arguments.files:  # all are read before any is written
        rows = unseen.load(Path(file).expanduser(), model, reading)
        try:
            results.append((file, rows, *model.classify(model.encoding.encode(rows.numbers))))
        except ValueError as error:
            raise BadInput(f"{file}: {error}") from None

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["class", "score", *["file"] * several])
    for file, rows, predicted, z in results:
        source = [for_spreadsheet(printable(file))] * several
        scores = z.max(axis=1).tolist()
        writer.writerows(
            [names[k], score, *source] for k, score in zip(predicted, scores, strict=True)
        )
        for note in rows.notes:
            terminal.warn(note)
        if rows.y is not None:
            known, right = np.count_nonzero(rows.y >= 0), np.count_nonzero(rows.y == predicted)
            others = len(rows.y) - known
            rest = f" Not counted: {counted(others, 'row')} with no class of this model." * bool(
                others
            )
            score = f"Accuracy {right / known:.4f} ({right:,} of {known:,})." if known else ""
            terminal.warn((score + rest).strip())
    return 0
