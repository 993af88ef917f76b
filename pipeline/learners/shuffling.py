"""`RandomState.permutation`, compiled. On sparse rows, NumPy's takes a quarter of a pass."""

from collections.abc import Callable

import numpy as np

from pipeline.learners.compiling import compiled
from pipeline.model import Array


def permutation(stream: np.random.RandomState, count: int) -> Array:
    """Returns what `stream.permutation(count)` returns, and leaves the stream in the same state."""
    generator = stream._bit_generator.ctypes
    return fisher_yates(count, generator.next_uint32, generator.state_address)


@compiled
def fisher_yates(count: int, draw: Callable[[int], int], state: int) -> Array:
    """Swaps each row, from the last one down, with a random one that is not after it.

    As in NumPy, a draw is cut to the bits of `last`, and is discarded if it is still larger. Here
    that needs no branch, as the row is then swapped with itself.
    """
    rows, last, mask = np.arange(count), count - 1, 2**32 - 1
    while last > 0:
        mask //= 2 if mask // 2 >= last else 1
        while mask // 2 < last:
            drawn = draw(state) & mask
            i, j = np.uint64(last), np.uint64(min(drawn, last))
            rows[i], rows[j] = rows[j], rows[i]
            last -= drawn <= last
    return rows
