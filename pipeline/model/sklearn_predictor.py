"""A fitted scikit-learn classifier, stored with skops, which builds only the types we trust."""

import io
import json
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy as np

from .encoding import Array
from .predictor import Predictor
from .sparse import dense

Node = dict[str, Any]  # one object in the JSON tree of a skops file

# scikit-learn's classifiers hold these types, beside those that skops trusts by itself.
TRUSTED = re.compile(
    r"""functools\.partial | scipy\.sparse\._csr\.csr_(array|matrix) | sklearn\.(
        calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
        | gaussian_process\.kernels\.(ConstantKernel|Product|RBF)
        | metrics\._dist_metrics\.[A-Z]\w+Distance(32|64)
        | neighbors\.(_ball_tree\.BallTree|_kd_tree\.KDTree)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | tree\._tree\.Tree
        | utils\.validation\.check_array
    )""",
    re.VERBOSE,
)
# A plugin's classifier may also hold these, and the classes and functions that its file defines.
TRUSTED_IN_PLUGINS = re.compile(
    r"collections\.(Counter|OrderedDict|defaultdict)|pipeline\.(Kernel|Multilayer|)Perceptron"
)
# Format 2 stored these classes inside our estimators. They are loaded as plain dicts and tuples.
FORMAT_2_PREDICTORS = (
    "pipeline.learners.layers.CompiledNetwork",
    "pipeline.learners.ledger.CompiledVoters",
    "pipeline.learners.planes.CompiledLinear",
)
FORMAT_2_KERNEL = "pipeline.model.kernel.Kernel"

# For these, `predict` is slow, and picks the class with the best score if that leads by 1 or more.
SLOW_TO_PREDICT = ("KNeighborsClassifier", "NuSVC", "SVC")
TINY = 1e-300

SECRET_PREFIX = "PERCEPTRON_SECRET_"  # of the environment variable that gives a secret again
PLACEHOLDER = re.compile(r"\*\*\*\((\w+)\)")


def placeholder(argument: str) -> str:
    """Returns the text that a stored classifier has in place of an argument's secret."""
    return f"***({argument})"


class SecretNeeded(ValueError):
    """A classifier has used a secret that was not stored, and was not given again."""


class MissingSecret(str):
    """A text with a placeholder in it. A classifier may keep it, but using it raises an error."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        argument = PLACEHOLDER.findall(self)[0]
        raise SecretNeeded(
            f"The classifier needs train.params.{argument}, a secret, which is never stored. Give "
            f"it again in the environment variable {SECRET_PREFIX}{argument.upper()}."
        )

    __eq__ = __ne__ = __add__ = __radd__ = __format__ = __str__ = __len__ = _refuse
    __contains__ = __getitem__ = __iter__ = __hash__ = _refuse
    encode = startswith = endswith = split = strip = lower = upper = _refuse

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, _: Any) -> Self:
        return self


def with_secrets(text: str, secrets: Mapping[str, str]) -> str:
    """Fills in the placeholders from `secrets`, which is keyed by environment variable."""
    filled = PLACEHOLDER.sub(lambda at: secrets.get(SECRET_PREFIX + at[1].upper(), at[0]), text)
    return MissingSecret(filled) if PLACEHOLDER.search(filled) else filled


def rewritten(content: bytes, change: Callable[[Node], Node]) -> bytes:
    """Returns a skops file in which `change` has been applied to each node, innermost first."""

    def hook(node: Node) -> Node:
        return change(node) if isinstance(node.get("__loader__"), str) else node

    with zipfile.ZipFile(io.BytesIO(content)) as old, io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                member = old.read(name)
                if name == "schema.json":
                    member = json.dumps(json.loads(member, object_hook=hook)).encode()
                new.writestr(zipfile.ZipInfo(name), member)
        return file.getvalue()


def with_text_changed(node: Node, change: Callable[[str], str]) -> Node:
    """Returns the node with `change` applied to its value, if that is a text."""
    if node["__loader__"] != "JsonNode" or not isinstance(text := json.loads(node["content"]), str):
        return node
    return node | {"content": json.dumps(change(text))}


def loads(content: bytes, plugin: str, secrets: Mapping[str, str]) -> Any:
    """Raises ValueError if the file holds a type that is not trusted. `plugin` is a digest."""
    from skops import io as skops
    from skops.io.exceptions import UntrustedTypesFoundException

    names: set[str] = set()
    missing = f"{__name__}.{MissingSecret.__name__}"

    def prepared(node: Node) -> Node:
        name = f"{node['__module__']}.{node['__class__']}"
        if name in FORMAT_2_PREDICTORS:
            return dict(node["content"])
        if name == FORMAT_2_KERNEL:
            return node | {"__module__": "builtins", "__class__": "tuple"}
        names.add(name)
        if node["__loader__"] != "JsonNode" or not PLACEHOLDER.search(node["content"]):
            return node
        node = with_text_changed(node, lambda text: with_secrets(text, secrets))
        return _as_missing_secret(node) if PLACEHOLDER.search(node["content"]) else node

    try:
        content = rewritten(content, prepared)
        trusted = [missing, *(name for name in names if _is_trusted(name, plugin))]
        return skops.loads(content, trusted=trusted)
    except UntrustedTypesFoundException:
        refused = min(set(skops.get_untrusted_types(data=content)) - set(trusted))
        raise ValueError(f"Its classifier holds a {refused}, which is not safe to load.") from None
    except SecretNeeded:
        raise
    except Exception as error:  # a damaged file can make skops raise anything
        raise ValueError(f"Its classifier can't be loaded ({error}).") from error


def _as_missing_secret(text: Node) -> Node:
    """Returns the node that skops loads as `MissingSecret(text)`."""
    arguments = {"__module__": "builtins", "__class__": "tuple", "__loader__": "TupleNode"}
    return {
        "__module__": __name__,
        "__class__": MissingSecret.__name__,
        "__loader__": "ConstructorFromReduceNode",
        "content": arguments | {"content": [text]},
    }


def _is_trusted(name: str, plugin: str) -> bool:
    if TRUSTED.fullmatch(name) or (plugin and TRUSTED_IN_PLUGINS.fullmatch(name)):
        return True
    home, _, member = name.rpartition(".")
    if not plugin or home != f"perceptron_plugin_{plugin[:12]}":
        return False
    module = import_module(home)  # what the file only imports, such as `Popen`, is not its own
    return bool(getattr(getattr(module, member), "__module__", None) == module.__name__)


def accepts_sparse(estimator: Any) -> bool:
    """Whether an estimator's tags say that it takes sparse rows. Without tags, it does not."""
    try:
        return bool(estimator.__sklearn_tags__().input_tags.sparse)
    except AttributeError:
        return False


