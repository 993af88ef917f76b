"""The decision boundary on 2-D data, with the hidden units or support vectors that make it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, NoNorm

from pipeline.datasets.data import Dataset, Part
from pipeline.evaluation.result import Result
from pipeline.model import Array, Model
from pipeline.plots import samples, scores, support_vectors
from pipeline.plots.canvas import Canvas, Drawing, Heatmap, Mark, ModelPanel
from pipeline.plots.samples import in_original_units
from pipeline.plots.style import LineStyle, colour, point_style
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted

# The plane is cut into CELLS × CELLS cells, and each cell on the boundary into FINE × FINE.
CELLS, FINE = 48, 5
HIDDEN_UNIT: LineStyle = {"color": "#6A3D9A"}
TEST_ROW = point_style(0) | samples.HOLLOW | {"color": "grey"}


def _classify_grid(
    model: Model, steps: Array, points: Array, classes: Array
) -> tuple[Array, Array]:
    """Returns the class and the first score all over a grid, after scoring about a tenth of it.

    A cell is filled in from one corner if its four corners agree with each other, and with the
    `classes` that the model gives to the `points` in the cell. Other cells are scored in full.
    """
    grid = np.stack(np.meshgrid(*steps.T), axis=-1)
    coarse, z = model.classify(grid[::FINE, ::FINE].reshape(-1, 2))
    coarse, z = coarse.reshape(CELLS + 1, -1), z[:, 0].reshape(CELLS + 1, -1)
    corners = np.array([coarse[:-1, :-1], coarse[:-1, 1:], coarse[1:, :-1], coarse[1:, 1:]])
    mixed = (corners != corners[0]).any(axis=0)
    columns, rows = ((points - steps[0]) / (steps[-1] - steps[0]) * CELLS).astype(int).T
    disagrees = coarse[rows, columns] != classes
    mixed[rows[disagrees], columns[disagrees]] = True

    wanted = np.zeros(grid.shape[:2], bool)
    for row, column in np.argwhere(mixed) * FINE:
        wanted[row : row + FINE + 1, column : column + FINE + 1] = True
    cell = np.arange(len(steps)) // FINE
    predicted, heights = coarse[np.ix_(cell, cell)], z[np.ix_(cell, cell)]
    if wanted.any():
        predicted[wanted], z = model.classify(grid[wanted])
        heights[wanted] = z[:, 0]
    return predicted, heights


def _hidden_units(model: Model) -> Array:
    """Returns the hidden units that can be drawn as lines. On transformed features, none can."""
    hidden = model.predictor.hidden_weights()
    return np.empty((0, 3)) if hidden is None or model.transforms else hidden


def _line_ends(units: Array, corners: Array) -> Array:
    """Returns two points for each unit at which its sum is 0, far enough apart to span the plot."""
    size = corners[1] - corners[0]
    normal, offset = units[:, :2] * size, units[:, :2] @ corners.mean(axis=0) + units[:, 2]
    length = np.hypot(*normal.T)
    near = np.abs(offset) < length
    normal, offset = normal[near] / length[near, None], offset[near] / length[near]
    middle, along = -offset[:, None] * normal, normal[:, ::-1] * [1, -1]
    return np.asarray(np.stack([middle - along, middle + along], 1) * size + corners.mean(axis=0))


def _shown_parts(data: Dataset) -> list[Part]:
    parts = [data.train] if data.tested_on_training else [data.train, data.test]
    return [part.take(samples.shown_rows(part)) for part in parts]


def panel(ax: Axes, data: Dataset) -> ModelPanel:
    """Sets up the axes, and returns the function that draws a model's boundary on them."""
    corners = samples.set_up_2d_axes(ax, data)
    steps = np.linspace(corners[0], corners[1], CELLS * FINE + 1)
    grid_x, grid_y = in_original_units(data, steps).T
    tints = ListedColormap([f"{colour(k)}24" for k in range(len(data.classes))])  # 14% opaque
    parts = _shown_parts(data)
    x, y = np.vstack([part.x for part in parts]), np.concatenate([part.y for part in parts])
    n_points = len(parts[0])

    def draw(model: Model) -> list[Mark]:
        classes, _ = model.classify(x)
        regions, z = _classify_grid(model, steps, x, classes)
        marks: list[Mark] = [Heatmap(ax, regions[::-1], tints, NoNorm())]
        units = _hidden_units(model)
        if len(units):
            alpha = min(1, 2 / len(units) ** 0.5)  # many lines are drawn more faintly
            ends = list(in_original_units(data, _line_ends(units, corners)))
            lines = LineCollection(ends, **HIDDEN_UNIT, linewidth=0.6 + 0.6 * alpha, alpha=alpha)
            marks.append(ax.add_collection(lines, autolim=False))
        vectors, shares = support_vectors.heaviest(model, 2, support_vectors.MAX_HALOS)
        if len(vectors):
            xy = in_original_units(data, vectors)
            marks += support_vectors.draw_halos(ax, xy, shares, n_points)
        if len(data.classes) == 2 and z.min() < 0 < z.max():
            z = z / np.abs(z).max()
            marks.append(ax.contour(grid_x, grid_y, z, [0], colors="black", linewidths=2))
        for is_test, part in enumerate(parts):
            xy = in_original_units(data, part.x)
            marks += samples.draw_points(ax, xy, part.y, hollow=bool(is_test), among=n_points)
        wrong = in_original_units(data, x[classes != y])
        size = 22 if n_points <= 8 else 14 if len(wrong) < 60 else 8
        return [*marks, *ax.plot(*wrong.T, **samples.RING, markersize=size)]

    return draw


def _canvas(
    data: Dataset, has_units: bool, has_support: bool, has_mistakes: bool
) -> tuple[Canvas, ModelPanel]:
    canvas = samples.titled_canvas("Decision boundary", data)
    ax = canvas.axes()
    entries = []
    if not data.tested_on_training:
        entries.append(("test row", TEST_ROW))
    if has_units:
        entries.append(("a hidden unit's line", HIDDEN_UNIT))
    if has_support:
        entries.append(support_vectors.LEGEND_ENTRY)
    if has_mistakes:
        entries.append(samples.MISTAKE_ENTRY)
    samples.class_legend(ax, data, *entries)
    return canvas, panel(ax, data)


def plot(run: Result, memo: Memo) -> Drawing:
    model, subtitle = run.model, scores.accuracy_text(run)
    units, has_support = len(_hidden_units(model)), model.predictor.support() is not None
    shown = memo.of(_shown_parts, run.data)
    has_mistakes = any((model.classify(part.x)[0] != part.y).any() for part in shown)
    canvas, draw = memo.of(
        _canvas, run.data, units > 0, has_support and model.keeps_columns, has_mistakes, keep=4
    )
    if units:
        subtitle += f"; {counted(units, 'hidden unit')}"
    if has_support:
        subtitle += f"; {support_vectors.count_text(model)}"
    return Drawing(canvas, subtitle, draw(model))
