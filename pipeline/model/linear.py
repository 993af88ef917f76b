"""The linear predictor: one perceptron for two classes, or else one for each class."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from .encoding import Array
from .predictor import Predictor

LANES = 16  # fixes the order of every sum: changing it would change the weights of stored runs


@dataclass(frozen=True, eq=False)
class Linear(Predictor):
    """`direction` is the weights before the learning rate and the pixel scale are applied."""

    kind = "linear"

    direction: Array
    rate: float
    unit: float = 1.0

    def scores(self, x: Array) -> Array:
        z = np.empty((len(x), len(self.direction)))
        lanes = LANES if x.shape[1] >= LANES else 1
        step = max(1, 2**16 // (lanes * len(self.direction)))  # the sums then stay in the cache
        for start in range(0, len(x), step):
            z[start : start + step] = dot(self.direction, x[start : start + step], self.unit)
        return z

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
    while half := lanes.shape[1] // 2:
        lanes = lanes[:, :half] + lanes[:, half:]
    z = lanes[:, 0]
    for j in range(blocked, width):
        z += w[:, j] * columns[j]
    return np.asarray(z + w[:, width] * bias).T
