"""A model takes raw rows through its encoding, its transforms and its predictor to a class."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .encoding import Array, Encoding, canonical
from .estimates import UNDECIDED
from .estimator import StoredEstimator
from .kernel import SupportVectors
from .linear import Linear
from .network import Network
from .predictor import Predictor, decide, digest
from .sklearn_predictor import SklearnPredictor
from .sparse import Matrix, dense, finite_rows, is_sparse, stored
from .sparse_encoding import Numbered, SparseEncoding
from .transform import Transform, apply_all, feature_unit, unfitted

FORMAT_VERSION = 3
PREDICTORS: tuple[type[Predictor], ...] = (Linear, SupportVectors, Network, SklearnPredictor)


def labels_of(classes: Sequence[str]) -> Array:
    """Returns the classes as whole numbers if all of them are, and else by name."""
    whole = all(name.lstrip("-").isdecimal() and name == canonical(name) for name in classes)
    return np.array([int(name) for name in classes] if whole else classes)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model. If there are two classes, the positive one comes first.

    >>> plane = Linear(direction=np.array([[1.0, 1.0, -2.0]]), rate=0.5)
    >>> model = Model(Encoding(["a", "b"]), ("yes", "no"), plane)
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.weights.tolist()
    (['yes', 'no'], [[0.5, 0.5, -1.0]])
    """

    encoding: Encoding
    classes: tuple[str, ...]
    predictor: Predictor
    transforms: tuple[Transform, ...] = ()

    @property
    def degree(self) -> int:
        """The value of `features.degree` that the model was trained with."""
        return int(self._settings().get("degree", 1))

    @property
    def deskew(self) -> bool:
        return "deskew" in self._settings()

    @property
    def keeps_columns(self) -> bool:
        """Whether the predictor's first features stand for the data's columns, in their order."""
        return all(transform.keeps_columns for transform in self.transforms)

    @property
    def packages(self) -> tuple[str, ...]:
        """The packages that the model needs in order to predict, beside NumPy."""
        of_transforms = (name for transform in self.transforms for name in transform.packages)
        return tuple(
            dict.fromkeys([*self.encoding.packages, *self.predictor.packages, *of_transforms])
        )

    @property
    def estimators(self) -> list[StoredEstimator]:
        """The steps and the classifier that come from scikit-learn or from the plugin."""
        steps = [step for transform in self.transforms for step in transform.estimators]
        return [*steps, self.predictor] if isinstance(self.predictor, StoredEstimator) else steps

    @property
    def why_not_stored(self) -> str:
        """Why a stored copy of this model can't predict, or else ""."""
        return next(filter(None, (one.why_not_stored for one in self.estimators)), "")

    @property
    def weights(self) -> Array:
        """The textbook's weights on scaled features. A row is a perceptron, with its bias last."""
        weights = self.predictor.class_weights()
        if weights is None:
            raise AttributeError(f"A model of the kind {self.predictor.kind} has no weights.")
        return weights

    @property
    def sha256(self) -> str:
        """The digest of all that was learned: the predictor, and any arrays of the transforms."""
        if not (learned := self._learned()):
            return self.predictor.sha256
        return hashlib.sha256(f"{self.predictor.sha256}{digest(learned)}".encode()).hexdigest()

    def classify(self, x: Array) -> tuple[Array, Array]:
        """Returns the index of each encoded row's class, and the row's scores."""
        z = np.empty((x.shape[0], 1 if len(self.classes) == 2 else len(self.classes)))
        self._fill(z, self.predictor.scores, x)
        _refuse_overflow(np.asarray(~np.isfinite(z).all(axis=1)))
        return decide(z), self.predictor.rescaled(z)

    def winners(self, x: Array) -> tuple[Array, Array]:
        """Returns what `classify` does, but only each row's highest score, which is quicker."""
        found = np.empty((x.shape[0], 2))
        self._fill(found, self.predictor.winners, x)
        _refuse_overflow(found[:, 0] == UNDECIDED)
        return found[:, 0].astype(np.intp), self.predictor.rescaled(found[:, 1])

    def _fill(self, results: Array, of_features: Callable[[Matrix], Array], x: Matrix) -> None:
        """Puts a result for each encoded row into `results`, from the row's features."""
        if x.dtype != np.uint8 and not np.isfinite(stored(x)).all():
            raise ValueError(f"Row {finite_rows(x).argmin() + 1} has a missing or infinite value.")
        widths = [x.shape[1]]
        for transform in self.transforms:
            widths.append(transform.width(widths[-1]))
        step = max(1, 2**23 // (max(widths) + 1))  # the features of this many rows are made at once
        stays_sparse = is_sparse(x) and all(each.takes_sparse for each in self.transforms)
        if stays_sparse and self.predictor.takes_sparse:
            step = max(step, 2**12)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(results), step):
                features = apply_all(self.transforms, x[start : start + step])
                features = features if self.predictor.takes_sparse else dense(features)
                results[start : start + step] = of_features(features)

    def scores(self, rows: Any) -> Array:
        """Returns the scores of raw rows: one column for two classes, or else one for each."""
        return self.classify(self.encoding.encode(self.encoding.numbers(rows)))[1]

    def predict(self, rows: Any) -> Array:
        """Returns each raw row's class, as a whole number if all classes are, or else by name."""
        # A data frame holds columns. Only transforms are worth the time to turn those into rows.
        x = self.encoding.encode(self.encoding.numbers(rows), "C" if self.transforms else "K")
        found = np.empty(x.shape[0], np.intp)
        self._fill(found, self.predictor.classes, x)
        _refuse_overflow(found == UNDECIDED)
        return self.labels.take(found)

    @cached_property
    def labels(self) -> Array:
        """The classes as `predict` returns them."""
        return labels_of(self.classes)

    def _settings(self) -> dict[str, Any]:
        return {transform.key: transform.setting for transform in self.transforms}

    def _learned(self) -> dict[str, Array]:
        return {
            f"features.{transform.key}.{name}": array
            for transform in self.transforms
            for name, array in transform.arrays().items()
        }

    def to_bytes(self) -> bytes:
        """Returns the content of `weights.npz`."""
        _predictor_class(self.predictor.kind)  # refuses a predictor that could not be read back
        arrays: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "predictor": self.predictor.kind,
            "classes": self.classes,
            "columns": () if isinstance(self.encoding.columns, Numbered) else self.encoding.columns,
            "degree": self.degree,
            "deskew": self.deskew,
            "encoding": np.bytes_(json.dumps(vars(self.encoding), default=vars)),
            "transforms": np.bytes_(json.dumps(self._settings())),
            **self._learned(),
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
            keys = json.loads(stored["encoding"].item())
            encoding = SparseEncoding(**keys) if "scaled" in keys else Encoding(**keys)
            transforms = tuple(_stored_transforms(stored, encoding))
            kind = _predictor_class(str(stored.get("predictor", "linear")))
            predictor = kind.from_arrays(stored, feature_unit(transforms, encoding))
            return cls(encoding, tuple(stored["classes"].tolist()), predictor, transforms)


def _refuse_overflow(overflows: Array) -> None:
    if overflows.any():
        raise ValueError(f"Row {overflows.argmax() + 1} has a value too large to compute with.")


def _predictor_class(kind: str) -> type[Predictor]:
    for predictor in PREDICTORS:
        if predictor.kind == kind:
            return predictor
    raise ValueError(
        f"It needs the predictor {kind}, which is not in PREDICTORS in model/model.py."
    )


def _stored_transforms(stored: Mapping[str, Array], encoding: Encoding) -> Iterator[Transform]:
    settings: dict[str, Any] = {}
    if "transforms" in stored:
        settings |= json.loads(stored["transforms"].item())
    else:  # formats 1 and 2 know only these two
        if stored.get("deskew", False):
            settings["deskew"] = True
        if (degree := int(stored["degree"])) != 1:
            settings["degree"] = degree
    for transform in unfitted(settings, encoding):
        transform.check("the model's data")
        prefix = f"features.{transform.key}."
        names = [name for name in stored if name.startswith(prefix)]
        yield transform.from_arrays({name.removeprefix(prefix): stored[name] for name in names})
