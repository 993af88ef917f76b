"""Plots of rows as points: what they share, and the plot of a table's data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset, Part, random_stream
from pipeline.model import Array, Model
from pipeline.model.predictor import Support
from pipeline.plots.sheet import RING, Mark, Plot, Sheet, class_entries, dots, legend, words
from pipeline.runtime.text import counted

POINTS_PER_CLASS = 200
MAX_HALOS = 300  # support vectors in one plot
HALO: dict[str, Any] = dots(0) | {"color": "#F0E442", "markersize": 13}
MISTAKE = ("mistake", RING | {"markersize": 11})
SUPPORT = ("support vector\n(larger: heavier)", HALO)


def shown_rows(part: Part) -> Array:
    """The same random rows of each class, every time."""
    rows = random_stream(0, "plots").permutation(len(part))
    return np.concatenate([rows[part.y[rows] == k][:POINTS_PER_CLASS] for k in np.unique(part.y)])


def draw_points(ax: Axes, xy: Array, y: Array, hollow: bool = False, among: int = 0) -> list[Mark]:
    """They are smaller the more there are, or the more that they stand `among`."""
    count = max(len(y), among)
    size = 13 if count <= 8 else 8 if count <= 100 else 6 if count <= 250 else 5
    outline: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.5} if hollow else {}
    return [
        ax.plot(*xy[y == k].T, **dots(k) | outline, markersize=size, alpha=0.85)[0]
        for k in np.unique(y)
    ]


def heaviest(data: Dataset, model: Model, count: int) -> Support:
    """The first support vectors by weight, as encoded rows, with their shares of all the weight."""
    support, width = model.predictor.support(), data.train.x.shape[1]
    if support is None:
        return Support(np.empty((0, width)), np.empty(0))
    weight = np.abs(support.weight)
    first = np.argsort(-weight, kind="stable")[:count]
    unit = data.encoding.unit if model.degree > 1 else 1  # products are made of scaled features
    return Support(support.x[first, :width] * unit, weight[first] / (weight.sum() or 1))


def support_caption(model: Model, shown: int) -> str:
    support = model.predictor.support()
    count = len(support.x) if support else 0
    some = f"the {shown} heaviest of " if shown < count else ""
    return some + counted(count, "support vector")


def draw_halos(ax: Axes, xy: Array, weight: Array, rows: int) -> list[Mark]:
    """Support vectors, to lie under that many `rows`. A dot stands in for a row not among them."""
    least = 22 if rows <= 8 else 13 if rows <= 100 else 9
    areas = least**2 * (1 + 2.5 * weight / (weight.max(initial=0) or 1))
    halos = ax.scatter(xy[:, 0], xy[:, 1], areas, HALO["color"], linewidths=0, alpha=0.75)
    return [halos, *ax.plot(*xy.T, ".", color="grey", markersize=3)]


def is_flat(data: Dataset) -> bool:
    return len(data.encoding.columns) == 2 and not data.encoding.categories


def in_own_units(data: Dataset, x: Array) -> Array:
    """Undo the standardising, so that axes show the file's own numbers."""
    encoding = data.encoding
    if encoding.mean is None or encoding.scale is None:
        return x.astype(np.float64)
    sizes = [len(encoding.categories.get(name, [""])) for name in encoding.columns]
    return np.asarray(x * np.repeat(encoding.scale, sizes) + np.repeat(encoding.mean, sizes))


def overview(data: Dataset) -> Plot:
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
        at_an_end = (x == x.min(axis=0)) | (x == x.max(axis=0))
        two_valued = at_an_end.all(axis=0)  # points would pile up
        best = np.lexsort([-telling, two_valued])[:2]
        caption += ", by the 2 features that differ most between classes"
        if (telling[two_valued] > telling[best].min()).any():
            caption += ", yes-or-no ones aside"
        x, names = x[:, best], [names[j] for j in best]
    sheet = Sheet(f"The data: {words(data.name, 40)}")
    ax = sheet.axes()
    ax.set(xlabel=words(names[0], 50), ylabel=words(names[1], 40))
    draw_points(ax, x, rows.y)
    legend(ax, class_entries(data.classes), words(data.encoding.label))
    return Plot(sheet, caption)


def plane(ax: Axes, data: Dataset) -> Array:
    """Set up axes for 2-D data, and give their lower and upper corner in encoded units."""
    both = np.vstack([part.x[shown_rows(part)] for part in (data.train, data.test)]).astype(float)
    pad = 0.15 * np.where(np.ptp(both, axis=0) > 0, np.ptp(both, axis=0), 1)
    corners = np.array([both.min(axis=0) - pad, both.max(axis=0) + pad])
    across, up = in_own_units(data, corners).T
    names = [words(name, 40) for name in data.encoding.columns]
    ax.set(xlim=across, ylim=up, xlabel=names[0], ylabel=names[1], autoscale_on=False)
    return corners
