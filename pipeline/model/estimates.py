"""Scores from BLAS, with a bound on how far they are from the scores in the fixed order.

BLAS is fast, but its order of adding differs between machines, and so do its last bits. A class
that leads by more than the bound is the class on every machine. Other rows need the exact sum.
"""

from typing import NamedTuple

import numpy as np

from .encoding import Array

UNDECIDED = -1  # in place of the index of a class


class Estimate(NamedTuple):
    z: Array  # a row of sums for each row
    error: Array  # for each row, how far any of its sums may be off. It is infinite if unknown

    def classes(self) -> Array:
        """Returns what `decide` makes of the exact sums, or UNDECIDED where that is in doubt.

        >>> Estimate(np.array([[2.0], [-2.0], [0.5]]), np.ones(3)).classes().tolist()
        [0, 1, -1]
        """
        z = self.z.T  # NumPy is quickest along long rows
        if len(z) == 1:
            found, is_sure = (z[0] < 0).astype(np.intp), np.abs(z[0]) > self.error
        else:
            could_win = z >= z.max(axis=0) - 2 * self.error
            found, is_sure = could_win.argmax(axis=0), could_win.sum(axis=0) == 1
        found[~(is_sure & np.isfinite(self.error))] = UNDECIDED
        return np.asarray(found)


def estimate(x: Array, w: Array, bias: Array, x_error: Array | float = 0.0) -> Estimate:
    """Estimates `x @ w + bias`, in float32 if that holds `x`, and else in float64.

    The bound holds against the same sum in any order and at least that precision, of rows that
    lie within the distance `x_error` of those in `x`. For a sum of n terms, this is the proof:

    - The terms' sizes add up to at most `reach`, by the Cauchy-Schwarz inequality. So nothing
      overflows while `reach` is well below the largest number.
    - In any order, a term is rounded at most n + 3 times: as its factors are converted, multiplied
      and added. Each time it changes by at most eps / 2 of itself. So two ways to compute the sum
      differ by at most (n + 3) · eps · reach, to first order.
    - Each of the two sums has 2n operations, and one that underflows loses less than `tiny`.
    - Moving a row by `x_error` changes its sum by at most `x_error · length`.
    - While n · eps is below 1/32, a tenth more covers higher orders and the bound's own rounding.
    """
    kind = np.result_type(x.dtype, np.float32)
    limits, terms = np.finfo(kind), len(w) + 1
    eps, tiny = float(limits.eps), float(limits.tiny)
    x, w = x.astype(kind, copy=False), w.astype(kind, copy=False)
    # For a few sums of long rows, BLAS is quicker with the rows first.
    z = (x @ w).T.copy() if _are_long(x) and w.shape[1] < 64 else w.T @ x.T
    z += bias.astype(kind)[:, None]
    length = _lengths(w.T).max()
    reach = (_lengths(x) + x_error) * length + np.abs(bias).max()
    error = reach * (1.1 * (terms + 3) * eps) + 1.1 * (x_error * length + 4 * terms * tiny)
    error[~(reach < (limits.max / 4 if terms * eps < 1 / 32 else 0))] = np.inf
    return Estimate(z.T, error)


def _are_long(x: Array) -> bool:
    """Tells whether each row is a long, unbroken run in memory."""
    return x.shape[1] >= 64 and x.flags.c_contiguous


def _lengths(x: Array) -> Array:
    """Returns each row's Euclidean length, with an allowance for squares that underflow."""
    squares = np.vecdot(x, x) if _are_long(x) else np.einsum("ij,ij->i", x, x)
    squares = squares.astype(np.float64, copy=False)
    squares += 2 * x.shape[1] * float(np.finfo(x.dtype).tiny)
    return np.asarray(np.sqrt(squares, out=squares))
