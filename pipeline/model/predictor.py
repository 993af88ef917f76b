"""What every kind of trained thing has in common: it scores rows, and can be stored as arrays."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .encoding import Array


class Support(NamedTuple):
    """The training rows that a predictor keeps."""

    x: Array  # as features
    weight: Array  # how much each counts, in any unit


class Predictor(ABC):
    """Everything outside asks for `scores`, and never looks at what they are computed from."""

    kind: ClassVar[str]  # its name in `PREDICTORS`, and in stored files
    packages: ClassVar[tuple[str, ...]] = ()  # that it needs in order to predict, beside NumPy

    @abstractmethod
    def scores(self, x: Array) -> Array:
        """A row for each row of features: one column for two classes, else one for each class."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """All that is stored of it."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        """`unit` is the value that stands for 1 among the features: 255 for pixel bytes."""

    def batch(self, rows: int) -> int:
        """How many like this one are worth handing to `scores_of_each`, for so many rows."""
        return 1

    @classmethod
    def scores_of_each(cls, predictors: Sequence[Self], x: Array) -> list[Array]:
        """For predictors from one training. Some kinds can share one reading of the rows."""
        return [predictor.scores(x) for predictor in predictors]

    def rescaled(self, z: Array) -> Array:
        """Scores as users get them. Decisions come before this, so its rounding flips none."""
        return z

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays().items()):
            digest.update(f"{name}{array.shape}{array.dtype.name}".encode())
            digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
        return digest.hexdigest()

    # What only some have, for the plots. Weights are on features scaled to 1, with the bias last.

    def class_weights(self) -> Array | None:
        """A row for each column of the scores, if those are planes."""
        return None

    def hidden_weights(self) -> Array | None:
        """A row for each unit of the first hidden layer."""
        return None

    def support(self) -> Support | None:
        return None


def decide(z: Array) -> Array:
    """Class indices: a lone score picks class 0 when z ≥ 0, and of many the highest wins."""
    return (z[:, 0] < 0).astype(np.intp) if z.shape[1] == 1 else np.asarray(z.argmax(axis=1))
