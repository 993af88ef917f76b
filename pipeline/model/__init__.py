"""A trained model: its weights, and all that gives them meaning.

This file imports nothing else of the project. Every MLflow model carries a copy of it, and so
predicts exactly as its run did, on a machine without Perceptron Lab.
"""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .encoding import Array, Encoding, canonical

__all__ = ["FORMAT_VERSION", "Array", "Model"]

FORMAT_VERSION = 1
LANES = 16  # fixes the order of every sum: changing it would change the weights of stored runs


def expand(x: Array, unit: float, degree: int) -> tuple[Array, float]:
    """Add products of features up to `degree`. Also gives the value that now stands for 1."""
    if degree == 1:
        return x, unit
    from sklearn.preprocessing import PolynomialFeatures

    products = PolynomialFeatures(degree, include_bias=False)
    with np.errstate(over="ignore", invalid="ignore"):  # the scores are checked
        return np.asarray(products.fit_transform(x.astype(np.float64) / unit)), 1.0


def dot(w: Array, x: Array, bias: float) -> Array:
    """Every row's score under every perceptron, summed in the training kernel's own order."""
    width = x.shape[1]
    blocked = width - width % LANES
    lanes = np.zeros((len(x), len(w), LANES))
    for j in range(0, blocked, LANES):
        lanes += w[:, j : j + LANES] * x[:, None, j : j + LANES]
    while half := lanes.shape[2] // 2:
        lanes = lanes[:, :, :half] + lanes[:, :, half:]
    z = lanes[:, :, 0]
    for j in range(blocked, width):
        z += w[:, j] * x[:, None, j]
    return np.asarray(z + w[:, width] * bias)


def decide(z: Array) -> Array:
    """Class indices: a lone perceptron picks class 0 when z ≥ 0, and of many the highest wins."""
    return (z[:, 0] < 0).astype(np.intp) if z.shape[1] == 1 else np.asarray(z.argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Model:
    """One perceptron for two classes, the positive first, or one for each of many.

    Decisions come from `direction`, the kernel's own numbers. They are free of the learning
    rate and of the pixel scale, so rounding in those can never flip a prediction.

    >>> model = Model(np.array([[1.0, 1.0, -2.0]]), 0.5, ("yes", "no"), Encoding(["a", "b"]))
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.weights.tolist()
    (['yes', 'no'], [[0.5, 0.5, -1.0]])
    """

    direction: Array
    rate: float
    classes: tuple[str, ...]
    encoding: Encoding
    degree: int = 1

    @property
    def unit(self) -> float:
        return self.encoding.unit if self.degree == 1 else 1.0

    @property
    def weights(self) -> Array:
        """The textbook's weights, on scaled features: a row per perceptron, the bias last."""
        with np.errstate(over="ignore"):
            return self.direction / self.unit * self.rate

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.weights.astype("<f8").tobytes()).hexdigest()

    def classify(self, x: Array) -> tuple[Array, Array]:
        """For encoded rows: each one's class index, and its score under every perceptron."""
        if not (finite := np.isfinite(x).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin() + 1} has a missing or infinite value.")
        z = np.empty((len(x), len(self.direction)))
        step = max(1, 2**21 // self.direction.size)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(x), step):
                rows, bias = expand(x[start : start + step], self.encoding.unit, self.degree)
                z[start : start + step] = dot(self.direction, rows, bias)
        if not (finite := np.isfinite(z).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin() + 1} has a value too large to compute with.")
        return decide(z), z / self.unit**2 * self.rate

    def scores(self, rows: Any) -> Array:
        """`w · x` for raw rows, with a column for each perceptron."""
        return self.classify(self.encoding.encode(self.encoding.numbers(rows)))[1]

    def predict(self, rows: Any) -> Array:
        """The class of each raw row: a whole number if all classes are, else its name."""
        indices, _ = self.classify(self.encoding.encode(self.encoding.numbers(rows)))
        return np.asarray(self.labels[indices])

    @property
    def labels(self) -> Array:
        whole = all(
            name.lstrip("-").isdecimal() and name == canonical(name) for name in self.classes
        )
        return np.array([int(name) for name in self.classes] if whole else self.classes)

    def to_bytes(self) -> bytes:
        """The content of `weights.npz`."""
        file = io.BytesIO()
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            weights=self.weights,
            direction=self.direction,
            rate=self.rate,
            classes=self.classes,
            columns=self.encoding.columns,
            degree=self.degree,
            encoding=np.bytes_(json.dumps(vars(self.encoding))),
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError("These weights come from a newer Perceptron Lab. Upgrade it.")
            return cls(
                direction=stored["direction"],
                rate=float(stored["rate"]),
                classes=tuple(stored["classes"].tolist()),
                encoding=Encoding(**json.loads(stored["encoding"].item())),
                degree=int(stored["degree"]),
            )


def _load_pyfunc(path: str) -> Model:
    """MLflow's way into this file."""
    return Model.from_bytes(Path(path).read_bytes())
