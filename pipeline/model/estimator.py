"""A fitted classifier or transformer, stored with skops, which builds only the types we trust.

The root of the file is the estimator, in one of three forms, or a list of those:

- the estimator itself;
- a tuple of the estimator without some attributes, and the arguments with which its `__init__`
  makes those again;
- a dict with the name of the plugin's class, and the files that its `save` method wrote.
"""

import io
import json
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, Self, TypeGuard

Node = dict[str, Any]  # one object in the JSON tree of a skops file

# scikit-learn's estimators hold these types, beside those that skops trusts by itself.
TRUSTED = re.compile(
    r"""functools\.partial | numpy\.(dtype|mean) | scipy\.(
        _lib\.array_api_compat\.numpy\._aliases\.asarray
        | interpolate\._bsplines\.BSpline
        | sparse\._csr\.csr_(array|matrix)
    ) | sklearn\.(
        calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
        | cluster\.(_bisect_k_means\._BisectingTree|_kmeans\._kmeans_single_(lloyd|elkan))
        | ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
        | feature_selection\._univariate_selection\.(chi2|f_classif|f_regression|r_regression)
        | feature_selection\._mutual_info\.mutual_info_classif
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
# A PyTorch network often keeps one of these functions as an attribute.
TORCH_FUNCTIONS = (
    "relu|relu6|leaky_relu|elu|selu|gelu|silu|mish|tanh|sigmoid|softplus|softmax|log_softmax|"
    "dropout|cross_entropy|nll_loss|mse_loss|binary_cross_entropy|binary_cross_entropy_with_logits"
)
# A plugin's estimator may also hold these, the classes and functions that its files define, and
# the estimators' classes that its file imports.
TRUSTED_IN_PLUGINS = re.compile(
    rf"""collections\.(Counter|OrderedDict|defaultdict) | pipeline\.(Kernel|Multilayer|)Perceptron
    | lightgbm\.(sklearn\.LGBMClassifier|basic\.Booster)
    | xgboost\.(sklearn\.XGBClassifier|core\.Booster)
    | torch\.(from_numpy|nn\.Parameter|nn\.modules\.[a-z]+\.[A-Z]\w+)
    | torch(\.nn\.functional)?\.({TORCH_FUNCTIONS})""",
    re.VERBOSE,
)
PLUGIN_PREFIX = "perceptron_plugin_"  # of the name of a plugin's module
# Format 2 stored these classes inside our estimators. They are loaded as plain dicts and tuples.
FORMAT_2_PREDICTORS = (
    "pipeline.learners.layers.CompiledNetwork",
    "pipeline.learners.ledger.CompiledVoters",
    "pipeline.learners.planes.CompiledLinear",
)
FORMAT_2_KERNEL = "pipeline.model.kernel.Kernel"

# In place of a file, an estimator that could not be stored has this, a digest and the reason.
NOT_STORED = b"not stored\n"

SECRET_PREFIX = "PERCEPTRON_SECRET_"  # of the environment variable that gives a secret again
PLACEHOLDER = re.compile(r"\*\*\*\((\w+)\)")


def placeholder(argument: str) -> str:
    """Returns the text that a stored classifier has in place of an argument's secret."""
    return f"***({argument})"


def secrets_name(argument: str) -> str:
    """A secret is that of an argument or, if its name is in upper case, one of the user's code."""
    return argument if argument.isupper() else f"train.params.{argument}"


class SecretNeeded(ValueError):
    """A classifier has used a secret that was not stored, and was not given again."""


class MissingSecret(str):
    """A text with a placeholder in it. A classifier may keep it, but using it raises an error."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        argument = PLACEHOLDER.findall(self)[0]
        raise SecretNeeded(
            f"The classifier needs {secrets_name(argument)}, a secret, which is never stored. Give "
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
        raise ValueError(f"Its estimator holds a {refused}, which is not safe to load.") from None
    except SecretNeeded:
        raise
    except Exception as error:  # a damaged file can make skops raise anything
        raise ValueError(f"Its estimator can't be loaded ({error}).") from error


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
    if not plugin:
        return False
    module = import_module(own := PLUGIN_PREFIX + plugin[:12])
    home, _, member = name.rpartition(".")
    if home == own or _is_module_of(module, home):
        module = import_module(home)  # what a file only imports, such as `Popen`, is not its own
        return bool(getattr(getattr(module, member), "__module__", None) == module.__name__)
    imported = filter(is_estimator_class, vars(module).values())
    return any((kind.__module__, kind.__name__) == (home, member) for kind in imported)


def _is_module_of(plugin: Any, name: str) -> bool:
    """Whether the plugin imports this module of the user's. An MLflow model has those beside it."""
    paths = [name.replace(".", "/") + ending for ending in (".py", "/__init__.py")]
    if hasattr(plugin, "__plugin__"):
        return any(path in plugin.__plugin__.modules for path in paths)
    return any((Path(plugin.__file__).parent / path).is_file() for path in paths)


def is_estimator_class(found: Any) -> TypeGuard[Any]:
    """Whether it is the class of a classifier, a transformer or a PyTorch network."""
    methods = ("predict", "transform", "forward")
    return isinstance(found, type) and any(hasattr(found, method) for method in methods)


def accepts_sparse(estimator: Any) -> bool:
    """Whether an estimator's tags say that it takes sparse rows. Without tags, it does not."""
    try:
        return bool(estimator.__sklearn_tags__().input_tags.sparse)
    except AttributeError:
        return False


class NotStored(ValueError):
    """The estimator could not be stored, so its run has no model to predict with."""


class StoredEstimator:
    """An estimator and its file. Either is made from the other when it is first needed."""

    def __init__(
        self, estimator: Any, plugin: str = "", store: Callable[[Any], bytes] = bytes
    ) -> None:
        """`estimator` is its file, or else `store` makes that. `plugin` is a source's digest."""
        self._given, self.plugin, self._store = estimator, plugin, store
        self.secrets: Mapping[str, str] = {}  # these win over the environment's
        self._folders: list[tempfile.TemporaryDirectory[str]] = []

    @cached_property
    def stored(self) -> bytes:
        """The file. A fold never asks for it."""
        return self._store(self._given)

    @property
    def why_not_stored(self) -> str:
        """The reason why there is no file to load, or else ""."""
        if not self.stored.startswith(NOT_STORED):
            return ""
        return self.stored.split(b"\n", 2)[-1].decode(errors="replace")

    @cached_property
    def estimator(self) -> Any:
        if not isinstance(self._given, bytes):
            return self._given
        if self.why_not_stored:
            raise NotStored(f"It has no stored model. {self.why_not_stored}")
        with redirect_stdout(sys.stderr), self.explained():
            root = loads(self._given, self.plugin, {**os.environ, **self.secrets})
            return list(map(self._restored, root)) if type(root) is list else self._restored(root)

    def _restored(self, found: Any) -> Any:
        if type(found) is dict:
            return self._loaded_by_its_class(found["class"], found["files"])
        if type(found) is not tuple:
            return found
        partial, arguments = found
        if not self.plugin:
            raise ValueError("It is damaged.")
        try:
            whole = type(partial)(**arguments)
        except TypeError as error:  # the plugin has changed since
            raise ValueError(f"Its estimator can't be loaded ({error}).") from error
        vars(whole).update(vars(partial))
        return whole

    def _loaded_by_its_class(self, name: str, files: Mapping[str, bytes]) -> Any:
        module = import_module(PLUGIN_PREFIX + self.plugin[:12]) if self.plugin else None
        if not is_estimator_class(kind := getattr(module, name, None)) or not hasattr(kind, "load"):
            raise ValueError(f"It needs the method {name}.load, which the plugin lacks.")
        # The folder lasts as long as the model, which may read it only when it predicts.
        self._folders.append(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        folder = Path(self._folders[-1].name).resolve()
        for relative, content in files.items():
            if not (file := (folder / relative).resolve()).is_relative_to(folder):
                raise ValueError("It is damaged.")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        if (loaded := kind.load(folder)) is None:
            raise ValueError(f"{name}.load must return the model.")
        return loaded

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
    def explained(self) -> Iterator[None]:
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
