"""A fitted scikit-learn classifier, stored with skops, which builds only types that we name."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from .encoding import Array
from .predictor import Predictor

# What scikit-learn's classifiers hold, beyond the types that skops trusts by itself.
TRUSTED = re.compile(
    r"""sklearn\.(
        calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
        | gaussian_process\.kernels\.(ConstantKernel|Product|RBF)
        | metrics\._dist_metrics\.[A-Z]\w+Distance(32|64)
        | neighbors\.(_ball_tree\.BallTree|_kd_tree\.KDTree)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | tree\._tree\.Tree
    ) | perceptron_plugin_[0-9a-f]+\.[A-Z_]\w*""",
    re.VERBOSE,
)
TINY = 1e-300


class Fitted(Predictor):
    """The classifier knows our classes by number: of two, the positive one is its 1."""

    kind = "sklearn"
    packages = ("scikit-learn", "skops")

    def __init__(self, estimator: Any, n_classes: int, unit: float, plugin: str = "") -> None:
        """`estimator` may be its stored bytes. `plugin` is the digest of its class's file."""
        self._given, self.n_classes, self.unit, self.plugin = estimator, n_classes, unit, plugin

    @cached_property
    def estimator(self) -> Any:
        if not isinstance(self._given, bytes):
            return self._given
        from skops import io

        try:
            unknown = io.get_untrusted_types(data=self._given)
            refused = [name for name in unknown if not TRUSTED.fullmatch(name)]
            found = None if refused else io.loads(self._given, trusted=unknown)
        except Exception as error:  # skops has many ways to meet a damaged file
            raise ValueError(f"Its classifier can't be loaded ({error}).") from error
        if refused:
            raise ValueError(f"Its classifier holds a {refused[0]}, which is not safe to load.")
        return found

    @cached_property
    def stored(self) -> bytes:
        if isinstance(self._given, bytes):
            return self._given
        from skops import io

        return bytes(io.dumps(self._given))

    def scores(self, x: Array) -> Array:
        """Its decision function or its probabilities, set right where `predict` disagrees."""
        x = x.astype(np.float64) / self.unit
        z = self._by_class(x)
        second, first = np.sort(z, axis=1)[:, -2:].T
        # scikit-learn's own differ only on near ties, and predicting twice can be dear.
        asked = np.arange(len(z)) if self.plugin else np.flatnonzero(~(first - second >= 1))
        predicted = z.argmax(axis=1)
        if len(asked):
            predicted[asked] = self._numbers(self.estimator.predict(x[asked]), len(asked))
        if self.n_classes == 2:
            lead = z[:, 1] - z[:, 0]
            return np.asarray(
                np.where(predicted, np.maximum(lead, 0), np.minimum(lead, -TINY))[:, None]
            )
        other = np.flatnonzero(predicted != z.argmax(axis=1))
        z[other, predicted[other]] = np.nextafter(first[other], np.inf)
        return z

    def _by_class(self, x: Array) -> Array:
        """A column for each class, also for one that its training rows lacked."""
        known = np.asarray(getattr(self.estimator, "classes_", range(self.n_classes)), np.intp)
        for method in ("decision_function", "predict_proba"):
            if hasattr(self.estimator, method):
                own = np.array(getattr(self.estimator, method)(x), float).reshape(len(x), -1)
                own = np.hstack([np.zeros_like(own), own]) if own.shape[1] == 1 else own
                if own.shape[1] == len(known):
                    own = own.clip(-1e300, 1e300)
                    z: Array = np.repeat(own.min(axis=1, keepdims=True) - 1, self.n_classes, axis=1)
                    z[:, known] = own
                    return z
        return np.eye(self.n_classes)[self._numbers(self.estimator.predict(x), len(x))]

    def _numbers(self, predicted: Any, rows: int) -> Array:
        numbers = np.ravel(predicted)
        if len(numbers) != rows or not np.isin(numbers, range(self.n_classes)).all():
            raise ValueError(
                f"predict must give one of the classes 0 to {self.n_classes - 1} for each row."
            )
        return numbers.astype(np.intp)

    def class_weights(self) -> Array | None:
        slopes = getattr(self.estimator, "coef_", None)
        is_by_pairs = self.n_classes > 2 and hasattr(self.estimator, "support_")
        if slopes is None or is_by_pairs:
            return None
        slopes = np.atleast_2d(slopes)
        if len(slopes) != (1 if self.n_classes == 2 else self.n_classes):
            return None
        bias = np.broadcast_to(getattr(self.estimator, "intercept_", 0.0), len(slopes))
        return np.column_stack([slopes, bias])

    def arrays(self) -> dict[str, Array]:
        return {
            "skops": np.frombuffer(self.stored, np.uint8),
            "plugin": np.frombuffer(bytes.fromhex(self.plugin), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        plugin = arrays["plugin"].tobytes().hex()
        return cls(arrays["skops"].tobytes(), len(arrays["classes"]), unit, plugin)
