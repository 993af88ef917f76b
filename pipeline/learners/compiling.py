"""Compiled inner loops. Importing them costs half a second, so learners do it when they train.

Numba renews its disk cache only when a function's own file changes. So each file here holds all
the compiled functions that call one another.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from pipeline.model import Array

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, and cache beside this file or else in the user's cache folder."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # neither folder can be written
        return cast(Function, numba.njit(nogil=True)(function))


def read_only(array: Array) -> Array:
    """A contiguous view. Numba would compile once for arrays that can be written, and once more."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


WORK_PER_CALL = 2**26  # multiplications, after which Python can report progress and hear Ctrl-C
