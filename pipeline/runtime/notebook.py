"""Makes a plugin of classes and functions that were defined in a notebook's cells.

Their source is written out as one file, with the imports, helpers and constants that they use. That
file is what runs and what is stored, so `--plugin` can run it again without the notebook. Whatever
can't be written out, such as a data frame, is handed to the file as an object, with a notice.
"""

import __future__

import ast
import dis
import inspect
import linecache
import os
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import joblib
import numpy as np

from pipeline.runtime import plugin_imports, plugins, progress, secrets
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.text import listed

PATH = "<notebook>"  # stands for the file's name in messages
MAX_LITERAL = 2000  # characters. A longer value is data, which the user did not ask us to store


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
    if not _has_the_same(plugin := writer.plugin(), writer.written):
        plugin = _Writer(by_name, as_source=False).plugin()
    if plugin.objects:
        progress.tell(
            f"The stored plugin.py will lack {listed(plugin.objects)}, which can't be written out "
            "as source. To rerun it later, add that to a copy of the file."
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
        self.own_modules = {
            "__main__",
            *filter(_is_users, (d.__module__ for d in definitions.values())),
        }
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
        plugin = plugins.Plugin(PATH, source, Path.cwd(), modules, self.objects)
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
        if is_own and self.as_source and (source := _source_of(value)):
            self._add_definition(name, value, source)
        elif not is_own and (line := _import_of(name, value)):
            self.imports.add(line)
        elif _is_secret(name, value):
            self._add_object(name, value, "a secret")
        elif literal := _literal_of(value, self.imports):
            self.constants.append(f"{name} = {literal}")
        else:
            self._add_object(name, value, f"a {type(value).__name__} (digest {_digest(value)})")

    def _add_object(self, name: str, value: Any, what: str) -> None:
        self.objects[name] = value
        self.constants.append(f"# Not in this file: {name}, {what}.")
        if isinstance(value, type) and name in self.definitions:
            self.blocks.append(f"class {name}({name}):\n    pass")  # only the plugin's are stored

    def _add_definition(self, name: str, value: Any, source: str) -> None:
        if name != value.__name__:
            self._add(value.__name__, value)
            self.blocks.append(f"{name} = {value.__name__}")
            return
        functions = _functions_of(value)
        if any(f.__code__.co_flags & __future__.annotations.compiler_flag for f in functions):
            self.imports.add("from __future__ import annotations")
        scope = _scope_of(value)
        for used, is_needed_now in _global_names(compile(source, PATH, "exec")):
            if used in scope and used != name and not used.startswith("__"):
                if is_needed_now:  # such as a base class, which must stand above
                    self._add(used, scope[used])
                else:
                    self.waiting.append((used, scope[used]))
        self.imports.update(_submodule_imports(source, scope))
        self.blocks.append(source)
        self.written[name] = value


def _is_users(module: str) -> bool:
    """Whether a module is the user's own, and neither ours, Python's nor an installed one."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not is_installed and module.partition(".")[0] not in plugin_imports.NEVER_THE_USERS


def _functions_of(value: Any) -> list[FunctionType]:
    """Returns a function itself, or the methods of a class, without their decorators."""
    members = vars(value).values() if isinstance(value, type) else [value]
    inner = (
        inspect.unwrap(m.fget if isinstance(m, property) and m.fget else m)
        for m in members
        if _is_code(m)
    )
    return [f for f in inner if isinstance(f, FunctionType) and f.__module__ == value.__module__]


def _is_code(member: Any) -> bool:
    return callable(member) or isinstance(member, property | classmethod)


def _scope_of(value: Any) -> dict[str, Any]:
    """Returns the names that a definition sees: the notebook's, and an enclosing function's."""
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    functions = _functions_of(value)
    for function in functions:
        scope |= function.__globals__
    for function in functions:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # the enclosing function has not set it yet
                scope[name] = cell.cell_contents
    return scope


def _source_of(value: Any) -> str | None:
    """Returns the `def` or the `class`. `inspect.getsource` does not find a class in a cell."""
    if not isinstance(value, type) and not _functions_of(value):
        return None
    places = [(f.__code__.co_filename, f.__code__.co_firstlineno) for f in _functions_of(value)]
    # A class with no method is looked for in its module's file, or else in the latest cells first.
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    cells = [
        name
        for name in reversed(list(linecache.cache))
        if "ipy" in Path(name).parent.name or name[0] == "<"
    ]
    for name, line in [*places, *((name, 0) for name in [*filter(None, [file]), *cells])]:
        lines = linecache.getlines(name) if name != PATH else []
        if name == "<string>" and "-c" in sys.orig_argv[:-1]:
            lines = sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
        with suppress(SyntaxError):
            for node in reversed(list(ast.walk(ast.parse("".join(lines))))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                    first, last = (
                        min(n.lineno for n in (node, *node.decorator_list)),
                        node.end_lineno or 0,
                    )
                    if first <= line <= last or not line:
                        if node.col_offset:  # taking away the indent could change a long string
                            return ast.unparse(node)
                        return "".join(lines[first - 1 : last]).rstrip()
    return None


def _global_names(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Yields the globals that code reads, each with whether a `def` or `class` itself needs it."""
    own = set()
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME":
            own.add(step.argval)
        elif step.opname == "LOAD_GLOBAL" or (
            step.opname == "LOAD_NAME" and step.argval not in own
        ):
            yield step.argval, step.opname == "LOAD_NAME"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _submodule_imports(source: str, scope: Mapping[str, Any]) -> Iterator[str]:
    """Yields `import a.b` for `a.b.f()`, because `import a` may not bring `a.b` along."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            top, _, rest = ast.unparse(node).partition(".")
            module = scope.get(top)
            if isinstance(module, ModuleType) and f"{module.__name__}.{rest}" in sys.modules:
                package = module.__name__.partition(".")[0]
                alias = "" if top == package else " as _"  # the package's name may be taken
                yield f"import {module.__name__}.{rest}{alias}"


def _import_of(name: str, value: Any) -> str | None:
    """Returns the statement that imports a module, or what a module defines, under this name."""
    own_name = getattr(value, "__name__", None)
    alias = "" if own_name == name else f" as {name}"
    if isinstance(value, ModuleType):
        return None if own_name == "__main__" else f"import {own_name}{alias}"
    parts = str(getattr(value, "__module__", None) or type(value).__module__).split(".")
    for home in (".".join(parts[: end + 1]) for end in range(len(parts))):  # the public one first
        if isinstance(own_name, str) and getattr(sys.modules.get(home), own_name, None) is value:
            return f"from {home} import {own_name}{alias}"
    return None


def _literal_of(value: Any, imports: set[str]) -> str | None:
    """Returns an expression for a small plain value, path or array, and adds what it imports."""
    if isinstance(value, PurePath):
        imports.add("import pathlib")
        return f"pathlib.Path({str(value)!r})"
    if type(value) is np.ndarray or isinstance(value, np.generic):
        if value.size > MAX_LITERAL or not (items := _literal_of(value.tolist(), imports)):
            return None
        imports.add("import numpy")
        return f"numpy.array({items}, {str(value.dtype)!r})" + "[()]" * (not value.ndim)
    if type(value) is float:
        return repr(value) if np.isfinite(value) else f"float('{value}')"
    if type(value) in (bool, int, str, bytes, range, type(None)):
        text = repr(value)
    elif type(value) in (list, tuple, set, dict) and len(value) <= MAX_LITERAL:
        members = [one for pair in value.items() for one in pair] if type(value) is dict else value
        texts = list(filter(None, (_literal_of(member, imports) for member in members)))
        if len(texts) < len(members):
            return None
        if type(value) is dict:
            text = "{" + ", ".join(map("{}: {}".format, texts[::2], texts[1::2])) + "}"
        else:
            text = f"[{', '.join(sorted(texts) if type(value) is set else texts)}]"
            text = text if type(value) is list else f"{type(value).__name__}({text})"
    else:
        return None
    return text if len(text) <= MAX_LITERAL else None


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
    """Returns a digest that changes with the object, so that the plugin's own digest does."""
    with suppress(Exception):
        return str(joblib.hash(cloudpickle.dumps(value) if callable(value) else value))[:12]
    return uuid.uuid4().hex[:12]


def _has_the_same(plugin: plugins.Plugin, definitions: Mapping[str, Any]) -> bool:
    """Whether the file gives these definitions. A cell may have changed one after it was made."""
    try:
        module = plugin.module()
    except BadInput:
        return False
    return all(
        _outline(getattr(module, name)) == _outline(value) for name, value in definitions.items()
    )


def _outline(value: Any) -> object:
    """Returns what can be compared of two copies of a definition: names, defaults, constants."""
    if isinstance(value, type):
        own = [kind for kind in value.__mro__ if kind.__module__ == value.__module__]
        members = (item for kind in own for item in vars(kind).items())
        return [(n, _outline(m)) for n, m in members if not n.startswith("__") or n == "__init__"]
    if isinstance(value, CodeType):
        names = {*value.co_names, *value.co_freevars}  # an enclosing function's become globals
        return names, list(map(_outline, value.co_consts))
    if isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return _outline(value.__code__), list(map(_outline, defaults))
    return _literal_of(value, set())
