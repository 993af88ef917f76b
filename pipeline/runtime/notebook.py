"""Makes a plugin of classes and functions that were defined in a notebook's cells.

Their source is written out as one file, with the imports, helpers and constants that they use. That
file is what runs and what is stored, so `--plugin` can run it again without the notebook. Whatever
can't be written out, such as a data frame, is handed to the file as an object, with a notice.
"""

import __future__

import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import joblib

from pipeline.runtime import plugin_imports, plugins, progress, secrets, source_code
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import listed


def plugin_of(definitions: Sequence[Any]) -> plugins.Plugin:
    """Returns the plugin in which each class and function has its own name."""
    by_name: dict[str, Any] = {}
    for one in definitions:
        name = getattr(one, "__name__", "")
        if not callable(one) or not name.isidentifier():
            what = "a lambda" if name == "<lambda>" else f"a {type(one).__name__} object"
            raise BadInput(
                f"plugin= has {what}. List classes and functions by their names, with no call, as "
                "in plugin=[MyRule, load]."
            )
        if by_name.setdefault(name, one) is not one:
            raise BadInput(f"plugin= has two different definitions of {name}. Rename one.")
    writer = _Writer(by_name, as_source=True)
    if not _reproduces(plugin := writer.plugin(), writer.written):
        plugin = _Writer(by_name, as_source=False).plugin()
    if plugin.objects:
        progress.tell(
            f"The stored plugin.py will lack {listed(plugin.objects)}, which can't be written out "
            "as source. To rerun this run later, add what is missing to a copy of that file."
        )
    return plugin


class _Objects(dict[str, Any]):
    """A notebook's objects. Workers get them by value, as they can't import the notebook."""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return cloudpickle.loads, (cloudpickle.dumps(dict(self)),)
        except Exception as error:
            raise BadInput(
                f"The notebook's {listed(self)} can't be sent to workers ({describe(error)}). Make "
                "it inside your function, or leave out hydra/launcher."
            ) from None


class _Writer:
    """Writes the plugin's file. Without `as_source`, all definitions are handed over as objects."""

    def __init__(self, definitions: Mapping[str, Any], as_source: bool) -> None:
        self.definitions, self.as_source = definitions, as_source
        homes = (one.__module__ for one in definitions.values())
        self.own_modules = {"__main__", *filter(_is_user_module, homes)}
        self.values: dict[str, Any] = {}  # what each name in the file stands for
        self.written: dict[str, Any] = {}  # the classes and functions whose source it has
        self.imports: set[str] = set()
        self.constants: list[str] = []
        self.blocks: list[str] = []
        self.objects = _Objects()
        self.waiting = list(definitions.items())

    def plugin(self) -> plugins.Plugin:
        while self.waiting:
            self._add(*self.waiting.pop(0))
        imports = sorted(self.imports, key=lambda line: ("__future__" not in line, line))
        head = ["# Written out from a notebook by Perceptron Lab.", *imports, *self.constants]
        source = "\n\n\n".join(["\n".join(head), *self.blocks]).encode() + b"\n"
        modules = plugin_imports.own_modules(source, [Path.cwd()], None)
        plugin = plugins.Plugin(source_code.PATH, source, Path.cwd(), modules, self.objects)
        sys.modules.pop(plugins.module_name(plugin.sha256), None)  # it may hold older objects
        return plugin

    def _add(self, name: str, value: Any) -> None:
        if name in self.values:
            if self.values[name] is not value:
                raise BadInput(
                    f"In plugin=, {name} stands for two different things. Run the cells that "
                    "define and use it again, or rename one."
                )
            return
        self.values[name] = value
        is_own = callable(value) and getattr(value, "__module__", None) in self.own_modules
        if is_own and self.as_source and (source := source_code.source_of(value)):
            self._add_definition(name, value, source)
        elif not is_own and (line := source_code.import_of(name, value)):
            self.imports.add(line)
        elif _is_secret(name, value):
            self._add_object(name, value, "a secret")
        elif literal := source_code.literal_of(value, self.imports):
            self.constants.append(f"{name} = {literal}")
        else:
            self._add_object(name, value, f"a {type(value).__name__} (digest {_digest(value)})")

    def _add_object(self, name: str, value: Any, what: str) -> None:
        self.objects[name] = value
        self.constants.append(f"# Not in this file: {name}, {what}.")
        if isinstance(value, type) and name in self.definitions:
            # A model can be stored only if the plugin's file defines its class.
            self.blocks.append(f"class {name}({name}):\n    pass")

    def _add_definition(self, name: str, value: Any, source: str) -> None:
        if name != value.__name__:
            self._add(value.__name__, value)
            self.blocks.append(f"{name} = {value.__name__}")
            return
        functions = source_code.functions_of(value)
        if any(f.__code__.co_flags & __future__.annotations.compiler_flag for f in functions):
            self.imports.add("from __future__ import annotations")
        scope, code = source_code.scope_of(value), compile(source, source_code.PATH, "exec")
        for used, is_needed_now in source_code.global_names(code):
            if used in scope and used != name and not used.startswith("__"):
                if is_needed_now:  # such as a base class, which must stand above
                    self._add(used, scope[used])
                else:
                    self.waiting.append((used, scope[used]))
        self.imports.update(source_code.submodule_imports(source, scope))
        self.blocks.append(source)
        self.written[name] = value


def _is_user_module(module: str) -> bool:
    """Whether a module is the user's own, and neither ours, Python's nor an installed one."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and module.partition(".")[0] not in plugin_imports.NOT_USER_MODULES


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(
            _is_secret(str(key), item) or _is_secret(name, item) for key, item in value.items()
        )
    if isinstance(value, list | tuple | set):
        return any(_is_secret(name, item) for item in value if isinstance(item, str | dict))
    if not isinstance(value, str):
        return False
    variables = [text for key, text in os.environ.items() if secrets.is_secret_variable(key)]
    is_from_variable = any(len(text) >= secrets.SHORTEST and text in value for text in variables)
    return (
        is_from_variable or secrets.is_secret_variable(name) or bool(secrets.found_in(name, value))
    )


def _digest(value: Any) -> str:
    """Returns the object's digest. It goes into the file, whose own digest then depends on it."""
    with suppress(Exception):
        return str(joblib.hash(cloudpickle.dumps(value) if callable(value) else value))[:12]
    return uuid.uuid4().hex[:12]


def _reproduces(plugin: plugins.Plugin, definitions: Mapping[str, Any]) -> bool:
    """Whether the file gives these definitions. A cell may have changed one after it was made."""
    try:
        module = plugin.module()
    except BadInput:
        return False
    return all(
        source_code.outline(getattr(module, name)) == source_code.outline(value)
        for name, value in definitions.items()
    )
