"""Can the two classes be separated? An answer counts only with a proof that was checked.

Multiply each example, bias included, by its label ±1. The point of their convex hull nearest the
origin settles it. If that point is not the origin, it is the separating vector with the widest
margin, and its length is that margin. If it is the origin, the same mixture of examples gives a
point in the hulls of both classes, and no hyperplane can have that point on both sides.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from pipeline.datasets.data import Dataset, Examples, blocks, check_dense
from pipeline.model import Array
from pipeline.model.sparse import dense, is_sparse
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput

TOLERANCE = 1e-10  # how closely the hulls must meet, as a share of each feature's spread
MAX_RANK = 2_000  # the limit on the smaller of rows and features. The cost grows with its cube
MAX_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Separable:
    vector: Array  # it has length 1 and the bias last, and puts every row strictly on its side
    margin: float  # the margin that this vector reaches
    widest: bool  # whether it is proved that no vector has a margin that is wider by 0.1%
    radius: float  # the length of the longest example

    @property
    def mistake_bound(self) -> float:
        """Novikoff's bound on the updates from zero weights, with no `train.margin`."""
        return float(np.floor((self.radius / self.margin) ** 2 * (1 + 1e-9)))


@dataclass(frozen=True, eq=False)
class Inseparable:
    point: Array  # a point that lies in the convex hulls of both classes
    rows: Array  # the training rows of which the point is a mixture
    shares: Array  # the weight of each of those rows. They add up to 1 in each class
    gap: float  # the distance between the two classes' mixtures, measured as TOLERANCE is


@dataclass(frozen=True)
class Undecided:
    """Neither proof held up in floating point."""


Outcome = Separable | Inseparable | Undecided


def check_applies(data: Dataset, features: int) -> None:
    if len(data.classes) > 2:
        raise BadInput(
            f"report.separability is for two classes, and this data has {len(data.classes)}. "
            "Pick two with dataset.pair (for digits, dataset=mnist_pair)."
        )
    if min(len(data.train), features) > MAX_RANK:
        raise BadInput(
            f"report.separability takes up to {MAX_RANK:,} rows or up to {MAX_RANK:,} features, "
            f"and this data has {len(data.train):,} and {features:,}. Use fewer of either."
        )
    if is_sparse(data.train.x):
        way_out = "Leave it out, or lower dataset.train_size."
        check_dense("report.separability", len(data.train), features, way_out)


def decide(examples: Examples) -> Outcome:
    """Looks for a proof on the data as it is and, if that fails, on rescaled columns."""
    examples = replace(examples, x=dense(examples.x))
    t = np.where(examples.y == 0, 1.0, -1.0)
    signed = np.empty((len(t), examples.x.shape[1] + 1))
    signed[:, :-1], signed[:, -1] = examples.x, examples.bias
    signed *= t[:, None]  # exact, so that the proofs are about the data itself

    with np.errstate(all="ignore"):  # a result that overflows fails its check
        rows, shares, vector = _nearest_point(signed)
        upper = float(np.linalg.norm(shares @ signed[rows]))  # no margin is wider
        answer = _separates(signed, vector, upper, examples.bias) or _common_point(
            examples, rows, shares
        )
        for quantile in (0.0, 0.25):  # scale by the range, and then by the interquartile range
            if answer:
                break
            low, centre, high = np.quantile(examples.x, [quantile, 0.5, 1 - quantile], axis=0)
            spread = np.where(high > low, high - low, np.ptp(examples.x, axis=0))
            spread = np.where(spread > 0, spread, 1.0)
            rescaled = (
                np.column_stack([(examples.x - centre) / spread, np.ones(len(t))]) * t[:, None]
            )
            lengths = np.linalg.norm(rescaled, axis=1)
            rows, shares, vector = _nearest_point(rescaled / lengths[:, None])
            slopes = vector[:-1] / spread
            vector = np.append(slopes, (vector[-1] - slopes @ centre) / examples.bias)
            answer = _separates(signed, vector, upper, examples.bias) or _common_point(
                examples, rows, shares / lengths[rows]
            )
    return answer or Undecided()


