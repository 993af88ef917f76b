"""A fitted scikit-learn classifier, stored with skops, which builds only types that we name."""

import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import cached_property
from importlib import import_module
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
    )""",
    re.VERBOSE,
)
# And what a plugin's may hold too, beside the classes and functions that its file defines.
WITH_A_PLUGIN = {
    "collections.Counter",
    "collections.OrderedDict",
    "collections.defaultdict",
    "pipeline.learners.mlp.state.CompiledNetwork",
    "pipeline.learners.kernel.state.CompiledSupportVectors",
    "pipeline.learners.linear.state.CompiledLinear",
    "pipeline.model.kernel.Kernel",
}
# Predicting is dear for these, and differs from their best score only where that leads by under 1.
DEAR = ("KNeighborsClassifier", "NuSVC", "SVC")
TINY = 1e-300


def opened(content: bytes, plugin: str) -> Any:
    """Raises ValueError if it holds a type that we don't name. `plugin` is a digest, or empty."""
    from skops import io

    try:
        unknown = io.get_untrusted_types(data=content)
        refused = [name for name in unknown if not _is_trusted(name, plugin)]
        found = None if refused else io.loads(content, trusted=unknown)
    except Exception as error:  # skops has many ways to meet a damaged file
        raise ValueError(f"Its classifier can't be loaded ({error}).") from error
    if refused:
        raise ValueError(f"Its classifier holds a {refused[0]}, which is not safe to load.")
    return found


def _is_trusted(name: str, plugin: str) -> bool:
    if TRUSTED.fullmatch(name) or (plugin and name in WITH_A_PLUGIN):
        return True
    home, _, member = name.rpartition(".")
    if not plugin or home != f"perceptron_plugin_{plugin[:12]}":
        return False
    module = import_module(home)  # what the file only imports, such as `Popen`, is not its own
    return bool(getattr(getattr(module, member), "__module__", None) == module.__name__)


class SklearnPredictor(Predictor):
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
        with redirect_stdout(sys.stderr):
            found = opened(self._given, self.plugin)
            if not isinstance(found, tuple):
                return found
            bare, arguments = found  # its `__init__` makes what could not be stored
            kind = type(bare)
            if not kind.__module__.startswith("perceptron_plugin_"):
                raise ValueError("It is damaged.")
            try:
                whole = kind(**arguments)
            except TypeError as error:  # the file has changed since
                raise ValueError(f"Its classifier can't be loaded ({error}).") from error
        vars(whole).update(vars(bare))
        return whole

    @cached_property
    def stored(self) -> bytes:
        if isinstance(self._given, bytes):
            return self._given
        from skops import io

        return bytes(io.dumps(self._given))

    def scores(self, x: Array) -> Array:
        """Its decision function or its probabilities, set right where `predict` disagrees."""
        z = self._by_class(x)
        if z is None:
            predicted = self._predict(x)
            z = np.eye(self.n_classes)[predicted]
        elif type(self.estimator).__name__ in DEAR:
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

    def _call(self, method: str, x: Array) -> Array:
        """It gets rows of its own to change, and what it prints stays out of our results."""
        with redirect_stdout(sys.stderr):
            return np.array(getattr(self.estimator, method)(x.astype(np.float64) / self.unit))

    def _by_class(self, x: Array) -> Array | None:
        """A column for each class, also for one that its training rows lacked."""
        methods = ["decision_function", "predict_proba"]
        if self.n_classes > 2 and getattr(self.estimator, "decision_function_shape", "") == "ovo":
            del methods[0]  # its columns are pairs of classes
        method = next((name for name in methods if hasattr(self.estimator, name)), None)
        if not method:
            return None
        known = np.ravel(getattr(self.estimator, "classes_", range(self.n_classes)))
        if not np.isin(known, range(self.n_classes)).all():  # names of its own, such as ±1
            known = np.arange(self.n_classes)
        own = self._call(method, x).astype(float)
        if len(known) == 2 and own.shape in ((len(x),), (len(x), 1)):
            own = np.column_stack([np.zeros(len(x)), own])
        if own.shape != (len(x), len(known)):
            if not self.plugin:  # it has met one class only
                return None
            raise ValueError(
                f"{method} gave the shape {own.shape}, and {(len(x), len(known))} is needed: a "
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
        if len(numbers) != len(x):
            raise ValueError(f"predict must give {len(x)} classes, one for each row of X.")
        if not (is_class := np.isin(numbers, range(self.n_classes))).all():
            wrong = numbers[~is_class][0]
            hint = " For ±1, learn from 2 * y - 1, and predict z >= 0." if wrong == -1 else ""
            raise ValueError(
                f"predict gave {wrong}, but the classes in y are 0 to {self.n_classes - 1}.{hint}"
            )
        return numbers.astype(np.intp)

    def class_weights(self) -> Array | None:
        slopes = getattr(self.estimator, "coef_", None)
        is_by_pairs = self.n_classes > 2 and hasattr(self.estimator, "support_")
        if slopes is None or is_by_pairs:
            return None
        slopes = np.atleast_2d(slopes)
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
