"""Support vectors, which vote for a row as far as a kernel finds them alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .encoding import Array
from .maths import decay, product, product_of_bytes, squares
from .predictor import Predictor, Support


class Kernel(NamedTuple):
    """How alike two rows are, from their dot product and a `size` of each."""

    degree: int  # of `poly`, or 0 for `rbf`
    gamma: float
    one: float  # the square of the value that stands for 1 among the features

    @property
    def unit(self) -> float:
        """The value that stands for 1 among its results: a plain dot product stays whole."""
        return self.one if self.degree == 1 else 1.0

    def sizes(self, x: Array) -> Array:
        """For `rbf` each row's `x · x`, and for `poly` the factor that brings it to length 1."""
        if self.degree == 0:
            return squares(x)
        if self.degree == 1:
            return np.ones(len(x))
        return np.asarray(1 / np.sqrt(self.gamma * squares(x) + self.one))

    def of(self, dots: Array, a: Array, b: Array) -> Array:
        if self.degree == 0:
            return decay(np.maximum(a + b - 2 * dots, 0) * (self.gamma / self.one))
        cosine = (self.gamma * dots + self.one) * a * b
        alike = cosine.copy()
        for _ in range(self.degree - 1):
            alike *= cosine
        return alike


@dataclass(frozen=True, eq=False)
class SupportVectors(Predictor):
    """A score is `Σ votes[i] · kernel(vectors[i], x)`, and users get it times `scale`."""

    kind = "kernel"

    kernel: Kernel
    vectors: Array
    votes: Array  # whole numbers: a row for each vector, and a column for each score
    scale: float

    def scores(self, x: Array) -> Array:
        x = self.narrowed(x)
        z = np.zeros((len(x), self.votes.shape[1]))
        for start in range(0, len(x), 512):
            z[start : start + 512] = self._scores(x[start : start + 512]).T
        return z

    @cached_property
    def _own_sizes(self) -> Array:
        return self.kernel.sizes(self.vectors)

    def narrowed(self, x: Array) -> Array:
        """As bytes, if the rows fit them and the vectors do. The scores are the same, sooner."""
        if x.shape[1] != self.vectors.shape[1]:
            raise ValueError("The model's support vectors are not as long as its rows.")
        if self.vectors.dtype != np.uint8 or x.dtype == np.uint8:
            return x
        with np.errstate(invalid="ignore"):
            whole = x.astype(np.uint8)
        return whole if np.array_equal(whole, x) else x

    def _scores(self, x: Array) -> Array:
        """A column for each row. The votes are added in order, from a few vectors at a time."""
        used, sizes = np.flatnonzero(x.any(axis=0)), self.kernel.sizes(x)
        is_bytes = x.dtype == self.vectors.dtype == np.uint8
        kind, multiply = (np.float32, product_of_bytes) if is_bytes else (np.float64, product)
        columns = x[:, used].T.astype(kind, "C")
        z, step = np.zeros((self.votes.shape[1], len(x))), min(2**16 // len(x), 4096)
        for start in range(0, len(self.vectors), step):
            some = slice(start, start + step)
            dots = multiply(self.vectors[some].take(used, axis=1).astype(kind), columns)
            alike = self.kernel.of(dots, sizes, self._own_sizes[some, None])
            for k, votes in enumerate(self.votes[some].T):
                voting = np.flatnonzero(votes)
                z[k] = np.vstack([z[k], alike[voting] * votes[voting, None]]).cumsum(axis=0)[-1]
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
