"""The linear predictor: one perceptron for two classes, or else one for each class."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .encoding import Array
from .estimates import Estimate, estimate
from .predictor import Predictor
from .sparse import Matrix, is_sparse, row_numbers

LANES = 16  # fixes the order of every sum: changing it would change the weights of stored runs


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    """`direction` is the weights before the learning rate and the pixel scale are applied."""

    kind = "linear"
    sums_in_float64 = True

    direction: Array
    rate: float
    unit: float = 1.0

    @property
    def takes_sparse(self) -> bool:
        return True

    def scores(self, x: Matrix) -> Array:
        z = np.empty((x.shape[0], len(self.direction)))
        lanes = LANES if x.shape[1] >= LANES else 1
        step = max(1, 2**16 // (lanes * len(self.direction)))  # the sums then stay in the cache
        step, product = (2**11, sparse_dot) if is_sparse(x) else (step, dot)
        for start in range(0, len(z), step):
            z[start : start + step] = product(self.direction, x[start : start + step], self.unit)
        return z

    def estimate(self, x: Array) -> Estimate:
        return estimate(x, self.direction[:, :-1].T, self.direction[:, -1] * self.unit)

    def winners(self, x: Matrix) -> Array:
        """Only the perceptron that wins a row needs to sum it in training's order."""
        if is_sparse(x) or len(self.direction) == 1:
            return super().winners(x)
        found, z = self.classes(x), np.zeros(len(x))
        for k, w in enumerate(self.direction):
            z[found == k] = replace(self, direction=w[None]).scores(x[found == k])[:, 0]
        return np.column_stack([found, z])

    def rescaled(self, z: Array) -> Array:
        return z / self.unit**2 * self.rate

    def class_weights(self) -> Array:
        with np.errstate(over="ignore"):
            return self.direction / self.unit * self.rate

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.class_weights().astype("<f8").tobytes()).hexdigest()

    def arrays(self) -> dict[str, Array]:
        rate = np.array(self.rate)
        return {"weights": self.class_weights(), "direction": self.direction, "rate": rate}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        return cls(arrays["direction"], float(arrays["rate"]), unit)


def dot(w: Array, x: Array, bias: float) -> Array:
    """Returns every row's score under every perceptron, summed in the order that training uses."""
    columns, w = x.T, w[:, :, None]  # NumPy is quickest along long rows
    width = len(columns)
    blocked = width - width % LANES
    lanes = np.zeros((len(w), LANES if blocked else 1, len(x)))
    products = np.empty_like(lanes)
    for j in range(0, blocked, LANES):
        block = columns[j : j + LANES].astype(np.float64, order="C")
        lanes += np.multiply(w[:, j : j + LANES], block, out=products)
    z = _folded(lanes)
    for j in range(blocked, width):
        z += w[:, j] * columns[j]
    return np.asarray(z + w[:, width] * bias).T


def sparse_dot(w: Array, x: Matrix, bias: float) -> Array:
    """Returns the same bits as `dot`, from the stored values alone, as a zero changes no sum.

    `bincount` and `add.at` add their terms from first to last.
    """
    count, width = x.shape
    rows, is_in_lane = row_numbers(x), x.indices < width - width % LANES
    lane = (x.indices % LANES * count + rows)[is_in_lane]
    left_over = np.flatnonzero(~is_in_lane)
    z = np.empty((count, len(w)))
    for k, weights in enumerate(w):
        products = weights[x.indices] * x.data
        lanes = np.bincount(lane, products[is_in_lane], LANES * count)
        z[:, k] = _folded(lanes.reshape(1, LANES, count))[0]
        np.add.at(z[:, k], rows[left_over], products[left_over])
    return np.asarray(z + w[:, width] * bias)


def _folded(lanes: Array) -> Array:
    while half := lanes.shape[1] // 2:
        lanes = lanes[:, :half] + lanes[:, half:]
    return lanes[:, 0]