def _nearest_point(points: Array) -> tuple[Array, Array, Array]:
    """Returns the rows and shares of the hull's point nearest the origin, and the direction to it.

    It solves non-negative least squares on a working set of rows. Each round adds to that set the
    rows that violate the current margin most.
    """
    from scipy.linalg import lstsq
    from scipy.optimize import nnls

    size = max(points.max(), -points.min()) * np.sqrt(points.shape[1])
    rows, shares, vector = np.arange(1), np.ones(1), points.mean(axis=0)
    if not np.isfinite(size):
        return rows, shares, vector
    # A row that owes its violation to a rare feature helps little, so such rows are added later.
    commonness = np.einsum("ij,ij->j", points, points)
    rarity = np.sqrt(np.einsum("ij,ij,j->i", points, points, 1 / np.maximum(commonness, 1e-300)))
    worst = np.argsort(points @ vector, kind="stable")[:100]
    working = earlier = worst
    for _ in range(MAX_ROUNDS):
        progress.report("Testing separability", 0, None)
        chosen = points[working] / size
        chosen = chosen[:, chosen.any(axis=0)]
        system = np.vstack([chosen.T, np.ones(len(working))])
        target = np.append(np.zeros(chosen.shape[1]), 1.0)
        try:
            solution, residual = nnls(system, target, maxiter=30 * len(working))
        except RuntimeError:  # the solver did not converge
            break
        rows, shares = working[solution > 0], solution[solution > 0] / solution.sum()
        vector = shares @ points[rows]
        if residual < 1e-14:
            break
        if is_close := residual < 1e-6:  # then that sum cancels, so we solve for the direction
            vector = lstsq(points[rows], np.ones(len(rows)), lapack_driver="gelsy")[0]
        heights = points @ vector
        shortfall = heights[rows].min() - heights
        violators = np.flatnonzero(shortfall > 1e-6 * abs(heights[rows].min()))
        if not len(violators):
            break
        worst = violators[np.argsort(-(shortfall / rarity)[violators], kind="stable")]
        latest = np.union1d(rows, worst[: max(100, len(rows))])
        # Near the origin, rows that were just dropped are soon needed again.
        working, earlier = np.union1d(latest, earlier) if is_close else latest, latest
    return rows, shares, vector


def _separates(signed: Array, vector: Array, upper: float, unit: float) -> Separable | None:
    """Checks the vector on every row, in exact fractions wherever rounding could decide."""
    vector = vector / np.abs(vector).max()
    vector = vector / np.linalg.norm(vector)
    heights = signed @ vector
    if not np.isfinite(heights).all() or heights.min() <= 0:
        return None
    lengths = np.sqrt(np.einsum("ij,ij->i", signed, signed))
    sizes = np.concatenate([np.abs(block) @ np.abs(vector) for block in blocks(signed)])
    floor = heights - 2 * len(vector) * np.finfo(float).eps * sizes  # allows for the worst rounding
    for row in np.flatnonzero(floor < 0.999 * heights):
        floor[row] = sum(
            Fraction(a) * Fraction(b) for a, b in zip(signed[row], vector, strict=True)
        )
    margin = float(floor.min())
    if not margin > 0:
        return None
    return Separable(vector, margin / unit, margin >= 0.999 * upper, float(lengths.max()) / unit)


def _common_point(examples: Examples, rows: Array, shares: Array) -> Inseparable | None:
    """Mixes each class's rows by their shares, and checks that both give the same point."""
    real = shares > 1e-12 * shares.max()
    rows, shares = rows[real], shares[real]
    positive = examples.y[rows] == 0
    if positive.all() or not positive.any():
        return None
    shares = shares / np.where(positive, shares[positive].sum(), shares[~positive].sum())
    x = examples.x[rows].astype(np.float64)
    centre = x[shares.argmax()]
    difference = np.where(positive, shares, -shares) @ (x - centre)
    # The spread counts each row by the root of its share, so that an outlier with a tiny share
    # can't make a real gap look small.
    spread = (np.sqrt(shares)[:, None] * np.abs(x - centre)).max(axis=0)
    gap = float((np.abs(difference) / np.where(spread > 0, spread, 1.0)).max())
    if not gap <= TOLERANCE:
        return None
    return Inseparable(shares[positive] @ x[positive] / examples.bias, rows, shares, gap)


def metrics(answer: Outcome) -> dict[str, float]:
    if isinstance(answer, Separable):
        found = {"data/separable": 1.0, "data/mistake_bound": answer.mistake_bound}
        found |= {"data/max_margin": answer.margin} if answer.widest else {}
        return {name: value for name, value in found.items() if np.isfinite(value)}
    return {"data/separable": 0.0} if isinstance(answer, Inseparable) else {}


def proof(answer: Outcome) -> dict[str, Any]:
    """Returns the outcome as plain data, which anyone can check."""
    fields = {name: np.asarray(value).tolist() for name, value in vars(answer).items()}
    tolerance = {"tolerance": TOLERANCE} if isinstance(answer, Inseparable) else {}
    return {"answer": type(answer).__name__.lower(), **fields, **tolerance}
