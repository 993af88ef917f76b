"""A picture of the proof that a hyperplane can, or cannot, separate two classes."""

import numpy as np
from matplotlib.axes import Axes

from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.result import Result
from pipeline.evaluation.separability import Inseparable, Separable
from pipeline.model import Array
from pipeline.model.linear import Linear
from pipeline.plots import pca, samples
from pipeline.plots.canvas import FULL_WIDTH, Drawing, Mark
from pipeline.plots.samples import ImageGrid, in_original_units
from pipeline.plots.style import LineStyle, colour, is_narrow, label_text, point_style
from pipeline.runtime.memo import Memo

PLANE: LineStyle = {"color": "black", "linewidth": 0.8}
STAR: LineStyle = point_style(0) | {"color": "black", "marker": "*", "markersize": 16}


def applies(run: Result) -> bool:
    return isinstance(run.proof, Separable | Inseparable)


def plot(run: Result, memo: Memo) -> Drawing:
    """The proof depends on the data alone, so the jobs of a sweep share the whole drawing."""
    data, proof, degree = run.data, run.proof, run.model.degree
    features = f" with features of degree {degree}" if degree > 1 else ""
    if not run.model.keeps_columns:
        features = " with transformed features"
    is_2d = samples.is_2d(run) and not features
    if isinstance(proof, Separable):
        projection = memo.of(pca.project, data)
        return memo.of(_separable, data, run.examples.train, proof, features, is_2d, projection)
    assert isinstance(proof, Inseparable)
    return memo.of(_inseparable, data, proof, features, is_2d)


def _separator(is_2d: bool) -> str:
    return "line" if is_2d else "hyperplane"


def _separable(
    data: Dataset,
    examples: Examples,
    proof: Separable,
    features: str,
    is_2d: bool,
    projection: pca.Projection,
) -> Drawing:
    """Shows each training row's distance from the hyperplane, against its first component."""
    plane = Linear(proof.vector[None], 1.0, examples.bias)
    distance = plane.scores(examples.x)[:, 0] / examples.bias
    canvas = samples.titled_canvas(f"Separable{features}", data)
    ax = canvas.axes()
    size, alpha = (3, 0.5) if len(distance) > 1000 else (9, 1)
    for k in (0, 1):
        # All the rows near the plane are drawn, and a sample of the others.
        rows = np.flatnonzero(examples.y == k)
        rows = rows[np.argsort(np.abs(distance[rows]))]
        rows = np.concatenate([rows[:2000], rows[2000 :: 1 + len(rows) // 5000]])
        height = data.train.x[rows] @ projection.components[0] / data.encoding.unit
        ax.plot(distance[rows], height, **point_style(k), markersize=size, alpha=alpha)
    ax.axvline(0, **PLANE)
    ax.set(
        xlabel=f"distance from the proof's {_separator(is_2d)}, which is not the model's",
        ylabel="principal component 1",
    )
    samples.class_legend(ax, data, (f"the {_separator(is_2d)}", PLANE))
    claim = f"lie on their own side, by {proof.margin:.3g} or more"
    return Drawing(canvas, f"All {len(distance):,} training rows {claim}")


def _inseparable(data: Dataset, proof: Inseparable, features: str, is_2d: bool) -> Drawing:
    """Shows the rows of each class whose weighted means, or mixes, are the same point."""
    canvas = samples.titled_canvas(f"Not separable{features}", data)
    ax = canvas.axes(FULL_WIDTH) if data.encoding.image else canvas.axes()
    mixes, marks = [], []
    for k in (0, 1):
        is_own = data.train.y[proof.rows] == k
        order = np.argsort(-proof.shares[is_own])
        mixes.append((proof.rows[is_own][order], proof.shares[is_own][order]))
    if data.encoding.image:
        marks = _draw_mixed_images(ax, data, mixes)
    elif is_2d:
        samples.set_up_2d_axes(ax, data)
        shown = np.union1d(samples.shown_rows(data.train), proof.rows)
        samples.draw_points(ax, in_original_units(data, data.train.x[shown]), data.train.y[shown])
        for k, (rows, _) in enumerate(mixes):
            corners = in_original_units(data, data.train.x[rows])
            ax.fill(*corners.T, facecolor=(colour(k), 0.2), edgecolor=colour(k), linewidth=2)
        ax.plot(*in_original_units(data, proof.point[None]).T, **STAR)
        samples.class_legend(ax, data, ("in both hulls", STAR))
    else:
        for k, (rows, shares) in enumerate(mixes):
            ax.plot(rows, shares, **point_style(k), markersize=9)
        ax.set(xlabel="training row, from 0", ylabel="share of its class's mix", ylim=(0, None))
        samples.class_legend(ax, data)
    subtitle = (
        f"A mix of one class equals a mix of the other, so no {_separator(is_2d)} separates them"
    )
    return Drawing(canvas, subtitle, marks)


def _draw_mixed_images(ax: Axes, data: Dataset, mixes: list[tuple[Array, Array]]) -> list[Mark]:
    """Draws a line of images for each class. A mix is row indices and shares, the largest first."""
    assert data.encoding.image
    x, columns = data.train.x, 4 if is_narrow() else 8  # the last column holds the mix
    grid = ImageGrid(ax, data.encoding.image, 2, columns, captioned=True)
    ax.set(xlabel="the largest shares of each mix, then the mix", ylabel="training images")
    images, captions = np.full((2 * columns, x.shape[1]), np.nan), []
    for k, (rows, shares) in enumerate(mixes):
        for place, row in enumerate(rows[: columns - 1]):
            images[k * columns + place] = x[row]
            captions += grid.caption(k * columns + place, f"{shares[place]:.1%}")
        last, name = (k + 1) * columns - 1, label_text(data.classes[k], 10)
        images[last] = shares @ x[rows]
        captions += grid.caption(last, f"the mix of {len(rows)}\nof class {name}", 10)
    return [grid.draw(images, np.nanmin(images), np.nanmax(images)), *captions]
