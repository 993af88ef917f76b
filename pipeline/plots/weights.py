"""The weights of a linear model or of a first hidden layer: as images, or feature by feature."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from pipeline.datasets.data import Dataset
from pipeline.evaluation.result import Result
from pipeline.model import Array, Model
from pipeline.plots.canvas import Box, Canvas, Drawing, Heatmap, Label, Mark, ModelPanel
from pipeline.plots.samples import DataInfo, ImageGrid, is_2d, title_with_name
from pipeline.plots.style import COLOURS, GRID, class_entries, label_text, legend, point_style
from pipeline.runtime.memo import Memo

MAX_FEATURES = 15
MAX_UNITS = 40
SIGNED = LinearSegmentedColormap.from_list("signed", [COLOURS[1], "#F4F4F4", COLOURS[0]], N=255)
WITH_NAMES: Box = (0.27, 0.12, 0.50, 0.71)  # leaves room for the names of features on the left
WITH_COLOUR_BAR: Box = (0.05, 0.1, 0.73, 0.73)


def applies(run: Result) -> bool:
    """The plot of the boundary shows the weights on 2-D data, and the plot of words on text."""
    if run.data.has_text:
        return False
    return not is_2d(run) and _feature_weights(run.data, run.model) is not None


def _feature_weights(data: Dataset, model: Model) -> Array | None:
    """Returns the weights of the features, without products or bias, if the model has any."""
    if not model.keeps_columns:
        return None
    width = data.train.x.shape[1]
    for found in (model.predictor.class_weights(), model.predictor.hidden_weights()):
        # The `coef_` of a plugin may belong to other features, or hold a bias at either end.
        if found is not None and found.shape[1] == math.comb(width + model.degree, width):
            return found[:, :width]
    return None


class ShownWeights:
    """The units and features to show. The `final` model decides them for all of a replay."""

    def __init__(self, data: Dataset, final: Model) -> None:
        found = _feature_weights(data, final)
        assert found is not None
        self.data, self.final = data, found
        self.is_hidden = final.predictor.class_weights() is None
        size = np.abs(found) / (np.abs(found).max() or 1)
        self.rows = np.arange(len(found))
        if self.is_hidden:
            self.rows = np.argsort(-np.linalg.norm(size, axis=1), kind="stable")[:MAX_UNITS]
        self.columns = np.argsort(-size[self.rows].max(axis=0), kind="stable")[:MAX_FEATURES]

    def draw(self, target: Axes | ImageGrid, model: Model) -> list[Mark]:
        found = _feature_weights(self.data, model)
        if found is None:  # the model has not begun to learn
            return []
        shares = found[self.rows] / (np.abs(found).max() or 1)
        if isinstance(target, ImageGrid):
            return self._as_images(target, shares)
        return self._by_feature(target, shares[:, self.columns])

    def _as_images(self, grid: ImageGrid, shares: Array) -> list[Mark]:
        # Among many images, a few extreme weights would make all the others look pale.
        limit = (np.quantile(np.abs(shares), 0.995) if len(shares) > 1 else 1) or 1
        marks: list[Mark] = [grid.draw(shares, -limit, limit, SIGNED)]
        if len(shares) > 1 and not self.is_hidden:
            for k, name in enumerate(self.data.classes):
                marks += grid.caption(k, label_text(name, 10), 12 if len(shares) <= 10 else 7)
        return marks

    def _by_feature(self, ax: Axes, shares: Array) -> list[Mark]:
        names, beside = self.data.encoding.features, ax.get_yaxis_transform()
        marks: list[Mark] = [
            Label(label_text(names[j]), beside, -0.02, place, 10, align="right")
            for place, j in enumerate(self.columns)
        ]
        if self.is_hidden:
            return [*marks, Heatmap(ax, shares.T, SIGNED, Normalize(-1, 1))]
        if len(shares) == 1:  # the sign of a weight says which of the two classes it speaks for
            shares = np.where([shares[0] >= 0, shares[0] < 0], shares, np.nan)
        for k, row in enumerate(shares):
            marks += ax.plot(row, np.arange(len(row)), **point_style(k), markersize=9)
        return marks


def _set_up_axes(
    ax: Axes, info: DataInfo, count: int, is_hidden: bool, aspect: float
) -> Axes | ImageGrid:
    """Prepares axes, about `aspect` times as wide as high, for `count` planes or hidden units."""
    if info.image_shape:
        rows = max(1, round((count / aspect) ** 0.5))
        ax.set(xlabel="pixel column", ylabel="pixel row")
        captioned = count > 1 and not is_hidden
        return ImageGrid(ax, info.image_shape, rows, math.ceil(count / rows), captioned)
    features = min(info.n_features, MAX_FEATURES)
    ax.set_yticks(range(features), [""] * features)
    ax.set(xlim=(-1.1, 1.1), ylim=(features - 0.5, -0.5), autoscale_on=False)
    if is_hidden:
        ax.set(xticks=[], xlabel="hidden units, the strongest first", frame_on=False)
    else:
        ax.set_xlabel("weight, as a share of the largest")
        ax.axvline(0, color="grey", linewidth=1)
        ax.grid(axis="y", color=GRID)
    return ax


def panel(ax: Axes, data: Dataset, final: Model) -> ModelPanel:
    shown = ShownWeights(data, final)
    target = _set_up_axes(ax, DataInfo.of(data), len(shown.rows), shown.is_hidden, 1.2)
    return lambda model: shown.draw(target, model)


def _add_colour_bar(canvas: Canvas, left: float, low: str, high: str) -> None:
    ax = canvas.axes((left, 0.15, 0.02, 0.63))
    canvas.figure.colorbar(ScalarMappable(Normalize(-1, 1), SIGNED.copy()), cax=ax)
    ax.set_yticks([-1, 0, 1], [low, "0", high])


def _canvas(info: DataInfo, count: int, is_hidden: bool) -> tuple[Canvas, Axes | ImageGrid]:
    canvas = Canvas()
    if is_hidden:
        ax = canvas.axes(WITH_COLOUR_BAR if info.image_shape else WITH_NAMES)
        cause = "ink" if info.image_shape else "a high value"
        _add_colour_bar(canvas, 0.8, f"{cause} turns\nthe unit down", f"{cause} turns\nthe unit up")
    elif not info.image_shape:
        ax = canvas.axes(WITH_NAMES)
    elif count == 1:
        ax = canvas.axes((0.1, 0.08, 0.6, 0.76))
        _add_colour_bar(canvas, 0.68, "", "")  # `_name_classes` labels its ends
    else:
        ax = canvas.axes(WITH_COLOUR_BAR)
        _add_colour_bar(canvas, 0.8, "ink speaks\nfor the rest", "ink speaks\nfor the class")
    return canvas, _set_up_axes(ax, info, count, is_hidden, 1.7 if is_hidden else 2.5)


def _name_classes(canvas: Canvas, info: DataInfo, count: int, is_hidden: bool) -> list[Artist]:
    """Names the classes in the legend, or at the ends of the colour bar of a single plane."""
    ax = canvas.figure.axes[-1]
    if is_hidden or (info.image_shape and count > 1):
        return []
    if not info.image_shape:
        return [legend(ax, class_entries(info.classes), "speaks for")]
    high, low = (f"ink speaks\nfor {label_text(name, 14)}" for name in info.classes)
    ax.set_yticklabels([low, "0", high])
    return [ax.yaxis]


def plot(run: Result, memo: Memo) -> Drawing:
    shown, info = ShownWeights(run.data, run.model), DataInfo.of(run.data)
    layout = (len(shown.rows), shown.is_hidden)
    canvas, target = memo.of(_canvas, info.unnamed(), *layout, keep=3)
    title = "The weights as a picture" if info.image_shape else "The largest weights"
    title = title_with_name("The first hidden layer" if shown.is_hidden else title, info)
    canvas.adapt(title, _name_classes, canvas, info, *layout)
    subtitle = f"The largest weight is ±{np.abs(shown.final).max():.3g}"
    if len(shown.rows) < len(shown.final):
        subtitle += f"; the {len(shown.rows)} strongest of {len(shown.final):,} units are shown"
    if run.model.degree > 1:
        subtitle += "; products of features are not shown"
    return Drawing(canvas, subtitle, shown.draw(target, run.model))
