"""The decision boundary on 2-D data, with the hidden units or support vectors that make it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from pipeline.datasets.data import Dataset
from pipeline.model import Array, Model
from pipeline.plots import scatter
from pipeline.plots.sheet import (
    RING,
    Mark,
    Panel,
    Plot,
    Sheet,
    class_entries,
    colour,
    dots,
    legend,
    words,
)
from pipeline.plots.stamps import Picture
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted

CELLS, FINE = 48, 5  # the plane is cut into CELLS × CELLS, and some of those into FINE × FINE
UNIT: dict[str, Any] = {"color": "#6A3D9A"}
HELD_OUT = dots(0) | {"color": "grey", "markerfacecolor": "white", "markeredgewidth": 1.5}


def _survey(model: Model, steps: Array, points: Array, classes: Array) -> tuple[Array, Array]:
    """The class and the first score all over a grid, from scoring about a tenth of it.

    A cell is filled in from its corner if its corners agree with each other, and with the
    `classes` that the model gives to the `points` in it.
    """
    grid = np.stack(np.meshgrid(*steps.T), axis=-1)
    coarse, z = model.classify(grid[::FINE, ::FINE].reshape(-1, 2))
    coarse, z = coarse.reshape(CELLS + 1, -1), z[:, 0].reshape(CELLS + 1, -1)
    corners = np.array([coarse[:-1, :-1], coarse[:-1, 1:], coarse[1:, :-1], coarse[1:, 1:]])
    mixed = (corners != corners[0]).any(axis=0)
    across, up = ((points - steps[0]) / (steps[-1] - steps[0]) * CELLS).astype(int).T
    island = coarse[up, across] != classes
    mixed[up[island], across[island]] = True

    wanted = np.zeros(grid.shape[:2], bool)
    for row, column in np.argwhere(mixed) * FINE:
        wanted[row : row + FINE + 1, column : column + FINE + 1] = True
    cell = np.arange(len(steps)) // FINE
    predicted, heights = coarse[np.ix_(cell, cell)], z[np.ix_(cell, cell)]
    if wanted.any():
        predicted[wanted], z = model.classify(grid[wanted])
        heights[wanted] = z[:, 0]
    return predicted, heights


def _units(model: Model) -> Array:
    """The hidden units that are lines. With products of features they are not."""
    hidden = model.predictor.hidden_weights()
    return np.empty((0, 3)) if hidden is None or model.degree > 1 else hidden


def _lines(units: Array, corners: Array) -> Array:
    """For each unit, two points where its sum is 0, far enough apart to cross the whole plot."""
    size = corners[1] - corners[0]
    normal, offset = units[:, :2] * size, units[:, :2] @ corners.mean(axis=0) + units[:, 2]
    length = np.hypot(*normal.T)
    near = np.abs(offset) < length
    normal, offset = normal[near] / length[near, None], offset[near] / length[near]
    middle, along = -offset[:, None] * normal, normal[:, ::-1] * [1, -1]
    return np.asarray(np.stack([middle - along, middle + along], 1) * size + corners.mean(axis=0))


def panel(ax: Axes, data: Dataset) -> Panel:
    corners = scatter.plane(ax, data)
    steps = np.linspace(corners[0], corners[1], CELLS * FINE + 1)
    across, up = scatter.in_own_units(data, steps).T
    tints = to_rgba_array([colour(k) for k in range(len(data.classes))], alpha=0.14)
    tints = np.rint(255 * tints).astype(np.uint8)
    parts = [data.train] if data.tested_on_training else [data.train, data.test]
    parts = [part.take(scatter.shown_rows(part)) for part in parts]
    x, y = np.vstack([part.x for part in parts]), np.concatenate([part.y for part in parts])

    def draw(model: Model) -> list[Mark]:
        classes, _ = model.classify(x)
        regions, z = _survey(model, steps, x, classes)
        marks: list[Mark] = [Picture(ax, tints[regions[::-1]])]
        units = _units(model)
        if len(units):
            weight = min(1, 2 / len(units) ** 0.5)  # many lines are fainter
            ends = scatter.in_own_units(data, _lines(units, corners))
            lines = LineCollection(list(ends), **UNIT, linewidth=0.6 + 0.6 * weight, alpha=weight)
            marks.append(ax.add_collection(lines, autolim=False))
        vectors, shares = scatter.heaviest(data, model, scatter.MAX_HALOS)
        if len(vectors):
            xy = scatter.in_own_units(data, vectors)
            marks += scatter.draw_halos(ax, xy, shares, len(parts[0]))
        if len(data.classes) == 2 and z.min() < 0 < z.max():
            marks.append(
                ax.contour(across, up, z / np.abs(z).max(), [0], colors="black", linewidths=2)
            )
        for hollow, part in enumerate(parts):
            xy = scatter.in_own_units(data, part.x)
            marks += scatter.draw_points(ax, xy, part.y, bool(hollow), among=len(parts[0]))
        wrong = scatter.in_own_units(data, x[classes != y])
        size = 22 if len(parts[0]) <= 8 else 14 if len(wrong) < 60 else 8
        return [*marks, *ax.plot(*wrong.T, **RING, markersize=size)]

    return draw


def _sheet(data: Dataset, has_units: bool, has_support: bool) -> tuple[Sheet, Panel]:
    sheet = Sheet(f"Decision boundary: {words(data.name, 40)}")
    ax = sheet.axes()
    entries = []
    if not data.tested_on_training:
        entries.append(("test row", HELD_OUT))
    if has_units:
        entries.append(("a hidden unit's line", UNIT))
    if has_support:
        entries.append(scatter.SUPPORT)
    entries.append(scatter.MISTAKE)
    legend(ax, class_entries(data.classes) + entries, words(data.encoding.label), len(entries))
    return sheet, panel(ax, data)


def boundary(data: Dataset, model: Model, caption: str, memo: Memo) -> Plot:
    units, has_support = len(_units(model)), model.predictor.support() is not None
    sheet, draw = memo.of(_sheet, data, units > 0, has_support, keep=3)
    if units:
        caption += f"; {counted(units, 'hidden unit')}"
    if has_support:
        caption += f"; {scatter.support_caption(model, scatter.MAX_HALOS)}"
    return Plot(sheet, caption, draw(model))
