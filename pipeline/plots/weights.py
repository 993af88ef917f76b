"""The weights of the planes, or else of the first hidden layer: as pictures, or by feature."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from pipeline.datasets.data import Dataset
from pipeline.model import Array, Model
from pipeline.plots.pictures import Tiles
from pipeline.plots.sheet import (
    LABELLED,
    SIGNED,
    Mark,
    Panel,
    Plot,
    Sheet,
    class_entries,
    dots,
    legend,
    words,
)
from pipeline.plots.stamps import Label, Picture
from pipeline.runtime.memo import Memo

MAX_FEATURES = 15
MAX_UNITS = 40


def of(data: Dataset, model: Model) -> Array | None:
    """The weights of the plain features, without products or bias, if the model has any."""
    width = data.train.x.shape[1]
    for found in (model.predictor.class_weights(), model.predictor.hidden_weights()):
        # A plugin's `coef_` may be of other features, or hold a bias at either end.
        if found is not None and found.shape[1] == math.comb(width + model.degree, width):
            return found[:, :width]
    return None


class View:
    """Which weights are shown, and how. The `final` model decides, so that a replay holds still."""

    def __init__(self, data: Dataset, final: Model) -> None:
        found = of(data, final)
        assert found is not None
        self.data, self.final = data, found
        self.hidden = final.predictor.class_weights() is None
        size = np.abs(found) / (np.abs(found).max() or 1)
        self.rows = np.arange(len(found))
        if self.hidden:
            self.rows = np.argsort(-np.linalg.norm(size, axis=1), kind="stable")[:MAX_UNITS]
        self.columns = np.argsort(-size[self.rows].max(axis=0), kind="stable")[:MAX_FEATURES]

    def draw(self, place: Axes | Tiles, model: Model) -> list[Mark]:
        found = of(self.data, model)
        if found is None:  # it has not begun to learn
            return []
        shares = found[self.rows] / (np.abs(found).max() or 1)
        if isinstance(place, Tiles):
            return self._pictures(place, shares)
        return self._by_feature(place, shares[:, self.columns])

    def _pictures(self, tiles: Tiles, shares: Array) -> list[Mark]:
        # Among many pictures, a few extreme weights would wash out the rest.
        limit = (np.quantile(np.abs(shares), 0.995) if len(shares) > 1 else 1) or 1
        marks: list[Mark] = [tiles.draw(shares, SIGNED, -limit, limit)]
        if len(shares) > 1 and not self.hidden:
            for k, name in enumerate(self.data.classes):
                marks += tiles.caption(k, words(name, 10), 12 if len(shares) <= 10 else 7)
        return marks

    def _by_feature(self, ax: Axes, shares: Array) -> list[Mark]:
        names, beside = self.data.encoding.features, ax.get_yaxis_transform()
        marks: list[Mark] = [
            Label(words(names[j]), beside, -0.02, place, 10, before=1)
            for place, j in enumerate(self.columns)
        ]
        if self.hidden:
            return [*marks, Picture(ax, SIGNED((shares.T + 1) / 2, bytes=True))]
        if len(shares) == 1:  # a weight speaks for the class on its side of zero
            shares = np.where([shares[0] >= 0, shares[0] < 0], shares, np.nan)
        for k, row in enumerate(shares):
            marks += ax.plot(row, np.arange(len(row)), **dots(k), markersize=9)
        return marks


def _set_up(ax: Axes, data: Dataset, count: int, hidden: bool, aspect: float) -> Axes | Tiles:
    """For `count` planes or units, on axes that are about `aspect` times as wide as high."""
    if data.encoding.image:
        rows = max(1, round((count / aspect) ** 0.5))
        ax.set(xlabel="pixel column", ylabel="pixel row")
        captioned = count > 1 and not hidden
        return Tiles(ax, data.encoding.image, rows, -(-count // rows), captioned)
    features = min(data.train.x.shape[1], MAX_FEATURES)
    ax.set_yticks(range(features), [""] * features)
    ax.set(xlim=(-1.1, 1.1), ylim=(features - 0.5, -0.5), autoscale_on=False)
    if hidden:
        ax.set(xticks=[], xlabel="hidden units, the strongest first", frame_on=False)
    else:
        ax.set_xlabel("weight, as a share of the largest")
        ax.axvline(0, color="grey", linewidth=1)
        ax.grid(axis="y", color="#EEEEEE")
    return ax


def panel(ax: Axes, data: Dataset, final: Model) -> Panel:
    view = View(data, final)
    place = _set_up(ax, data, len(view.rows), view.hidden, 1.2)
    return lambda model: view.draw(place, model)


def _scale(sheet: Sheet, left: float, low: str, high: str) -> None:
    ax = sheet.axes((left, 0.15, 0.02, 0.63))
    sheet.figure.colorbar(ScalarMappable(Normalize(-1, 1), SIGNED), cax=ax)
    ax.set_yticks([-1, 0, 1], [low, "0", high])


def _sheet(data: Dataset, count: int, hidden: bool) -> tuple[Sheet, Axes | Tiles]:
    title = "The weights as a picture" if data.encoding.image else "The largest weights"
    sheet = Sheet(f"{'The first hidden layer' if hidden else title}: {words(data.name, 40)}")
    many = (0.05, 0.1, 0.73, 0.73)
    if hidden:
        ax = sheet.axes(many if data.encoding.image else LABELLED)
        cause = "ink" if data.encoding.image else "a high value"
        _scale(sheet, 0.8, f"{cause} turns\nthe unit down", f"{cause} turns\nthe unit up")
    elif not data.encoding.image:
        ax = sheet.axes(LABELLED)
        legend(ax, class_entries(data.classes), "speaks for")
    elif count == 1:
        ax = sheet.axes((0.1, 0.08, 0.6, 0.76))
        high, low = (f"ink speaks\nfor {words(name, 14)}" for name in data.classes)
        _scale(sheet, 0.68, low, high)
    else:
        ax = sheet.axes(many)
        _scale(sheet, 0.8, "ink speaks\nfor the rest", "ink speaks\nfor the class")
    return sheet, _set_up(ax, data, count, hidden, 1.7 if hidden else 2.5)


def weights(data: Dataset, model: Model, memo: Memo) -> Plot:
    view = View(data, model)
    sheet, place = memo.of(_sheet, data, len(view.rows), view.hidden, keep=3)
    caption = f"The largest weight is ±{np.abs(view.final).max():.3g}"
    if len(view.rows) < len(view.final):
        caption += f"; the {len(view.rows)} strongest of {len(view.final):,} units are shown"
    if model.degree > 1:
        caption += "; products of features are not shown"
    return Plot(sheet, caption, view.draw(place, model))
