"""Support vectors, which vote for a row as far as a kernel finds them alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .encoding import Array
from .maths import decay, product, squares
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
class Voters(Predictor):
    """A score is `Σ votes[i] · kernel(vectors[i], x)`, and users get it times `scale`."""

    kind = "kernel"

    kernel: Kernel
    vectors: Array
    votes: Array  # whole numbers: a row for each vector, and a column for each score
    scale: float

    def scores(self, x: Array) -> Array:
        z = np.zeros((len(x), self.votes.shape[1]))
        if not len(self.vectors):
            return z
        columns, sizes = self.vectors.T.astype(np.float64, "C"), self.kernel.sizes(self.vectors)
        step = max(1, 2**21 // len(self.vectors))
        for start in range(0, len(x), step):
            rows = x[start : start + step].astype(np.float64)
            is_exact = self.vectors.dtype == np.uint8 and (rows == rows.clip(0, 255).round()).all()
            dots = rows @ columns if is_exact else product(rows, columns)
            alike = self.kernel.of(dots, self.kernel.sizes(rows)[:, None], sizes)
            for k, votes in enumerate(self.votes.T):
                if len(voting := np.flatnonzero(votes)):
                    terms = alike[:, voting] * votes[voting]
                    z[start : start + step, k] = terms.cumsum(axis=1)[:, -1]  # in a fixed order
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
        return cls(kernel, arrays["vectors"], arrays["votes"], float(arrays["scale"]))
