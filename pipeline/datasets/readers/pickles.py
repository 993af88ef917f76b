"""Pickles of arrays, read without letting them call anything.

Not even NumPy's own functions are handed over: a pickle could use them to make an array of
objects out of raw addresses. Stand-ins take their arguments, and build only plain arrays.
"""

import io
import pickle
import re
from typing import Any

import numpy as np

from pipeline.model import Array
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened


class _Type:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch(r"[biufSU][0-9]+", code):
            raise BadInput(f"it holds an array of type {shortened(code)}, not of numbers or text")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    array: Array

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, fortran, raw = state
        self.filled(raw, kind, shape, "F" if fortran else "C")

    def filled(self, raw: Any, kind: _Type, shape: Any, order: Any) -> "_Array":
        raw = raw.encode("latin-1") if isinstance(raw, str) else raw  # as Python 2 wrote it
        self.array = np.frombuffer(raw, kind.dtype).reshape(shape, order=order)
        return self


STAND_INS: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": lambda *given: _Array().filled(*given),
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}"):
            return lambda *given: stand_in(*given)  # the pickle can alter only this wrapper
        raise BadInput(f"it asks for {shortened(f'{module}.{name}', 80)}")


def arrays(file: str, content: bytes) -> dict[str, Array]:
    """Returns the arrays in nested dicts and tuples, named by path: `Train Labels`, `0 1`."""
    try:
        tree = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
    except BadInput as error:
        raise BadInput(
            f"{file} is refused: {error}, and a pickle may only build arrays. Save the data as "
            ".npz or CSV."
        ) from None
    found = {}

    def visit(node: Any, path: tuple[str, ...]) -> None:
        if isinstance(node, _Array):
            found[" ".join(path)] = node.array
        elif isinstance(node, list) and node and set(map(type, node)) <= {bool, int, float, str}:
            found[" ".join(path)] = np.array(node)
        elif isinstance(node, dict | list | tuple) and len(path) < 2 and len(node) <= 20:
            for key, item in node.items() if isinstance(node, dict) else enumerate(node):
                visit(item, (*path, key.decode("latin-1") if isinstance(key, bytes) else str(key)))

    visit(tree, ())
    return found
