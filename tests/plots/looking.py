"""Plots as a reader gets them: the pixels of the stored file, found by the axes' coordinates."""

import io
from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from PIL import Image

from pipeline.model.predictor import Predictor, Support
from pipeline.plots import RUN_PLOTS
from pipeline.plots.canvas import Label
from pipeline.plots.png import encode_png
from pipeline.plots.style import plot_style
from pipeline.runtime.memo import Memo
from tests.support import ROOT, SAMPLE

PAIR = ("dataset=mnist_2v5", SAMPLE)
FRUIT = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", "train=lesson")


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


class Seen:
    def __init__(self, plot):
        self.pixels = pixels(encode_png(plot.image("")))
        self.caption, self.figure, self.ax = (
            plot.subtitle,
            plot.canvas.figure,
            plot.canvas.figure.axes[0],
        )
        self.labels = [mark for mark in plot.marks if isinstance(mark, Label)]
        fixed = [text.get_text() for text in self.figure.findobj(Text)]
        self.words = " | ".join([plot.subtitle, *fixed, *(label.text for label in self.labels)])

    def around(self, point, reach=0, ax=None):
        across, up = (ax or self.ax).transData.transform(point)
        row, column = int(len(self.pixels) - up), int(across)
        square = self.pixels[row - reach : row + reach + 1, column - reach : column + reach + 1]
        return square.reshape(-1, 3)

    def shows(self, colour, point, reach=1, ax=None):
        distance = np.abs(self.around(point, reach, ax) - 255 * np.array(to_rgb(colour)))
        return bool((distance.max(axis=1) < 60).any())

    def tile(self, place, columns, captioned=True):
        """The colours of the pixels of one 28 × 28 image in a grid."""
        above = 11 if captioned else 1
        left, top = place % columns * 30 + 1, place // columns * (29 + above) + above
        return np.array([self.around((left + j % 28, top + j // 28))[0] for j in range(784)])


def tick_labels(axis):
    """Returns the labels that a reader sees along an axis, those of minor ticks included."""
    low, high = sorted(axis.get_view_interval())
    ticks = (*axis.get_major_ticks(), *axis.get_minor_ticks())
    axis.get_ticklabels(which="both")  # this brings the texts up to date
    return [text for t in ticks if low <= t.get_loc() <= high and (text := t.label1.get_text())]


def look(result, file):
    name = file.removesuffix(".png")
    assert name in RUN_PLOTS.names(result)
    with plot_style([]):
        return Seen(RUN_PLOTS.plots[name].describe(result, Memo()))


def is_picture_of(colours, image):
    return np.abs(255 - colours[:, 0] - image).max() < 12


@dataclass(eq=False)
class Toy(Predictor):
    """Scores as another predictor does, counts the rows, and offers only what it is given."""

    kind = "toy"
    score: object
    hidden: object = None
    vectors: Support | None = None
    scored: list = field(default_factory=list)

    def scores(self, x):
        self.scored.append(len(x))
        return self.score(x)

    def hidden_weights(self):
        return self.hidden

    def support(self):
        return self.vectors

    def arrays(self):
        return {}

    @classmethod
    def from_arrays(cls, arrays, unit):
        raise NotImplementedError


def with_toy(result, score=None, **offers):
    toy = Toy(score or result.model.predictor.scores, **offers)
    frames = [
        replace(frame, predictor=Toy(frame.predictor.scores, **offers, scored=toy.scored))
        for frame in result.training.frames
    ]
    model, training = replace(result.model, predictor=toy), replace(result.training, frames=frames)
    return replace(result, model=model, training=training)
