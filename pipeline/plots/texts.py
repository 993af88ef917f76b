"""The plots of a run on free text: its heaviest terms, and its worst mistakes."""

import math
import textwrap

import numpy as np

from pipeline.evaluation import texts
from pipeline.evaluation.result import Result
from pipeline.plots.canvas import Drawing, Label, Mark
from pipeline.plots.samples import titled_canvas
from pipeline.plots.style import GREY, colour, label_text
from pipeline.runtime.memo import Memo

MAX_PANELS = 8  # with more classes than this, each gets a line of text in place of bars
SHOWN_MISTAKES = 7


def has_words(run: Result) -> bool:
    return bool(run.rows.texts) and texts.class_weights(run) is not None


def has_mistakes(run: Result) -> bool:
    return bool(run.rows.texts and (run.evaluation.predicted != run.data.test.y).any())


def words(run: Result, memo: Memo) -> Drawing:
    weights = texts.class_weights(run)
    assert weights is not None
    terms = texts.heaviest_terms(run.model, weights)
    if len(terms) > MAX_PANELS:
        return _words_as_lines(run, terms)
    canvas = titled_canvas("The words that weigh most", run.data)
    rows = 1 if len(terms) <= 3 else 2
    columns, count, size = math.ceil(len(terms) / rows), *((15, 11) if rows == 1 else (8, 9))
    width, height = 0.94 / columns, 0.8 / rows
    largest = max((weight for found in terms.values() for weight in found.values()), default=1)
    marks: list[Mark] = []
    for k, (name, found) in enumerate(terms.items()):
        left, top = 0.03 + k % columns * width, 0.84 - k // columns * height
        ax = canvas.axes((left + 0.5 * width, top - height + 0.06, 0.45 * width, height - 0.12))
        shown = list(found.items())[:count]
        ax.barh(range(len(shown)), [weight for _, weight in shown], color=colour(k))
        ax.set(xlim=(0, largest), ylim=(count - 0.5, -0.7), yticks=[])
        ax.set_title(label_text(name, 80 // columns), size=size + 1, weight="bold", x=0)
        ax.tick_params(labelsize=size - 1)
        if k >= len(terms) - columns:
            ax.set_xlabel("weight", size=size - 1, labelpad=1)
        beside = ax.get_yaxis_transform()
        marks += [
            Label(_fitted(term, 64 // columns), beside, -0.03, place, size, align="right")
            for place, (term, _) in enumerate(shown)
        ]
    return Drawing(canvas, f"Out of {weights.shape[1]:,} features", marks)


def _words_as_lines(run: Result, terms: dict[str, dict[str, float]]) -> Drawing:
    canvas = titled_canvas("The words that weigh most", run.data, dpi=180)
    columns = 1 if len(terms) <= 20 else 2
    rows, size = math.ceil(len(terms) / columns), 10 if columns == 1 else 6.5
    place, marks = canvas.figure.transFigure, list[Mark]()
    for k, (name, found) in enumerate(terms.items()):
        x, y = 0.24 + k // rows * 0.49, 0.82 - k % rows * 0.81 / max(rows, 14)
        line = _fitted(" · ".join(list(found)[:8]), 100 if columns == 1 else 52)
        marks += [
            Label(_fitted(name, 26 if columns == 1 else 42), place, x, y, size, GREY, "right"),
            Label(line, place, x + 0.01, y, size, align="left"),
        ]
    return Drawing(canvas, "Each class with its terms, the heaviest first", marks)


def mistakes(run: Result, memo: Memo) -> Drawing:
    canvas = titled_canvas("The worst mistakes", run.data)
    place, y, marks = canvas.figure.transFigure, 0.81, list[Mark]()
    for true, predicted, text in texts.worst_mistakes(run)[:SHOWN_MISTAKES]:
        heading = f"{label_text(true, 50)}, taken for {label_text(predicted, 50)}"
        marks.append(Label(heading, place, 0.03, y, 10, colour(0), "left"))
        text = label_text(text, texts.MAX_CHARACTERS) or "(no text)"
        for line in textwrap.wrap(text, _fitting(text, 125), max_lines=2, placeholder=" …"):
            y -= 0.032
            marks.append(Label(line, place, 0.03, y, 10, align="left"))
        y -= 0.05
    wrong = np.count_nonzero(run.evaluation.predicted != run.data.test.y)
    part = "training" if run.data.tested_on_training else "test"
    subtitle = f"{wrong:,} of the {len(run.data.test):,} {part} rows are wrong"
    return Drawing(canvas, f"{subtitle}; the most confident mistakes are shown", marks)


def _fitted(text: str, width: int) -> str:
    return label_text(text, _fitting(label_text(text, width), width))


def _fitting(text: str, width: int) -> int:
    """Returns how many characters of such a text are about as wide as `width` small letters."""
    wide = sum(1 if ord(c) >= 0x1100 else 0.3 * c.isupper() for c in text)
    return max(4, round(width / (1 + wide / max(len(text), 1))))
