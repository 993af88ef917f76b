"""The scores of a classifier from scikit-learn or from the plugin. `estimator.py` stores it."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from typing import Any, Self

import numpy as np

from .encoding import Array
from .estimates import Estimate, estimate
from .estimator import StoredEstimator, accepts_sparse
from .predictor import Predictor
from .sparse import dense, stored

# For these, `predict` is slow, and picks the class with the best score if that leads by 1 or more.
SLOW_TO_PREDICT = ("KNeighborsClassifier", "NuSVC", "SVC")
TINY = 1e-300


class SklearnPredictor(StoredEstimator, Predictor):
    """The classifier knows the classes by number. Of two classes, its 1 is our positive one.

    For one against the rest, the estimator is a list with a two-class classifier for each class.
    """

    kind = "sklearn"
    packages = ("scikit-learn", "skops")
    sums_in_float64 = True

    def __init__(
        self,
        estimator: Any,
        n_classes: int,
        unit: float,
        plugin: str = "",
        store: Callable[[Any], bytes] = bytes,
    ) -> None:
        super().__init__(estimator, plugin, store)
        self.n_classes, self.unit = n_classes, unit

    @property
    def members(self) -> list["SklearnPredictor"]:
        """The predictor of each class against the rest, or none."""
        each = self.estimator if type(self.estimator) is list else []
        return [SklearnPredictor(one, 2, self.unit, self.plugin) for one in each]

    @property
    def takes_sparse(self) -> bool:
        return accepts_sparse(self.estimator[0] if self.members else self.estimator)

    def scores(self, x: Array) -> Array:
        """Returns the decision function or the probabilities, adjusted to agree with `predict`."""
        if members := self.members:
            return np.hstack([member.scores(x) for member in members])
        z = self._scores_by_class(x)
        if z is None:
            predicted = self._predict(x)
            z = np.eye(self.n_classes)[predicted]
        elif type(self.estimator).__name__ in SLOW_TO_PREDICT:
            second, first = np.sort(z, axis=1)[:, -2:].T
            predicted = z.argmax(axis=1)
            if (is_close := first - second < 1).any():
                predicted[is_close] = self._predict(x[is_close])
        else:
            predicted = self._predict(x)
        if self.n_classes == 2:
            lead = z[:, 1] - z[:, 0]
            return np.asarray(
                np.where(predicted, np.maximum(lead, 0), np.minimum(lead, -TINY))[:, None]
            )
        other = np.flatnonzero(predicted != z.argmax(axis=1))
        z[other, predicted[other]] = np.nextafter(z[other].max(axis=1), np.inf)
        return z

    def estimate(self, x: Array) -> Estimate | None:
        """Estimates the scores of scikit-learn's linear classifiers, which are one product."""
        methods = (getattr(self.estimator, name, None) for name in ("predict", "decision_function"))
        if not all(getattr(m, "__qualname__", "").startswith("LinearClassifierM") for m in methods):
            return None
        w = self.class_weights()
        if w is None or not np.array_equal(self.estimator.classes_, range(self.n_classes)):
            return None
        return estimate(x, w[:, :-1].T / np.float64(self.unit), w[:, -1])

    def exact_classes(self, x: Array) -> Array:
        """The scores agree with `predict`, so that is enough where they are sure to be finite."""
        is_slow = type(self.estimator).__name__ in SLOW_TO_PREDICT
        is_moderate = x.dtype == np.uint8 or np.abs(stored(x)).max(initial=0) < 1e30
        if self.members or self.plugin or is_slow or not is_moderate:
            return super().exact_classes(x)
        return 1 - self._predict(x) if self.n_classes == 2 else self._predict(x)

    def _call(self, method: str, x: Array) -> Array:
        """The classifier gets a copy of the rows, and what it prints stays out of stdout."""
        estimator = self.estimator
        with redirect_stdout(sys.stderr), self.explained():
            rows = x.astype(np.float64)
            rows /= self.unit
            return np.array(getattr(estimator, method)(rows))

    def _scores_by_class(self, x: Array) -> Array | None:
        """Returns a column for each class, also for a class that the training rows lacked."""
        methods = ["decision_function", "predict_proba"]
        if self.n_classes > 2 and getattr(self.estimator, "decision_function_shape", "") == "ovo":
            del methods[0]  # its columns are pairs of classes
        method = next((name for name in methods if hasattr(self.estimator, name)), None)
        if not method:
            return None
        known = np.ravel(getattr(self.estimator, "classes_", range(self.n_classes)))
        if not np.isin(known, range(self.n_classes)).all():  # it has its own labels, such as ±1
            known = np.arange(self.n_classes)
        own = self._call(method, x).astype(float)
        if len(known) == 2 and own.shape in ((x.shape[0],), (x.shape[0], 1)):
            own = np.column_stack([np.zeros(x.shape[0]), own])
        if own.shape != (x.shape[0], len(known)):
            if not self.plugin:  # it was trained on one class only
                return None
            raise ValueError(
                f"{method} gave the shape {own.shape}, and {(x.shape[0], len(known))} is needed: a "
                "score for each row and class, or of two classes one score for each row."
            )
        if np.isnan(own).any():
            raise ValueError(f"{method} gave NaN. Did the weights overflow, or is there a 0 / 0?")
        own = own.clip(-1e300, 1e300)
        z: Array = np.repeat(own.min(axis=1, keepdims=True) - 1, self.n_classes, axis=1)
        z[:, known.astype(np.intp)] = own
        return z

    def _predict(self, x: Array) -> Array:
        numbers = self._call("predict", x).ravel()
        if len(numbers) != x.shape[0]:
            raise ValueError(f"predict must give {x.shape[0]} classes, one for each row of X.")
        if not (is_class := np.isin(numbers, range(self.n_classes))).all():
            wrong = numbers[~is_class][0]
            hint = " For ±1, learn from 2 * y - 1, and predict z >= 0." if wrong == -1 else ""
            raise ValueError(
                f"predict gave {wrong}, but the classes in y are 0 to {self.n_classes - 1}.{hint}"
            )
        return numbers.astype(np.intp)

    def class_weights(self) -> Array | None:
        if members := self.members:
            rows = [row for member in members if (row := member.class_weights()) is not None]
            return np.vstack(rows) if len(rows) == len(members) else None
        slopes = getattr(self.estimator, "coef_", None)
        is_by_pairs = self.n_classes > 2 and hasattr(self.estimator, "support_")
        if slopes is None or is_by_pairs:
            return None
        slopes = np.atleast_2d(dense(slopes))
        bias = np.ravel(getattr(self.estimator, "intercept_", 0.0))
        if len(slopes) != (1 if self.n_classes == 2 else self.n_classes):
            return None
        return np.column_stack([slopes, np.resize(bias, len(slopes))])

    def arrays(self) -> dict[str, Array]:
        return {
            "skops": np.frombuffer(self.stored, np.uint8),
            "plugin": np.frombuffer(bytes.fromhex(self.plugin), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        plugin = arrays["plugin"].tobytes().hex()
        return cls(arrays["skops"].tobytes(), len(arrays["classes"]), unit, plugin)
