"""Principal component analysis (PCA), and the plot of the rows along the first two components."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset, random_stream
from pipeline.evaluation.result import Result
from pipeline.model import Array
from pipeline.model.predictor import decide
from pipeline.model.sparse import Matrix, dense, is_sparse, with_values
from pipeline.plots import samples
from pipeline.plots.canvas import Canvas, Drawing, Mark, ModelPanel
from pipeline.runtime.memo import Memo

# On data with more values than this, the PCA is fitted to a sample. A pair of digits has fewer.
MAX_VALUES = 2**24
MAX_STORED_VALUES = 2**17  # the same for sparse rows
BLOCK_SIZE, MAX_ROUNDS = 8, 8  # of the Lanczos iteration
TOLERANCE = 1e-4  # the iteration ends when a round adds less than this share to both variances
SKETCH_ROWS = 1000  # the rows of a large matrix are added up into so many, for a first guess
MAX_ROWS_PER_FRAME = 400  # of a replay


@dataclass(frozen=True, eq=False)
class Projection:
    """The first two principal components of the training rows."""

    variance: Array  # the share of the total variance that each component explains
    components: Array  # one row for each component
    centre: Array
    unit: float
    shown_rows: Array  # the indices of the training rows that plots show

    def transform(self, x: Matrix) -> Array:
        if is_sparse(x):  # centring would fill in the zeros
            return np.asarray((x @ self.components.T - self.components @ self.centre) / self.unit)
        return np.asarray((x - self.centre) @ self.components.T / self.unit)


def project(data: Dataset) -> Projection:
    x, (count, width) = data.train.x, data.train.x.shape
    most = MAX_STORED_VALUES * count // max(x.nnz, 1) if is_sparse(x) else MAX_VALUES // width
    if count > (limit := max(100, most)):
        x = x[np.sort(random_stream(0, "pca").permutation(count)[:limit])]
    variance, components, centre = np.zeros(2), np.zeros((2, width)), np.zeros(width)
    columns: Array | slice = slice(None)
    if is_sparse(x) and x.nnz:  # a column that is all zero is no part of any component
        columns = np.unique(x.indices)
        x = x[:, columns]
    ranges = dense(x.max(axis=0)).astype(float) - dense(x.min(axis=0))
    if 0 < (scale := float(ranges.max())) < np.inf:
        # The values are scaled down first, so that their squares cannot overflow.
        centred, mean, total = _centred(x, scale, np.float32 if data.encoding.image else np.float64)
        found, squares = _top_singular_vectors(centred)
        components[: len(found), columns], centre[columns] = found, mean * scale
        variance[: len(found)] = squares / total
    rows = samples.shown_rows(data.train)
    return Projection(variance, components, centre, data.encoding.unit, rows)


def _centred(x: Matrix, scale: float, kind: type) -> tuple[Matrix, Array, float]:
    """Returns `x / scale` less its mean row, that mean, and the sum of the squares of the first.

    Centred rows are no longer sparse, so for sparse rows this gives an operator that subtracts the
    mean after each product.
    """
    if not is_sparse(x):
        x = np.divide(x, scale, dtype=kind)
        mean = x.mean(axis=0)
        x -= mean
        return x, mean, np.einsum("ij,ij->i", x, x).sum(dtype=float)
    from scipy.sparse.linalg import aslinearoperator as operator

    x = with_values(x, np.divide(x.data, scale, dtype=np.float64))
    mean, count = x.mean(axis=0), x.shape[0]
    zeros = count - np.bincount(x.indices, minlength=len(mean))
    total = np.square(x.data - mean[x.indices]).sum() + zeros @ np.square(mean)
    return operator(x) - operator(np.ones((count, 1))) @ operator(mean[None]), mean, total


def _top_singular_vectors(x: Matrix) -> tuple[Array, Array]:
    """Returns the first two right singular vectors of `x`, and their squared singular values.

    The method is block Lanczos on the shorter side of `x`. It takes a tenth of the time that
    importing scikit-learn's PCA would.
    """
    is_wide = x.shape[1] > x.shape[0]
    tall = x.T if is_wide else x
    start = random_stream(0, "pca").standard_normal((tall.shape[1], BLOCK_SIZE)).astype(x.dtype)
    if isinstance(tall, np.ndarray) and len(tall) >= 4 * SKETCH_ROWS and len(start) > BLOCK_SIZE:
        # Sums of centred rows have about the same components, so starting from those saves rounds.
        # Two vectors stay random, to find a component that the sums lack.
        groups = tall[: len(tall) - len(tall) % SKETCH_ROWS].reshape(-1, SKETCH_ROWS, len(start))
        start[:, :-2] = _lanczos(groups.sum(axis=0), start, 100 * TOLERANCE)[0][:, :-2]
    right, left, squares = _lanczos(tall, start, TOLERANCE)
    found = np.linalg.qr((left if is_wide else right)[:, :2]).Q.T
    # The sign of a component is arbitrary. As in scikit-learn, its largest entry is made positive.
    largest = found[np.arange(len(found)), np.abs(found).argmax(axis=1)]
    return found * np.sign(largest)[:, None], squares


def _lanczos(tall: Matrix, start: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """Returns right singular vectors, `tall` times those, and the top 2 squared singular values."""
    basis = np.linalg.qr(start).Q
    projected, squares = tall @ basis, np.zeros(1)
    for rounds in range(MAX_ROUNDS + 1):
        values, vectors = np.linalg.eigh(projected.T @ projected)
        before, squares, best = squares, values[::-1][:2].clip(0), vectors[:, ::-1][:, :BLOCK_SIZE]
        has_converged = (squares - before <= tolerance * squares).all()
        if has_converged or rounds == MAX_ROUNDS or basis.shape[1] == len(basis):
            break
        extended = np.hstack([basis, (projected[:, -BLOCK_SIZE:].T @ tall).T])
        block = np.linalg.qr(extended).Q[:, basis.shape[1] :]
        basis, projected = np.hstack([basis, block]), np.hstack([projected, tall @ block])
    return basis @ best, projected @ best, squares


def set_up_axes(ax: Axes, data: Dataset, projection: Projection, rows: Array) -> Array:
    """Fits the axes to these training rows, and returns the rows' coordinates."""
    xy = projection.transform(data.train.x[rows])
    ax.set_xlabel(f"component 1 ({projection.variance[0]:.1%} of the variance)")
    ax.set_ylabel(f"component 2 ({projection.variance[1]:.1%} of the variance)")
    ax.ignore_existing_data_limits = True
    ax.update_datalim(xy)
    ax.set_autoscale_on(True)
    ax.autoscale_view()
    ax.set_autoscale_on(False)  # the marks of a run must not move the axes
    return xy


