"""Storing a fitted estimator, and checking that the stored copy computes what the original does.

`model/estimator.py` describes the file, and loads it.
"""

import copy
import hashlib
import inspect
import io
import json
import pickle
import sys
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.external.running import estimator_code, plugin_module_as, reload_plugin
from pipeline.model import Array, estimator
from pipeline.model.estimator import NOT_STORED, Node, StoredEstimator
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import describe
from pipeline.runtime.text import listed

CHECKED_ROWS = 200  # the stored copy is compared with the original on so many training rows
OWN_METHODS = "a method `save(self, folder)` and a class method `load(cls, folder)`"


def checked_rows(x: Array) -> Array:
    return x[:: x.shape[0] // CHECKED_ROWS + 1]


@dataclass(frozen=True, eq=False)
class Serialiser:
    """Makes the file of an estimator that was just fitted, or of a list of them.

    It tries three forms in turn: the estimator's own `save`, the whole estimator by skops, and the
    estimator without the attributes that skops can't store.
    """

    outputs: Callable[[Any], Array]  # what a copy must compute as the original does
    seed: int
    plugin: str = ""  # the digest of the plugin, if the estimator needs it
    module: ModuleType | None = None  # the plugin as it was loaded for this training
    arguments: Mapping[str, Any] = field(default_factory=dict)  # those of its `__init__`
    own_secrets: Mapping[str, str] = field(default_factory=dict)  # by argument

    @cached_property
    def _secrets(self) -> dict[str, str]:
        """The secrets that the estimator may hold, from its arguments or from the user's code."""
        plugin = plugins.current() if self.plugin else None
        return {**(plugin.known_secrets() if plugin else {}), **self.own_secrets}

    def __call__(self, fitted: Any) -> bytes:
        """Returns the first form whose copy predicts as the original does, or else the reason."""
        first = fitted[0] if type(fitted) is list else fitted
        name, own_fault = type(first).__name__, ""
        with estimator_code(self.seed, 0):
            expected = self.outputs(fitted)
            if self.plugin and hasattr(first, "save") and hasattr(first, "load"):
                content, own_fault = self._try_form(self._own_files, fitted, expected)
                if content:
                    return content
            for form in (lambda whole: whole, self._storable_part):
                content, fault = self._try_form(form, fitted, expected)
                if content and own_fault:
                    progress.tell(f"{name} is stored by skops, as its own saved copy {own_fault}.")
                if content:
                    return content
            reason = f"A stored copy of {name} {fault}. {self._advice(first)}"
        if own_fault:
            reason = f"The copy that {name}.save and {name}.load make {own_fault}."
        # The outputs' digest keeps two different models from having the same file.
        digest = hashlib.sha256(expected.tobytes()).hexdigest()
        return NOT_STORED + f"{digest}\n{secrets.redact(reason)}".encode()

    def _try_form(
        self, form: Callable[[Any], Any], fitted: Any, expected: Array
    ) -> tuple[bytes, str]:
        """Returns the file in this form if its copy agrees, and otherwise no file and the fault."""
        try:
            with plugin_module_as(self.plugin, self.module):
                root = list(map(form, fitted)) if type(fitted) is list else form(fitted)
                content = self._dumps(root)
        except Exception as error:  # the estimator's own code runs here, and may fail in any way
            return b"", f"can't be written ({describe(error)})"
        try:
            if self.plugin:
                reload_plugin()  # what the training left in its globals must not count
            loaded = self._loaded(content)
            found = self.outputs(loaded.estimator)
        except Exception as error:
            return b"", f"does not predict ({describe(error)})"
        if found.shape == expected.shape and np.allclose(found, expected):
            return content, ""
        return b"", "predicts differently"

    def _loaded(self, content: bytes) -> StoredEstimator:
        loaded = StoredEstimator(content, self.plugin)
        loaded.secrets = {secrets.variable_for(key): s for key, s in self._secrets.items()}
        return loaded

    def _own_files(self, fitted: Any) -> dict[str, Any]:
        """Returns the files that the estimator's own `save` writes, and the name of its class."""
        kind = type(fitted)
        names = [name for name, found in vars(self.module).items() if found is kind]
        with tempfile.TemporaryDirectory() as name:
            fitted.save(folder := Path(name))
            files = sorted(file for file in folder.rglob("*") if file.is_file())
            contents = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        return {"class": names[0] if names else kind.__name__, "files": contents}

    def _storable_part(self, fitted: Any) -> Any:
        """Returns a copy without the attributes that can't be stored safely, such as a lambda."""
        part = copy.copy(fitted)
        for name in (left_out := self._unstorable(part)):
            del vars(part)[name]
        return (part, dict(self.arguments)) if self.plugin and left_out else part

    def _unstorable(self, fitted: Any) -> list[str]:
        state = getattr(fitted, "__dict__", {})
        return [name for name, value in state.items() if not self._can_store(value)]

    def _can_store(self, value: Any) -> bool:
        if not inspect.ismethod(value):  # a bound method would bring its whole object along
            with suppress(Exception):  # skops has many ways to refuse
                stored = self._loaded(self._dumps(value))
                estimator.loads(stored.stored, self.plugin, stored.secrets)
                return True
        return False

    def _advice(self, fitted: Any) -> str:
        if not self.plugin:
            return "It can't be stored with these arguments, so try others."
        if not (left_out := self._unstorable(fitted)):
            return "Keep all that it learns on `self`, and draw no random numbers while predicting."
        secret = ", and a secret only as text" if self._secrets else ""
        return (
            f"Its {listed(left_out)} can't be stored: keep what it learns in numbers, arrays, "
            f"lists and dicts{secret}, or give it {OWN_METHODS}."
        )

    def _dumps(self, value: Any) -> bytes:
        from skops.io import dumps

        if self.plugin and sys.modules.get("torch"):
            value = _with_tensors_as_arrays(value)
        content = _canonical(bytes(dumps(value)))
        return without_secrets(content, self._secrets) if self._secrets else content


class _Call:
    """skops stores this as a call of its class, which `_canonical` renames to the real function."""

    def __init__(self, argument: Any) -> None:
        self.argument = argument

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.argument,)


