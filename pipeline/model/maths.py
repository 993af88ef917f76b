"""Arithmetic that gives the same bits on every machine.

Maths libraries differ in the last bit of `exp` and `tanh`, and BLAS in the order of a sum. So
this file uses only +, × and ÷, in one fixed order. `learners/compiling.py` has the compiled twins.
"""

import numpy as np

from .encoding import Array


def exp_minus(t: Array) -> Array:
    """Returns exp(−t) for t ≥ 0. It inverts a series for exp(t / 1024), and squares ten times.

    >>> exp_minus(np.array([0.0, 1.0])).round(12).tolist()
    [1.0, 0.367879441171]
    """
    r = np.minimum(t, 600.0) / 1024
    e = 1 / (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))))
    for _ in range(10):
        e = e * e
    return np.asarray(e)


def tanh(z: Array) -> Array:
    e = exp_minus(2 * np.abs(z.astype(np.float64)))
    return np.asarray(np.copysign((1 - e) / (1 + e), z).astype(z.dtype))


def product(x: Array, w: Array) -> Array:
    """Returns `x @ w`, with the terms of each sum added from first to last."""
    z = np.zeros((len(x), w.shape[1]), w.dtype)
    if len(x) <= 8:  # few sums are quicker row by row than column by column
        for row, sums in zip(x, z, strict=True):
            if len(used := np.flatnonzero(row)):
                sums += (row[used, None] * w[used]).cumsum(axis=0)[-1]
        return z
    step = max(1, 2**17 // max(1, w.shape[1]))  # the running sums then stay in the cache
    for start in range(0, len(x), step):
        rows, sums = x[start : start + step], z[start : start + step]
        for j in np.flatnonzero(rows.any(axis=0)):
            sums += rows[:, j, None] * w[j]
    return z


def product_of_bytes(x: Array, w: Array) -> Array:
    """Returns `x @ w` for bytes held as float32. A sum of 258 products is exact in any order."""
    z = np.zeros((len(x), w.shape[1]))
    for start in range(0, len(w), 258):
        z += x[:, start : start + 258] @ w[start : start + 258]
    return z


def squares(x: Array) -> Array:
    """Returns each row's `x · x`."""
    if x.dtype == np.uint8:
        return np.asarray(np.einsum("ij,ij->i", x, x, dtype=np.float64))  # exact in any order
    with np.errstate(over="ignore"):
        return np.square(x, dtype=np.float64).cumsum(axis=1)[:, -1].copy()
