"""Plots of points: the data, the decision boundary and the PCA projection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from pipeline.datasets.data import Dataset, Part, random_stream
from pipeline.model import Array, Model
from pipeline.plots.sheet import RING, Sheet, class_entries, colour, dots, legend, words
from pipeline.runtime.memo import Memo

POINTS_PER_CLASS = 200
MAX_PCA_VALUES = 2**24  # enough for all of a pair of digits; larger data is sampled for the fit
GRID = 240


def shown_rows(part: Part) -> Array:
    """The same random rows of each class, every time."""
    rows = random_stream(0, "plots").permutation(len(part))
    return np.concatenate([rows[part.y[rows] == k][:POINTS_PER_CLASS] for k in np.unique(part.y)])


def draw_points(ax: Axes, xy: Array, y: Array, hollow: bool = False) -> list[Artist]:
    size = 13 if len(y) <= 8 else 8 if len(y) <= 100 else 5
    outline: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.5} if hollow else {}
    return [
        ax.plot(*xy[y == k].T, **dots(k) | outline, markersize=size, alpha=0.85)[0]
        for k in np.unique(y)
    ]


def is_flat(data: Dataset) -> bool:
    return len(data.encoding.columns) == 2 and not data.encoding.categories


def in_own_units(data: Dataset, x: Array) -> Array:
    """Undo the standardising, so that axes show the file's own numbers."""
    encoding = data.encoding
    if encoding.mean is None or encoding.scale is None:
        return x.astype(np.float64)
    sizes = [len(encoding.categories.get(name, [""])) for name in encoding.columns]
    return np.asarray(x * np.repeat(encoding.scale, sizes) + np.repeat(encoding.mean, sizes))


def overview(data: Dataset) -> bytes:
    """The training rows, by the two features that tell the classes apart best."""
    rows = data.train.take(shown_rows(data.train))
    x, names = in_own_units(data, rows.x), data.encoding.features
    caption = f"{len(rows):,} of the {len(data.train):,} training rows"
    if len(names) == 1:
        x, names = np.column_stack([x, rows.y]), [*names, "class number"]
    elif len(names) > 2:
        means = np.array([x[rows.y == k].mean(axis=0) for k in range(len(data.classes))])
        spread = x.std(axis=0)
        telling = means.std(axis=0) / np.where(spread > 0, spread, 1)  # about 0 to 1
        two_valued = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(
            axis=0
        )  # points would pile up
        best = np.lexsort([-telling, two_valued])[:2]
        aside = ", yes-or-no ones aside" * bool((telling > telling[best].min())[two_valued].any())
        caption += f", by the 2 features that differ most between classes{aside}"
        x, names = x[:, best], [names[j] for j in best]
    sheet = Sheet(f"The data: {words(data.name, 40)}")
    ax = sheet.axes()
    ax.set(xlabel=words(names[0], 50), ylabel=words(names[1], 40))
    draw_points(ax, x, rows.y)
    legend(ax, class_entries(data.classes), words(data.encoding.label))
    return sheet.png(caption)


def plane(ax: Axes, data: Dataset) -> Array:
    """Set up axes for 2-D data, and give their lower and upper corner in encoded units."""
    both = np.vstack([part.x[shown_rows(part)] for part in (data.train, data.test)]).astype(float)
    pad = 0.15 * np.where(np.ptp(both, axis=0) > 0, np.ptp(both, axis=0), 1)
    corners = np.array([both.min(axis=0) - pad, both.max(axis=0) + pad])
    across, up = in_own_units(data, corners).T
    names = [words(name, 40) for name in data.encoding.columns]
    ax.set(xlim=across, ylim=up, xlabel=names[0], ylabel=names[1], autoscale_on=False)
    return corners