class SklearnPredictor(Predictor):
    """The classifier knows the classes by number. Of two classes, its 1 is our positive one."""

    kind = "sklearn"
    packages = ("scikit-learn", "skops")

    def __init__(self, estimator: Any, n_classes: int, unit: float, plugin: str = "") -> None:
        """`estimator` is a classifier, or its skops file. `plugin` is the digest of its source."""
        self._given, self.n_classes, self.unit, self.plugin = estimator, n_classes, unit, plugin
        self.secrets: Mapping[str, str] = {}  # these win over the environment's

    @cached_property
    def estimator(self) -> Any:
        if not isinstance(self._given, bytes):
            return self._given
        secrets = {**os.environ, **self.secrets}
        with redirect_stdout(sys.stderr), self._explained():
            found = loads(self._given, self.plugin, secrets)
            if not isinstance(found, tuple):
                return found
            partial, arguments = found  # `__init__` makes the attributes that could not be stored
            kind = type(partial)
            if not kind.__module__.startswith("perceptron_plugin_"):
                raise ValueError("It is damaged.")
            try:
                whole = kind(**arguments)
            except TypeError as error:  # the plugin has changed since
                raise ValueError(f"Its classifier can't be loaded ({error}).") from error
        vars(whole).update(vars(partial))
        return whole

    @property
    def takes_sparse(self) -> bool:
        return accepts_sparse(self.estimator)

    def version_change(self) -> str:
        """Returns advice if another version of scikit-learn stored the classifier, or else ""."""
        import sklearn

        pattern = rb'"_sklearn_version": \{[^{}]*?"content": "\\"([\w.+]{1,30})\\""'
        found = re.search(pattern, self._given) if isinstance(self._given, bytes) else None
        if not found or (stored := found[1].decode()) == sklearn.__version__:
            return ""
        return (
            f"It was stored with scikit-learn {stored}, and this is {sklearn.__version__}. Install "
            f"scikit-learn=={stored}, or train it again here with `perceptron rerun`."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Gives a failure its likely cause: a missing secret, or another scikit-learn."""
        try:
            yield
        except SecretNeeded as error:  # raised anew, as the plugin's traceback would not help
            raise SecretNeeded(*error.args) from None
        except Exception as error:
            if advice := self.version_change():
                reason = str(error).partition("\n")[0].rstrip(".")
                raise ValueError(f"{advice} The error was: {reason}.") from error
            raise

    def scores(self, x: Array) -> Array:
        """Returns the decision function or the probabilities, adjusted to agree with `predict`."""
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

    def _call(self, method: str, x: Array) -> Array:
        """The classifier gets a copy of the rows, and what it prints stays out of stdout."""
        estimator = self.estimator
        with redirect_stdout(sys.stderr), self._explained():
            return np.array(getattr(estimator, method)(x.astype(np.float64) / self.unit))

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
        slopes = getattr(self.estimator, "coef_", None)
        is_by_pairs = self.n_classes > 2 and hasattr(self.estimator, "support_")
        if slopes is None or is_by_pairs:
            return None
        slopes = np.atleast_2d(dense(slopes))
        bias = np.ravel(getattr(self.estimator, "intercept_", 0.0))
        if len(slopes) != (1 if self.n_classes == 2 else self.n_classes):
            return None
        return np.column_stack([slopes, np.resize(bias, len(slopes))])

    @property
    def stored(self) -> bytes:
        """The skops file. A classifier that was just trained overrides this, to make the file."""
        return bytes(self._given)

    def arrays(self) -> dict[str, Array]:
        return {
            "skops": np.frombuffer(self.stored, np.uint8),
            "plugin": np.frombuffer(bytes.fromhex(self.plugin), np.uint8),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        plugin = arrays["plugin"].tobytes().hex()
        return cls(arrays["skops"].tobytes(), len(arrays["classes"]), unit, plugin)
