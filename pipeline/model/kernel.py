"""The kernel perceptron's predictor. Each support vector's vote is weighted by a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .encoding import Array
from .maths import exp_minus, product, product_of_bytes, squares
from .predictor import Predictor, Support


class Kernel(NamedTuple):
    """The similarity of two rows, computed from their dot product and the `norms` of both."""

    degree: int  # the degree of `poly`, or 0 for `rbf`
    gamma: float
    unit_squared: float  # the square of the value that stands for 1 among the features

    @property
    def unit(self) -> float:
        """The value that stands for 1 among the similarities. A plain dot product is unscaled."""
        return self.unit_squared if self.degree == 1 else 1.0

    def norms(self, x: Array) -> Array:
        """Returns each row's `x · x` for `rbf`, and the inverse of its length for `poly`."""
        if self.degree == 0:
            return squares(x)
        if self.degree == 1:
            return np.ones(len(x))
        return np.asarray(1 / np.sqrt(self.gamma * squares(x) + self.unit_squared))

    def of(self, dots: Array, a: Array, b: Array) -> Array:
        """Returns the similarities of rows with the dot products `dots` and the norms `a`, `b`."""
        if self.degree == 0:
            return exp_minus(np.maximum(a + b - 2 * dots, 0) * (self.gamma / self.unit_squared))
        cosine = (self.gamma * dots + self.unit_squared) * a * b
        similarity = cosine.copy()
        for _ in range(self.degree - 1):
            similarity *= cosine
        return similarity


@dataclass(frozen=True, eq=False)
class SupportVectors(Predictor):
    """A score is `Σ votes[i] · kernel(vectors[i], x)`, and users see it times `scale`."""

    kind = "kernel"

    kernel: Kernel
    vectors: Array
    votes: Array  # whole numbers: a row for each vector, and a column for each score
    scale: float

    def scores(self, x: Array) -> Array:
        x = self.as_bytes_if_exact(x)
        z = np.zeros((len(x), self.votes.shape[1]))
        for start in range(0, len(x), 512):
            z[start : start + 512] = self._scores(x[start : start + 512]).T
        return z

    @cached_property
    def _vector_norms(self) -> Array:
        return self.kernel.norms(self.vectors)

    def as_bytes_if_exact(self, x: Array) -> Array:
        """Returns the rows as bytes if they and the vectors fit in bytes, which is faster."""
        if x.shape[1] != self.vectors.shape[1]:
            raise ValueError("The model's support vectors are not as long as its rows.")
        if self.vectors.dtype != np.uint8 or x.dtype == np.uint8:
            return x
        with np.errstate(invalid="ignore"):
            whole = x.astype(np.uint8)
        return whole if np.array_equal(whole, x) else x

    def _scores(self, x: Array) -> Array:
        """Returns a column for each row. Votes are added in order, a few vectors at a time."""
        used, norms = np.flatnonzero(x.any(axis=0)), self.kernel.norms(x)
        is_bytes = x.dtype == self.vectors.dtype == np.uint8
        kind, multiply = (np.float32, product_of_bytes) if is_bytes else (np.float64, product)
        columns = x[:, used].T.astype(kind, "C")
        z, step = np.zeros((self.votes.shape[1], len(x))), min(2**16 // len(x), 4096)
        for start in range(0, len(self.vectors), step):
            some = slice(start, start + step)
            dots = multiply(self.vectors[some].take(used, axis=1).astype(kind), columns)
            similarity = self.kernel.of(dots, norms, self._vector_norms[some, None])
            for k, votes in enumerate(self.votes[some].T):
                voting = np.flatnonzero(votes)
                terms = np.vstack([z[k], similarity[voting] * votes[voting, None]])
                z[k] = terms.cumsum(axis=0)[-1]  # unlike `sum`, this adds in a fixed order
        return z

    def rescaled(self, z: Array) -> Array:
        return z * self.scale

    def support(self) -> Support:
        return Support(self.vectors, np.abs(self.votes).sum(axis=1))

    def arrays(self) -> dict[str, Array]:
        return {
            "kernel": np.array([self.kernel.degree, self.kernel.gamma], np.float64),
            "vectors": self.vectors,
            "votes": self.votes,
            "scale": np.array(self.scale),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        degree, gamma = arrays["kernel"].tolist()
        kernel = Kernel(int(degree), gamma, unit**2)
        vectors, votes = arrays["vectors"], arrays["votes"]
        if not vectors.ndim == votes.ndim == 2 or len(vectors) != len(votes):
            raise ValueError("It is damaged.")
        return cls(kernel, vectors, votes, float(arrays["scale"]))
