"""The plane of the first two principal components, and what is shown in it."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset, Examples, random_stream
from pipeline.model import Array, Model
from pipeline.model.predictor import decide
from pipeline.plots import scatter
from pipeline.plots.sheet import RING, Mark, Panel, Plot, Sheet, class_entries, legend, words
from pipeline.runtime.memo import Memo

MAX_VALUES = 2**24  # enough for all of a pair of digits; larger data is sampled for the fit
BLOCK, ROUNDS = 8, 8  # of the search for the components
MAX_SCORED = 400  # rows in each frame of a replay


@dataclass(frozen=True, eq=False)
class Projection:
    variance: Array  # the share in each of the first two components
    axes: Array  # a row for each
    centre: Array
    unit: float
    rows: Array  # of the training part: those to show

    def of(self, x: Array) -> Array:
        return np.asarray((x - self.centre) @ self.axes.T / self.unit)


def project(data: Dataset) -> Projection:
    x = data.train.x
    sample = random_stream(0, "pca").permutation(len(x))[: max(100, MAX_VALUES // x.shape[1])]
    fitted_on: Array = x[np.sort(sample)].astype(np.float32 if data.encoding.image else np.float64)
    variance, axes, centre = np.zeros(2), np.zeros((2, x.shape[1])), np.zeros(x.shape[1])
    size = np.ptp(fitted_on, axis=0).max()
    if 0 < size < np.inf:
        fitted_on /= size
        mean = fitted_on.mean(axis=0)
        fitted_on -= mean
        found = _widest_directions(fitted_on)
        axes[: len(found)], centre = found, mean * size
        total = np.einsum("ij,ij->i", fitted_on, fitted_on).sum(dtype=float)
        variance[: len(found)] = ((fitted_on @ found.T) ** 2).sum(axis=0, dtype=float) / total
    return Projection(variance, axes, centre, data.encoding.unit, scatter.shown_rows(data.train))


def _widest_directions(x: Array) -> Array:
    """The first two right singular vectors, by block Lanczos on the shorter side of `x`.

    It takes a tenth of the time that importing scikit-learn's PCA would.
    """
    is_wide = x.shape[1] > len(x)
    tall = x.T if is_wide else x
    start = random_stream(0, "pca").standard_normal((tall.shape[1], BLOCK)).astype(x.dtype)
    basis = np.linalg.qr(start).Q
    for _ in range(ROUNDS):
        if basis.shape[1] < len(basis):
            basis = np.linalg.qr(np.hstack([basis, tall.T @ (tall @ basis[:, -BLOCK:])])).Q
    within = tall @ basis
    best = np.linalg.eigh(within.T @ within).eigenvectors[:, ::-1][:, :2]
    found = np.linalg.qr((within if is_wide else basis) @ best).Q.T
    largest = found[np.arange(len(found)), np.abs(found).argmax(axis=1)]
    return np.asarray(found * np.sign(largest)[:, None])  # either way round would do


def _plane(ax: Axes, data: Dataset, projection: Projection, rows: Array) -> Array:
    """Set up axes with these training rows on them, and give their places."""
    xy = projection.of(data.train.x[rows])
    scatter.draw_points(ax, xy, data.train.y[rows])
    ax.set_xlabel(f"component 1 ({projection.variance[0]:.1%} of the variance)")
    ax.set_ylabel(f"component 2 ({projection.variance[1]:.1%} of the variance)")
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # what a run adds must not move them
    return xy


def _rings(ax: Axes, xy: Array, wrong: Array) -> list[Mark]:
    size = 22 if len(xy) <= 8 else 12 if wrong.sum() < 60 else 8
    return [*ax.plot(*xy[wrong].T, **RING, markersize=size)]


def _mistakes_sheet(data: Dataset, projection: Projection) -> tuple[Sheet, Axes, Array]:
    sheet = Sheet(f"The first two principal components: {words(data.name, 40)}")
    ax = sheet.axes()
    legend(ax, [*class_entries(data.classes), scatter.MISTAKE], words(data.encoding.label))
    return sheet, ax, _plane(ax, data, projection, projection.rows)


def mistakes(data: Dataset, train_wrong: Array, memo: Memo) -> Plot:
    projection = memo.of(project, data)
    sheet, ax, xy = memo.of(_mistakes_sheet, data, projection)
    wrong = train_wrong[projection.rows]
    caption = f"{len(xy):,} training rows; the model gets {wrong.sum():,} of them wrong"
    return Plot(sheet, caption, _rings(ax, xy, wrong))


def mistakes_panel(ax: Axes, data: Dataset, examples: Examples, projection: Projection) -> Panel:
    """It asks a predictor for nothing but the scores of a few rows."""
    rows = projection.rows[:: -(-len(projection.rows) // MAX_SCORED)]
    xy, x = _plane(ax, data, projection, rows), examples.x[rows]
    ax.set_title(f"{len(rows):,} training rows, with the mistakes ringed", size=11)
    return lambda model: _rings(ax, xy, decide(model.predictor.scores(x)) != examples.y[rows])


def _support_sheet(data: Dataset, projection: Projection) -> tuple[Sheet, Axes, Array]:
    sheet = Sheet(f"The support vectors: {words(data.name, 40)}")
    ax = sheet.axes()
    legend(ax, [*class_entries(data.classes), scatter.SUPPORT], words(data.encoding.label))
    return sheet, ax, _plane(ax, data, projection, projection.rows)


def support(data: Dataset, model: Model, memo: Memo) -> Plot:
    projection = memo.of(project, data)
    sheet, ax, xy = memo.of(_support_sheet, data, projection)
    vectors, shares = scatter.heaviest(data, model, scatter.MAX_HALOS)
    halos = scatter.draw_halos(ax, projection.of(vectors), shares, len(xy))
    points = scatter.draw_points(ax, xy, data.train.y[projection.rows])  # again, above the halos
    shown = scatter.support_caption(model, scatter.MAX_HALOS)
    return Plot(sheet, f"Of {len(data.train):,} training rows: {shown}", halos + points)