def _draw_rings(ax: Axes, xy: Array, wrong: Array) -> list[Mark]:
    size = 22 if len(xy) <= 8 else 12 if wrong.sum() < 60 else 8
    return [*ax.plot(*xy[wrong].T, **samples.RING, markersize=size)]


def _canvas(has_mistakes: bool) -> tuple[Canvas, Axes]:
    """A sweep keeps a canvas for each of the two legends, so that neither is drawn again."""
    canvas = Canvas()
    return canvas, canvas.axes()


def _show_rows(ax: Axes, data: Dataset, projection: Projection, has_mistakes: bool) -> list[Artist]:
    """Replaces whatever rows the axes showed before."""
    for line in list(ax.lines):
        line.remove()
    xy = set_up_axes(ax, data, projection, projection.shown_rows)
    samples.draw_points(ax, xy, data.train.y[projection.shown_rows])
    entries = [samples.MISTAKE_ENTRY] if has_mistakes else []
    return [ax.xaxis, ax.yaxis, *ax.lines, samples.class_legend(ax, data, *entries)]


def _shown_points(data: Dataset, projection: Projection) -> Array:
    return projection.transform(data.train.x[projection.shown_rows])


def plot(run: Result, memo: Memo) -> Drawing:
    """Shows training rows along the two components, with a ring around each mistake."""
    projection = memo.of(project, run.data)
    wrong = run.training.wrong[projection.shown_rows]
    has_mistakes = bool(wrong.any())
    canvas, ax = memo.of(_canvas, has_mistakes, keep=2)
    title = samples.title_with_name("The first two principal components", run.data)
    canvas.adapt(title, _show_rows, ax, run.data, projection, has_mistakes)
    xy = memo.of(_shown_points, run.data, projection)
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
