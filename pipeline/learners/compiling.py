"""What the families' `fast.py` files share. Importing Numba costs half a second, so a learner
imports its `fast.py` only when it trains.

Numba renews its disk cache only when a compiled function's own file changes. A file that calls the
subroutines below therefore quotes their digest, and a test fails until that quote is up to date.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from pipeline.model import Array

Function = TypeVar("Function", bound=Callable[..., Any])

WORK_PER_CALL = 2**26  # multiplications, after which Python can report progress and hear Ctrl-C
CACHE_LINE = 64  # bytes


def compiled(function: Function) -> Function:
    """Compiles on first use, and caches beside the source or else in the user's cache folder."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # neither folder can be written
        return cast(Function, numba.njit(nogil=True)(function))


def read_only(array: Array) -> Array:
    """Returns a contiguous read-only view. Numba would compile again for a writable array."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned(numbers: Array, dtype: type[np.floating], pad_rows: bool = False) -> Array:
    """Returns a copy that starts on a cache line, which makes it faster to read.

    With `pad_rows`, zeros are added to each row so that every row starts on a cache line.
    """
    per_line, columns = CACHE_LINE // np.dtype(dtype).itemsize, numbers.shape[-1]
    shape = (*numbers.shape[:-1], columns + (-columns % per_line if pad_rows else 0))
    copy = aligned_zeros(shape, dtype)
    copy[..., :columns] = numbers
    return copy


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating]) -> Array:
    per_line, size = CACHE_LINE // np.dtype(dtype).itemsize, math.prod(shape)
    buffer = np.zeros(size + per_line, dtype)
    start = -(buffer.ctypes.data // buffer.itemsize) % per_line
    return buffer[start : start + size].reshape(shape)


# A subroutine is called only from compiled code. It allocates nothing, and never raises.
subroutine: Callable[[Function], Function] = numba.njit(
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


@subroutine
def find_nonzero(row: Array, nonzero: Array) -> int:
    """Writes the positions of the non-zero values to `nonzero`, and returns their number."""
    count = np.uint64(0)
    for j in range(len(row)):
        nonzero[count] = j
        count += np.uint64(row[j] != 0)
    return np.int64(count)  # type: ignore[return-value]


@subroutine
def row_times_matrix(row: Array, nonzero: Array, count: int, w: Array, sums: Array) -> None:
    """Sets `sums = row @ w`, from the positions `nonzero[:count]`, which it takes eight at a time.

    Each sum adds its terms from first to last, and the compiler vectorises across the sums. So
    the bits are the same on any CPU, and an input that is 0, as most pixels are, costs nothing.
    """
    for u in range(len(sums)):
        sums[u] = 0
    for n in range(0, count - 7, 8):
        j0, j1, j2, j3 = nonzero[n], nonzero[n + 1], nonzero[n + 2], nonzero[n + 3]
        j4, j5, j6, j7 = nonzero[n + 4], nonzero[n + 5], nonzero[n + 6], nonzero[n + 7]
        x0, x1, x2, x3 = row[j0], row[j1], row[j2], row[j3]
        x4, x5, x6, x7 = row[j4], row[j5], row[j6], row[j7]
        for u in range(len(sums)):
            half = sums[u] + x0 * w[j0, u] + x1 * w[j1, u] + x2 * w[j2, u] + x3 * w[j3, u]
            sums[u] = half + x4 * w[j4, u] + x5 * w[j5, u] + x6 * w[j6, u] + x7 * w[j7, u]
    for n in range(count - count % 8, count):
        j0 = nonzero[n]
        x0 = row[j0]
        for u in range(len(sums)):
            sums[u] += x0 * w[j0, u]


@subroutine
def exp_minus(t: float) -> float:
    """Returns exp(−t), with the same bits as `model.maths.exp_minus`."""
    r = (600.0 if t > 600 else t) / 1024
    e = 1 / (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))
    for _ in range(10):
        e = e * e
    return e
