"""A trained model: its weights, and all that gives them meaning.

This file imports nothing else of the project. Every MLflow model carries a copy of it, and so
predicts exactly as its run did, on a machine without Perceptron Lab.
"""

import hashlib
import io
import json
import math
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FORMAT_VERSION = 1
MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})  # in any letter case
LANES = 16  # fixes the order of every sum: changing it would change the weights of stored runs


def canonical(value: object, merge_case: bool = True) -> str:
    """The form in which names, classes and categories are compared.

    >>> canonical(" Café "), canonical("+1.0"), canonical("Yes", merge_case=False)
    ('café', '1', 'Yes')
    """
    text = unicodedata.normalize("NFKC", str(value)).strip()
    try:
        if math.isfinite(number := float(text)) and "_" not in text and abs(number) < 2**53:
            return repr(number + 0.0).removesuffix(".0")
    except ValueError:
        pass
    return text.casefold() if merge_case else text


@dataclass(frozen=True, eq=False)
class Encoding:
    """How raw columns become numbers. Whatever is fitted was fitted on the training part."""

    columns: list[str]
    named: bool = False  # the names come from a file's header
    label: str = "class"
    label_position: int | None = None  # among all the columns of the training file, from 0
    dropped_positions: list[int] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)  # of the text columns
    merge_case: bool = True
    decimal: str = "."
    fill: list[float] | None = None  # per column: a number, or the index of a category
    mean: list[float] | None = None  # per column; text columns are not standardised
    scale: list[float] | None = None
    image: list[int] | None = None  # height and width
    white: float = 255.0  # the brightest raw pixel
    unit: float = 1.0  # the encoded value that stands for 1: pixels stay bytes, with unit 255

    @property
    def features(self) -> list[str]:
        """The encoded columns' names: one for each number, and one for each category."""
        return [
            f"{name}={category}" if name in self.categories else name
            for name in self.columns
            for category in self.categories.get(name, [""])
        ]

    def encode(self, numbers: Array) -> Array:
        """Fill in, scale and one-hot encode. A category comes as its index, or -1 if unknown."""
        x = numbers
        if self.fill is not None and x.dtype.kind == "f" and np.isnan(x).any():
            x = np.where(np.isnan(x), self.fill, x)
        if self.mean is not None and self.scale is not None:
            x = x - np.array(self.mean)  # in float64, whatever `x` was
            x /= np.array(self.scale)
        if self.categories:
            sizes = [len(self.categories.get(name, [""])) for name in self.columns]
            x = np.repeat(x, sizes, axis=1)
            for name, end, size in zip(self.columns, np.cumsum(sizes), sizes, strict=True):
                if name in self.categories:
                    x[:, end - size : end] = x[:, end - size : end] == np.arange(size)
        return np.ascontiguousarray(x)

    def numbers(self, rows: Any) -> Array:
        """The input of `encode`, from a data frame, an array or a list of rows."""
        if hasattr(rows, "columns"):
            given = {canonical(name): name for name in rows.columns}
            given.update({name: name for name in rows.columns})
            found = [given.get(name, given.get(canonical(name))) for name in self.columns]
            if None not in found:
                rows = rows[found]
            elif self.named:
                raise ValueError(f"The column {self.columns[found.index(None)]} is missing.")
        x = np.array(rows, dtype=object) if self.categories else np.asarray(rows)
        if x.ndim < 2 or math.prod(x.shape[1:]) != len(self.columns):
            raise ValueError(f"Expected rows of {len(self.columns)} values, not {x.shape}.")
        x = x.reshape(len(x), len(self.columns))
        if x.dtype == object:
            import pandas as pd

            written = np.char.lower(np.char.strip(x.astype(str)))
            x = np.where(pd.isna(x) | np.isin(written, list(MISSING)), np.nan, x)
        for position, name in enumerate(self.columns):
            if name in self.categories:
                index = {
                    canonical(c, self.merge_case): i for i, c in enumerate(self.categories[name])
                }
                x[:, position] = [
                    index.get(canonical(cell, self.merge_case), -1) if cell == cell else cell
                    for cell in x[:, position]
                ]
        x = x if x.dtype in (np.uint8, np.float32) else x.astype(np.float64)
        if self.image and self.white >= 128 and x.size and 0 < x.max() <= 1 and (x % 1).any():
            raise ValueError(f"Give pixels from 0 to {self.white:g}: the model scales them itself.")
        return x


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
