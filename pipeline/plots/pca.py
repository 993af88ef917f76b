"""Principal component analysis (PCA), and the plot of the rows along the first two components."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset, random_stream
from pipeline.evaluation.result import Result
from pipeline.model import Array
from pipeline.model.predictor import decide
from pipeline.plots import samples
from pipeline.plots.canvas import Canvas, Drawing, Mark, ModelPanel
from pipeline.runtime.memo import Memo

# On data with more values than this, the PCA is fitted to a sample. A pair of digits has fewer.
MAX_VALUES = 2**24
BLOCK_SIZE, MAX_ROUNDS = 8, 8  # of the Lanczos iteration
TOLERANCE = 1e-4  # the iteration ends when a round adds less than this share to both variances
MAX_ROWS_PER_FRAME = 400  # of a replay


@dataclass(frozen=True, eq=False)
class Projection:
    """The first two principal components of the training rows."""

    variance: Array  # the share of the total variance that each component explains
    components: Array  # one row for each component
    centre: Array
    unit: float
    shown_rows: Array  # the indices of the training rows that plots show

    def transform(self, x: Array) -> Array:
        return np.asarray((x - self.centre) @ self.components.T / self.unit)


def project(data: Dataset) -> Projection:
    x = data.train.x
    if len(x) > (limit := max(100, MAX_VALUES // x.shape[1])):
        x = x[np.sort(random_stream(0, "pca").permutation(len(x))[:limit])]
    variance, components, centre = np.zeros(2), np.zeros((2, x.shape[1])), np.zeros(x.shape[1])
    ranges = x.max(axis=0).astype(float) - x.min(axis=0)
    if 0 < (scale := float(ranges.max())) < np.inf:
        # The values are scaled down first, so that their squares cannot overflow.
        x = np.divide(x, scale, dtype=np.float32 if data.encoding.image else np.float64)
        mean = x.mean(axis=0)
        x -= mean
        found, squares = _top_singular_vectors(x)
        components[: len(found)], centre = found, mean * scale
        variance[: len(found)] = squares / np.einsum("ij,ij->i", x, x).sum(dtype=float)
    rows = samples.shown_rows(data.train)
    return Projection(variance, components, centre, data.encoding.unit, rows)


def _top_singular_vectors(x: Array) -> tuple[Array, Array]:
    """Returns the first two right singular vectors of `x`, and their squared singular values.

    The method is block Lanczos on the shorter side of `x`. It takes a tenth of the time that
    importing scikit-learn's PCA would.
    """
    is_wide = x.shape[1] > len(x)
    tall = x.T if is_wide else x
    start = random_stream(0, "pca").standard_normal((tall.shape[1], BLOCK_SIZE)).astype(x.dtype)
    basis = np.linalg.qr(start).Q
    projected, squares = tall @ basis, np.zeros(1)
    for rounds in range(MAX_ROUNDS + 1):
        values, vectors = np.linalg.eigh(projected.T @ projected)
        before, squares, best = squares, values[::-1][:2].clip(0), vectors[:, ::-1][:, :2]
        has_converged = (squares - before <= TOLERANCE * squares).all()
        if has_converged or rounds == MAX_ROUNDS or basis.shape[1] == len(basis):
            break
        extended = np.hstack([basis, (projected[:, -BLOCK_SIZE:].T @ tall).T])
        block = np.linalg.qr(extended).Q[:, basis.shape[1] :]
        basis, projected = np.hstack([basis, block]), np.hstack([projected, tall @ block])
    found = np.linalg.qr((projected if is_wide else basis) @ best).Q.T
    # The sign of a component is arbitrary. As in scikit-learn, its largest entry is made positive.
    largest = found[np.arange(len(found)), np.abs(found).argmax(axis=1)]
    return found * np.sign(largest)[:, None], squares


def set_up_axes(ax: Axes, data: Dataset, projection: Projection, rows: Array) -> Array:
    """Fits the axes to these training rows, and returns the rows' coordinates."""
    xy = projection.transform(data.train.x[rows])
    ax.set_xlabel(f"component 1 ({projection.variance[0]:.1%} of the variance)")
    ax.set_ylabel(f"component 2 ({projection.variance[1]:.1%} of the variance)")
    ax.update_datalim(xy)
    ax.autoscale_view()
    ax.set_autoscale_on(False)  # the marks of a run must not move the axes
    return xy


def _draw_rings(ax: Axes, xy: Array, wrong: Array) -> list[Mark]:
    size = 22 if len(xy) <= 8 else 12 if wrong.sum() < 60 else 8
    return [*ax.plot(*xy[wrong].T, **samples.RING, markersize=size)]


def _canvas(data: Dataset, projection: Projection) -> tuple[Canvas, Axes, Array]:
    canvas = samples.titled_canvas("The first two principal components", data)
    ax = canvas.axes()
    samples.class_legend(ax, data, samples.MISTAKE_ENTRY)
    xy = set_up_axes(ax, data, projection, projection.shown_rows)
    samples.draw_points(ax, xy, data.train.y[projection.shown_rows])
    return canvas, ax, xy


def plot(run: Result, memo: Memo) -> Drawing:
    """Shows training rows along the two components, with a ring around each mistake."""
    projection = memo.of(project, run.data)
    canvas, ax, xy = memo.of(_canvas, run.data, projection)
    wrong = run.training.wrong[projection.shown_rows]
    subtitle = f"{len(xy):,} training rows; the model gets {wrong.sum():,} of them wrong"
    return Drawing(canvas, subtitle, _draw_rings(ax, xy, wrong))


def panel(ax: Axes, run: Result, projection: Projection) -> ModelPanel:
    """Sets up the plot for a replay. This panel works for any model that can score rows."""
    rows = projection.shown_rows[:: math.ceil(len(projection.shown_rows) / MAX_ROWS_PER_FRAME)]
    xy = set_up_axes(ax, run.data, projection, rows)
    x, y = run.examples.train.x[rows], run.examples.train.y[rows]
    samples.draw_points(ax, xy, run.data.train.y[rows])
    ax.set_title(f"{len(rows):,} training rows, with the mistakes ringed", size=11)
    return lambda model: _draw_rings(ax, xy, decide(model.predictor.scores(x)) != y)
