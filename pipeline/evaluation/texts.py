"""What a run on free text shows: the terms that weigh most, and the worst mistakes."""

import re
from typing import NamedTuple

import numpy as np

from pipeline.evaluation.result import Result
from pipeline.model import Array, Model

TERMS_PER_CLASS = 15
MISTAKES = 20
MAX_CHARACTERS = 500  # of each mistaken text
# A space between two characters of Chinese, Japanese or Thai is ours, and is not shown.
UNSPACED = re.compile("(?<=[\u0e00-\u0eff\u3040-\u9fff]) (?=[\u0e00-\u0eff\u3040-\u9fff])")


class Mistake(NamedTuple):
    true: str
    predicted: str
    text: str


def class_weights(run: Result) -> Array | None:
    """Returns the weights of the encoded features, if the model is linear in those."""
    width = run.data.train.x.shape[1]
    weights = run.model.predictor.class_weights()
    if weights is None or not run.model.keeps_columns or weights.shape[1] != width + 1:
        return None
    return weights[:, :width]


def heaviest_terms(model: Model, weights: Array) -> dict[str, dict[str, float]]:
    """Returns, for each class, the features that speak most for it, with their weights."""
    names, found = model.encoding.features, {}
    rows = [weights[0], -weights[0]] if len(weights) == 1 else weights
    for name, row in zip(model.classes, rows, strict=True):
        least = np.partition(row, -min(TERMS_PER_CLASS, len(row)))[-TERMS_PER_CLASS:].min()
        columns = np.flatnonzero((row >= least) & (row > 0))
        columns = columns[np.argsort(-row[columns], kind="stable")][:TERMS_PER_CLASS]
        found[name] = {UNSPACED.sub("", names[j]): float(row[j]) for j in columns}
    return found


def worst_mistakes(run: Result) -> list[Mistake]:
    """Returns the wrongly predicted test rows whose own class is furthest behind, worst first.

    Copies of a mistake are listed once.
    """
    assert run.rows.texts
    test, predicted, classes = run.data.test, run.evaluation.predicted, run.data.classes
    wrong = np.flatnonzero(predicted != test.y)
    mistakes: list[Mistake] = []
    for i in wrong[np.argsort(-run.evaluation.score_gap[wrong], kind="stable")]:
        text = " ".join(run.rows.texts.of_row(test.rows[i]).split()) or "(no text)"
        text = text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"
        if (mistake := Mistake(classes[test.y[i]], classes[predicted[i]], text)) not in mistakes:
            mistakes.append(mistake)
        if len(mistakes) == MISTAKES:
            break
    return mistakes
