"""A predictor, with all that gives its scores meaning."""

import io
import json
import math
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .encoding import Array, Encoding, canonical
from .features import deskew, expand
from .fitted import SklearnPredictor
from .kernel import SupportVectors
from .linear import Linear
from .network import Network
from .predictor import Predictor, decide

FORMAT_VERSION = 3
PREDICTORS: dict[str, type[Predictor]] = {
    "linear": Linear,
    "kernel": SupportVectors,
    "network": Network,
    "sklearn": SklearnPredictor,
}


@dataclass(frozen=True, eq=False)
class Model:
    """Of two classes, the positive one comes first.

    >>> plane = Linear(direction=np.array([[1.0, 1.0, -2.0]]), rate=0.5)
    >>> model = Model(Encoding(["a", "b"]), ("yes", "no"), plane)
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.weights.tolist()
    (['yes', 'no'], [[0.5, 0.5, -1.0]])
    """

    encoding: Encoding
    classes: tuple[str, ...]
    predictor: Predictor
    degree: int = 1
    deskew: bool = False

    @property
    def weights(self) -> Array:
        """The textbook's weights, on scaled features: a row per perceptron, the bias last."""
        weights = self.predictor.class_weights()
        if weights is None:
            raise AttributeError(f"A model of the kind {self.predictor.kind} has no weights.")
        return weights

    @property
    def sha256(self) -> str:
        return self.predictor.sha256

    def classify(self, x: Array) -> tuple[Array, Array]:
        """For encoded rows: each one's class index, and its scores."""
        if not (finite := np.isfinite(x).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin() + 1} has a missing or infinite value.")
        if self.deskew and self.encoding.image:
            x = deskew(x, self.encoding.image, self.encoding.unit)
        z = np.empty((len(x), 1 if len(self.classes) == 2 else len(self.classes)))
        step = max(1, 2**23 // math.comb(x.shape[1] + self.degree, self.degree))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(x), step):
                features, _ = expand(x[start : start + step], self.encoding.unit, self.degree)
                z[start : start + step] = self.predictor.scores(features)
        if not (finite := np.isfinite(z).all(axis=1)).all():
            raise ValueError(f"Row {finite.argmin() + 1} has a value too large to compute with.")
        return decide(z), self.predictor.rescaled(z)

    def scores(self, rows: Any) -> Array:
        """For raw rows: one column for two classes, else one for each. A plane's are `w · x`."""
        return self.classify(self.encoding.encode(self.encoding.numbers(rows)))[1]

    def predict(self, rows: Any) -> Array:
        """The class of each raw row: a whole number if all classes are, else its name."""
        indices, _ = self.classify(self.encoding.encode(self.encoding.numbers(rows)))
        return np.asarray(self.labels[indices])

    @cached_property
    def labels(self) -> Array:
        whole = all(
            name.lstrip("-").isdecimal() and name == canonical(name) for name in self.classes
        )
        return np.array([int(name) for name in self.classes] if whole else self.classes)

    def to_bytes(self) -> bytes:
        """The content of `weights.npz`."""
        arrays: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "predictor": self.predictor.kind,
            "classes": self.classes,
            "columns": self.encoding.columns,
            "degree": self.degree,
            "deskew": self.deskew,
            "encoding": np.bytes_(json.dumps(vars(self.encoding))),
            **self.predictor.arrays(),
        }
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Model":
        """Raises ValueError if the file can't be used."""
        try:
            return cls._from_bytes(content)
        except (KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error, UnicodeError) as e:
            raise ValueError("It is damaged.") from e

    @classmethod
    def _from_bytes(cls, content: bytes) -> "Model":
        if not zipfile.is_zipfile(io.BytesIO(content)):
            raise ValueError("It is damaged.")
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            if stored["format_version"] > FORMAT_VERSION:
                raise ValueError("It comes from a newer Perceptron Lab. Upgrade this one.")
            encoding = Encoding(**json.loads(stored["encoding"].item()))
            degree = int(stored["degree"])
            kind = PREDICTORS[str(stored.get("predictor", "linear"))]
            predictor = kind.from_arrays(stored, encoding.unit if degree == 1 else 1.0)
            classes = tuple(stored["classes"].tolist())
            return cls(encoding, classes, predictor, degree, bool(stored.get("deskew", False)))