class _Tensor(_Call):
    pass


class _Parameter(_Call):
    pass


STORED_NAMES = {"_Tensor": ("torch", "from_numpy"), "_Parameter": ("torch.nn", "Parameter")}


def _with_tensors_as_arrays(value: Any) -> Any:
    """Returns a deep copy in which PyTorch's tensors are replaced by what skops can store.

    pickle does the walk through the object. Its bytes never leave this function.
    """
    torch = sys.modules["torch"]
    kept: dict[int, tuple[Any, Any]] = {}  # by id, an object and what takes its place

    class Writer(pickle.Pickler):
        def persistent_id(self, found: Any) -> int | None:
            replacement = found
            if isinstance(found, torch.Tensor):
                replacement = _Tensor(found.detach().cpu().numpy())
                if isinstance(found, torch.nn.Parameter):
                    replacement = _Parameter(replacement)
            elif inspect.isbuiltin(found) and (stand_in := _python_function_for(found)):
                replacement = stand_in
            elif not (inspect.isclass(found) or inspect.isfunction(found)):
                return None
            kept.setdefault(id(found), (found, replacement))
            return id(found)

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return kept[key][1]

    file = io.BytesIO()
    try:
        Writer(file).dump(value)
    except (TypeError, pickle.PicklingError):  # then skops decides what it makes of the value
        return value
    if all(found is replacement for found, replacement in kept.values()):
        return value
    return Reader(io.BytesIO(file.getvalue())).load()


def _python_function_for(compiled: Any) -> Callable[[], None] | None:
    """Returns a Python function named like a compiled one of PyTorch. skops stores only names."""
    name = compiled.__name__
    for home in ("torch.nn.functional", "torch"):
        if getattr(sys.modules[home], name, None) is compiled:

            def stand_in() -> None: ...

            stand_in.__module__, stand_in.__name__ = home, name
            return stand_in
    return None


def _canonical(content: bytes) -> bytes:
    """Returns a skops file with no memory addresses in it, and with no module path of ours.

    Thus equal estimators have equal digests, and our modules are free to move.
    """
    numbers: dict[int, int] = {}
    files: dict[str, str] = {}

    def changed(node: Node) -> Node:
        if node["__module__"].startswith("pipeline.estimators"):
            node["__module__"] = "pipeline"
        if node["__module__"] == __name__:
            node["__module__"], node["__class__"] = STORED_NAMES[node["__class__"]]
        if (address := node.pop("__id__", None)) and node["__loader__"] != "JsonNode":
            node["__id__"] = numbers.setdefault(address, len(numbers) + 1)
        if name := node.get("file"):
            node["file"] = files.setdefault(name, f"{len(files)}{PurePosixPath(name).suffix}")
        return node

    content = estimator.rewritten(content, changed)
    with zipfile.ZipFile(io.BytesIO(content)) as old, io.BytesIO() as file:
        with zipfile.ZipFile(file, "w") as new:
            for name in ["schema.json", *files]:
                new.writestr(zipfile.ZipInfo(files.get(name, name)), old.read(name))
        return file.getvalue()


def without_secrets(content: bytes, by_argument: Mapping[str, str]) -> bytes:
    """Returns a skops file with a placeholder for each secret in its texts.

    Raises ValueError if a secret remains elsewhere, such as in bytes or in an array.
    """

    def hidden(text: str) -> str:
        for argument, secret in sorted(by_argument.items(), key=lambda pair: -len(pair[1])):
            text = secrets.replaced(text, secret, estimator.placeholder(argument))
        return text

    content = estimator.rewritten(content, lambda node: estimator.with_text_changed(node, hidden))
    for argument, secret in by_argument.items():
        # A short secret, or one that is part of its argument's name, would be found by chance.
        if len(secret) >= secrets.SHORTEST and secret not in argument:
            spellings = (secret.encode(), secret.encode("utf-32-le"), json.dumps(secret).encode())
            if any(spelling in content for spelling in spellings):
                raise ValueError(
                    f"it holds {estimator.secrets_name(argument)}, a secret, but not as text"
                )
    return content
