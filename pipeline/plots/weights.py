"""The weights: a picture for images, and a chart of the largest for tables."""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pipeline.datasets.data import Dataset
from pipeline.model import Array, Model
from pipeline.plots.pictures import Tiles
from pipeline.plots.sheet import LABELLED, SIGNED, Sheet, class_entries, dots, legend, words
from pipeline.runtime.memo import Memo

MAX_SHOWN = 15


def _relative(data: Dataset, model: Model) -> Array:
    """The weights of the plain features, without products or bias, as shares of the largest."""
    plain = model.weights[:, : data.train.x.shape[1]]
    return np.asarray(plain / (np.abs(plain).max() or 1))


def picture_panel(ax: Axes, data: Dataset) -> Callable[[Model], list[Artist]]:
    """Set up the axes, and give the function that draws a model on them."""
    assert data.encoding.image
    count = 1 if len(data.classes) == 2 else len(data.classes)
    rows = max(1, round((count / 2.5) ** 0.5))
    tiles = Tiles(ax, data.encoding.image, rows, -(-count // rows), captioned=count > 1)
    for k in range(count if count > 1 else 0):
        tiles.caption(k, words(data.classes[k], 10), 12 if count <= 10 else 7)
    ax.set(xlabel="pixel column", ylabel="pixel row")

    def draw(model: Model) -> list[Artist]:
        relative = _relative(data, model)
        # Among many pictures, a few extreme weights would wash out the rest.
        limit = np.quantile(np.abs(relative), 0.995) if count > 1 else 1
        return [tiles.draw(relative, SIGNED, -(limit or 1), limit or 1)]

    return draw


def chart_panel(ax: Axes, data: Dataset, final: Model) -> Callable[[Model], list[Artist]]:
    """Like `picture_panel`, for the features that weigh most in the `final` model."""
    shown = np.argsort(-np.abs(_relative(data, final)).max(axis=0), kind="stable")[:MAX_SHOWN]
    names, places = data.encoding.features, np.arange(len(shown))
    ax.set_yticks(places, [words(names[j]) for j in shown], size=10)
    ax.set(xlim=(-1.1, 1.1), ylim=(len(shown) - 0.5, -0.5), autoscale_on=False)
    ax.set(xlabel="weight, as a share of the largest", ylabel="feature")
    ax.axvline(0, color="grey", linewidth=1)
    ax.grid(axis="y", color="#EEEEEE")

    def draw(model: Model) -> list[Artist]:
        rows = _relative(data, model)[:, shown]
        if len(rows) == 1:  # a weight speaks for the class on its side of zero
            rows = np.vstack([np.where(rows >= 0, rows, np.nan), np.where(rows < 0, rows, np.nan)])
        return [ax.plot(row, places, **dots(k), markersize=9)[0] for k, row in enumerate(rows)]

    return draw


def _picture_sheet(data: Dataset) -> tuple[Sheet, Callable[[Model], list[Artist]]]:
    sheet = Sheet(f"The weights as a picture: {words(data.name, 40)}")
    pair = len(data.classes) == 2
    draw = picture_panel(
        sheet.axes((0.1, 0.08, 0.6, 0.76) if pair else (0.05, 0.1, 0.73, 0.73)), data
    )
    scale = sheet.axes((0.68 if pair else 0.8, 0.15, 0.02, 0.63))
    sheet.figure.colorbar(ScalarMappable(Normalize(-1, 1), SIGNED), cax=scale)
    high, low = (words(name, 14) for name in data.classes) if pair else ("the class", "the rest")
    scale.set_yticks([-1, 0, 1], [f"ink speaks\nfor {low}", "0", f"ink speaks\nfor {high}"])
    return sheet, draw


def weights(data: Dataset, model: Model, memo: Memo) -> bytes:
    largest = np.abs(model.weights[:, : data.train.x.shape[1]]).max()
    caption = f"The largest weight is ±{largest:.3g}"
    caption += "; products of features are not shown" if model.degree > 1 else ""
    if data.encoding.image:
        sheet, draw = memo.of(_picture_sheet, data)
    else:
        sheet = Sheet(f"The largest weights: {words(data.name, 40)}")
        ax = sheet.axes(LABELLED)
        legend(ax, class_entries(data.classes), "speaks for")
        draw = chart_panel(ax, data, model)
    return sheet.png(caption, draw(model))
