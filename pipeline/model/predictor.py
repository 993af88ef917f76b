"""A predictor is what a learner makes. It scores rows of features, and is stored as arrays."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .encoding import Array
from .estimates import UNDECIDED, Estimate
from .sparse import is_sparse


class Support(NamedTuple):
    """The training rows that a predictor keeps."""

    x: Array  # the rows, after the transforms
    weight: Array  # how much each row counts, in any unit


class Predictor(ABC):
    """A subclass implements the first three methods, and is listed in `model.PREDICTORS`."""

    kind: ClassVar[str]  # the predictor's name in stored files
    packages: ClassVar[tuple[str, ...]] = ()  # the packages that `scores` needs, beside NumPy
    sums_in_float64: ClassVar[bool] = False  # `scores` does, so an estimate may be that precise

    @property
    def takes_sparse(self) -> bool:
        """Whether `scores` takes sparse rows as they are. If not, it is given dense ones."""
        return False

    @abstractmethod
    def scores(self, x: Array) -> Array:
        """Returns a row for each row of `x`: one column for two classes, or else one for each."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Returns the arrays from which `from_arrays` can make the predictor again."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        """`unit` is the value that stands for 1 among the features, such as 255 for pixel bytes."""

    def estimate(self, x: Array) -> Estimate | None:
        """Returns nearly the scores of dense rows, if the predictor has a faster way to those."""
        return None

    def classes(self, x: Array) -> Array:
        """Returns the classes that `scores` gives, with UNDECIDED where a score is not finite."""
        if is_sparse(x) or (estimate := self.estimate(x)) is None:
            return self.exact_classes(x if is_sparse(x) else np.ascontiguousarray(x))
        found = estimate.classes()
        if len(close := np.flatnonzero(found == UNDECIDED)):
            if self.sums_in_float64 and x.dtype != np.float64:  # that has a much tighter bound
                found[close] = self.classes(x[close].astype(np.float64))
            else:
                found[close] = self.exact_classes(np.ascontiguousarray(x[close]))
        return found

    def exact_classes(self, x: Array) -> Array:
        return _finite_classes(np.asarray(self.scores(x), np.float64).reshape(x.shape[0], -1))

    def winners(self, x: Array) -> Array:
        """Returns two columns: each row's class, as `classes` gives it, and its highest score."""
        z = np.asarray(self.scores(x), np.float64).reshape(x.shape[0], -1)
        return np.column_stack([_finite_classes(z), z.max(axis=1)])

    def batch_size(self, rows: int) -> int:
        """Returns how many predictors of this kind `scores_of_each` should get for so many rows."""
        return 1

    @classmethod
    def scores_of_each(cls, predictors: Sequence[Self], x: Array) -> list[Array]:
        """Scores several predictors of one training. A subclass may read the rows only once."""
        return [predictor.scores(x) for predictor in predictors]

    def rescaled(self, z: Array) -> Array:
        """Returns scores as users see them. Classes are decided first, so rounding flips none."""
        return z

    @property
    def sha256(self) -> str:
        return digest(self.arrays())

    # The plots ask for the following, and a predictor that lacks one returns None. Weights apply
    # to features that are scaled to a unit of 1, and have the bias last.

    def class_weights(self) -> Array | None:
        """Returns a row of weights for each column of the scores, if the predictor is linear."""
        return None

    def hidden_weights(self) -> Array | None:
        """Returns a row of weights for each unit of the first hidden layer."""
        return None

    def support(self) -> Support | None:
        """Returns the support vectors."""
        return None


def decide(z: Array) -> Array:
    """Returns class indices. One score means class 0 if z ≥ 0. Of several, the highest wins."""
    return (z[:, 0] < 0).astype(np.intp) if z.shape[1] == 1 else np.asarray(z.argmax(axis=1))


def _finite_classes(z: Array) -> Array:
    return np.where(np.isfinite(z).all(axis=1), decide(z), UNDECIDED)


def digest(arrays: Mapping[str, Array]) -> str:
    """Returns a SHA-256 of the arrays' names, shapes and values, the same on every machine."""
    found = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        found.update(f"{name}{array.shape}{array.dtype.name}".encode())
        found.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return found.hexdigest()
