"""Finds the source code of Python objects, and the global names that this code needs."""

import ast
import dis
import inspect
import linecache
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

PATH = "<notebook>"  # stands for the name of the written file in messages
CELL = re.compile(r"^<|ipykernel_\d+")  # the file names under which `linecache` has the cells
MAX_LITERAL = 2000  # characters. A longer value is data, which the user did not ask us to store


def functions_of(value: Any) -> list[FunctionType]:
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


def scope_of(value: Any) -> dict[str, Any]:
    """Returns the names that a definition sees: the notebook's, and an enclosing function's."""
    scope = dict(vars(sys.modules[value.__module__])) if value.__module__ in sys.modules else {}
    functions = functions_of(value)
    for function in functions:
        scope |= function.__globals__
    for function in functions:
        names, cells = function.__code__.co_freevars, function.__closure__ or ()
        for name, cell in zip(names, cells, strict=True):
            with suppress(ValueError):  # the enclosing function has not set it yet
                scope[name] = cell.cell_contents
    return scope


def source_of(value: Any) -> str | None:
    """Returns the `def` or the `class`. `inspect.getsource` does not find a class in a cell."""
    codes = [function.__code__ for function in functions_of(value)]
    places = [(code.co_filename, code.co_firstlineno) for code in codes]
    if isinstance(value, type):  # it may have no method, so all the cells are searched after that
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        cells = [name for name in linecache.cache if CELL.search(name) and name != PATH]
        places += [(name, 0) for name in [file, *reversed(cells)] if name]
    return next(filter(None, (_definition(value.__name__, *place) for place in places)), None)


def _definition(name: str, file: str, line: int) -> str | None:
    """Returns the file's definition of this name that holds the line, or with 0 its last one."""
    lines = linecache.getlines(file)
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:  # as in `python -c CODE`
        lines = sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    with suppress(SyntaxError):
        for node in reversed(list(ast.walk(ast.parse("".join(lines))))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                first = min(part.lineno for part in (node, *node.decorator_list))
                if not line or first <= line <= (node.end_lineno or 0):
                    text = "".join(lines[first - 1 : node.end_lineno]).rstrip()
                    # Taking away an indent could change a string of several lines.
                    return ast.unparse(node) if node.col_offset else text
    return None


def global_names(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Yields each global that the code reads, and whether it is read as early as the definition."""
    own = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            own.add(instruction.argval)
        elif instruction.opname == "LOAD_NAME" and instruction.argval not in own:
            yield instruction.argval, True
        elif instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval, False
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def submodule_imports(source: str, scope: Mapping[str, Any]) -> Iterator[str]:
    """Yields `import a.b` for `a.b.f()`, because `import a` may not bring `a.b` along."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            top, _, rest = ast.unparse(node).partition(".")
            module = scope.get(top)
            if isinstance(module, ModuleType) and f"{module.__name__}.{rest}" in sys.modules:
                package = module.__name__.partition(".")[0]
                alias = "" if top == package else " as _"  # the package's name may be taken
                yield f"import {module.__name__}.{rest}{alias}"


def import_of(name: str, value: Any) -> str | None:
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


def literal_of(value: Any, imports: set[str]) -> str | None:
    """Returns an expression for a small plain value, path or array, and adds what it imports."""
    if isinstance(value, PurePath):
        imports.add("import pathlib")
        return f"pathlib.Path({str(value)!r})"
    if type(value).__module__ == "torch" and type(value).__name__ in ("device", "dtype"):
        imports.add("import torch")  # nearly every notebook with PyTorch has a global `device`
        return str(value) if type(value).__name__ == "dtype" else f"torch.device({str(value)!r})"
    if type(value) is np.ndarray or isinstance(value, np.generic):
        if value.size > MAX_LITERAL or not (items := literal_of(value.tolist(), imports)):
            return None
        imports.add("import numpy")
        array = f"numpy.array({items}, {str(value.dtype)!r})"
        return array if value.ndim else f"{array}[()]"  # that index gives NumPy's scalar
    if type(value) is float:
        return repr(value) if np.isfinite(value) else f"float('{value}')"
    if type(value) in (bool, int, str, bytes, range, type(None)):
        text = repr(value)
    elif type(value) in (list, tuple, set, dict) and len(value) <= MAX_LITERAL:
        members = [one for pair in value.items() for one in pair] if type(value) is dict else value
        texts = list(filter(None, (literal_of(member, imports) for member in members)))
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


def outline(value: Any) -> object:
    """Returns a definition's names, defaults and constants, by which two copies are compared."""
    if isinstance(value, type):
        own = [kind for kind in value.__mro__ if kind.__module__ == value.__module__]
        members = (item for kind in own for item in vars(kind).items())
        return [(n, outline(m)) for n, m in members if not n.startswith("__") or n == "__init__"]
    if isinstance(value, CodeType):
        names = {*value.co_names, *value.co_freevars}  # an enclosing function's become globals
        return names, list(map(outline, value.co_consts))
    if isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return outline(value.__code__), list(map(outline, defaults))
    return literal_of(value, set())