def boundary_panel(ax: Axes, data: Dataset) -> Callable[[Model], list[Artist]]:
    """Set up the axes, and give the function that draws a model on them."""
    corners = plane(ax, data)
    steps = np.linspace(corners[0], corners[1], GRID)
    grid = np.stack(np.meshgrid(*steps.T), axis=-1).reshape(-1, 2)
    across, up = in_own_units(data, steps).T
    tints = to_rgba_array([colour(k) for k in range(len(data.classes))], alpha=0.14)
    parts = [data.train] if data.test is data.train else [data.train, data.test]
    parts = [part.take(shown_rows(part)) for part in parts]

    def draw(model: Model) -> list[Artist]:
        predicted, z = model.classify(grid)
        regions = tints[predicted.reshape(GRID, GRID)]
        extent = (across[0], across[-1], up[0], up[-1])
        artists: list[Artist] = [ax.imshow(regions, extent=extent, origin="lower", aspect="auto")]
        if z.shape[1] == 1 and z.min() < 0 < z.max():
            heights = z.reshape(GRID, GRID) / np.abs(z).max()
            artists.append(ax.contour(across, up, heights, [0], colors="black"))
        for hollow, part in enumerate(parts):
            xy = in_own_units(data, part.x)
            artists += draw_points(ax, xy, part.y, bool(hollow))
            wrong = xy[model.classify(part.x)[0] != part.y]
            artists += ax.plot(*wrong.T, **RING, ms=22 if len(xy) <= 8 else 14)
        return artists

    return draw


def _boundary_sheet(data: Dataset) -> tuple[Sheet, Callable[[Model], list[Artist]]]:
    sheet = Sheet(f"Decision boundary: {words(data.name, 40)}")
    ax = sheet.axes()
    entries = class_entries(data.classes)
    if data.test is not data.train:
        hollow = {"color": "grey", "markerfacecolor": "white", "markeredgewidth": 1.5}
        entries.append(("test row", dots(0) | hollow))
    legend(ax, [*entries, ("mistake", RING | {"ms": 11})], words(data.encoding.label))
    return sheet, boundary_panel(ax, data)


def boundary(data: Dataset, model: Model, caption: str, memo: Memo) -> bytes:
    sheet, draw = memo.of(_boundary_sheet, data)
    return sheet.png(caption, draw(model))


@dataclass(frozen=True, eq=False)
class Projection:
    variance: Array  # the share in each of the first two components
    axis: Array  # the first component
    rows: Array
    xy: Array


def project(data: Dataset) -> Projection:
    from sklearn.decomposition import PCA

    x, rows = data.train.x, shown_rows(data.train)
    precision = np.float32 if data.encoding.image else np.float64
    sample = random_stream(0, "pca").permutation(len(x))[: max(100, MAX_PCA_VALUES // x.shape[1])]
    fitted_on: Array = x[np.sort(sample)].astype(precision)
    variance, axis, xy = np.zeros(2), np.zeros(x.shape[1]), np.zeros((len(rows), 2))
    if 0 < (size := np.ptp(fitted_on, axis=0).max()) < np.inf:
        fitted_on /= size
        centre = fitted_on.mean(axis=0)
        fitted_on -= centre
        count = min(2, x.shape[1])
        pca = PCA(count, copy=False, random_state=0).fit(fitted_on)
        variance[:count], axis = pca.explained_variance_ratio_, pca.components_[0]
        xy[:, :count] = pca.transform(x[rows] / size - centre) * size / data.encoding.unit
    return Projection(variance, axis, rows, xy)


def _pca_sheet(data: Dataset, projection: Projection) -> tuple[Sheet, Axes]:
    sheet = Sheet(f"The first two principal components: {words(data.name, 40)}")
    ax = sheet.axes()
    draw_points(ax, projection.xy, data.train.y[projection.rows])
    ax.set_xlabel(f"component 1 ({projection.variance[0]:.1%} of the variance)")
    ax.set_ylabel(f"component 2 ({projection.variance[1]:.1%} of the variance)")
    legend(
        ax,
        [*class_entries(data.classes), ("mistake", RING | {"ms": 11})],
        words(data.encoding.label),
    )
    return sheet, ax


def pca(data: Dataset, train_wrong: Array, memo: Memo) -> bytes:
    projection = memo.of(project, data)
    sheet, ax = memo.of(_pca_sheet, data, projection)
    wrong = projection.xy[train_wrong[projection.rows]]
    size = 22 if len(projection.rows) <= 8 else 12 if len(wrong) < 60 else 8
    caption = f"{len(projection.rows):,} training rows; the model gets {len(wrong):,} of them wrong"
    return sheet.png(caption, ax.plot(*wrong.T, **RING, ms=size, scalex=False, scaley=False))
