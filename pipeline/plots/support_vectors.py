"""The support vectors of a kernel model: as images, or as halos behind the points of a table."""

import numpy as np
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset
from pipeline.evaluation.result import Result
from pipeline.model import Array, Model
from pipeline.model.predictor import Support
from pipeline.plots import pca, samples
from pipeline.plots.canvas import FULL_WIDTH, Canvas, Drawing, Mark, ModelPanel
from pipeline.plots.samples import DataInfo, ImageGrid
from pipeline.plots.style import LineStyle, is_narrow, point_style
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted

MAX_HALOS = 300
ROWS, COLUMNS = 3, 10  # of the grid of images
HALO: LineStyle = point_style(0) | {"color": "#F0E442", "markersize": 13}
LEGEND_ENTRY = ("support vector\n(larger: heavier)", HALO)


def applies(run: Result) -> bool:
    """On 2-D data, the plot of the boundary shows the support vectors instead."""
    model = run.model
    return not samples.is_2d(run) and model.keeps_columns and model.predictor.support() is not None


def heaviest(model: Model, n_features: int, count: int) -> Support:
    """Returns the heaviest support vectors as encoded rows, with their shares of all the weight."""
    support = model.predictor.support()
    if support is None or not model.keeps_columns:
        return Support(np.empty((0, n_features)), np.empty(0))
    weight = np.abs(support.weight)
    first = np.argsort(-weight, kind="stable")[:count]
    unit = model.encoding.unit if model.degree > 1 else 1  # polynomial features are scaled to 1
    return Support(support.x[first, :n_features] * unit, weight[first] / (weight.sum() or 1))


def count_text(model: Model, shown: int = MAX_HALOS) -> str:
    """Says how many support vectors the model has, and how many of them a plot shows."""
    support = model.predictor.support()
    count = len(support.x) if support else 0
    some = f"the {shown} heaviest of " if shown < count and model.keeps_columns else ""
    return some + counted(count, "support vector")


def draw_halos(ax: Axes, xy: Array, weight: Array, n_points: int) -> list[Mark]:
    """Draws a halo for each support vector, in a size that suits a plot of `n_points` points.

    Each halo has a grey dot in its middle, in case its row is not among the points that are shown.
    """
    least = 22 if n_points <= 8 else 13 if n_points <= 100 else 9
    areas = least**2 * (1 + 2.5 * weight / (weight.max(initial=0) or 1))
    halos = ax.scatter(xy[:, 0], xy[:, 1], areas, HALO["color"], linewidths=0, alpha=0.75)
    return [halos, *ax.plot(*xy.T, ".", color="grey", markersize=3)]


def image_panel(ax: Axes, info: DataInfo, rows: int, columns: int) -> ModelPanel:
    """Sets up a grid, and returns the function that fills it with a model's support vectors."""
    grid = ImageGrid(ax, info.image_shape, rows, columns, captioned=True)
    ax.set(xlabel="each with its share of all the weight", ylabel="the heaviest support vectors")

    def draw(model: Model) -> list[Mark]:
        images, shares = heaviest(model, info.n_features, rows * columns)
        marks: list[Mark] = [grid.draw_as_ink(images)]
        for place, share in enumerate(shares):
            marks += grid.caption(place, f"{share:.2%}", 10)
        return marks

    return draw


def _image_canvas(info: DataInfo) -> tuple[Canvas, ModelPanel]:
    canvas = samples.titled_canvas("The support vectors", info)
    columns = 6 if is_narrow() else COLUMNS
    return canvas, image_panel(canvas.axes(FULL_WIDTH), info, ROWS * COLUMNS // columns, columns)


def _table_canvas(data: Dataset, projection: pca.Projection) -> tuple[Canvas, ModelPanel]:
    canvas = samples.titled_canvas("The support vectors", data)
    ax = canvas.axes()
    samples.class_legend(ax, data, LEGEND_ENTRY)
    xy = pca.set_up_axes(ax, data, projection, projection.shown_rows)

    def draw(model: Model) -> list[Mark]:
        vectors, shares = heaviest(model, data.train.x.shape[1], MAX_HALOS)
        halos = draw_halos(ax, projection.transform(vectors), shares, len(xy))
        return halos + samples.draw_points(ax, xy, data.train.y[projection.shown_rows])

    return canvas, draw


def plot(run: Result, memo: Memo) -> Drawing:
    if samples.has_images(run):
        canvas, draw = memo.of(_image_canvas, DataInfo.of(run.data))
        counts = f"images: {count_text(run.model, ROWS * COLUMNS)}"
    else:
        canvas, draw = memo.of(_table_canvas, run.data, memo.of(pca.project, run.data))
        counts = f"rows: {count_text(run.model)}"
    return Drawing(canvas, f"Of {len(run.data.train):,} training {counts}", draw(run.model))
