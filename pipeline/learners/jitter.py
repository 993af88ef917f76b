"""`train.jitter`: a pass also shows copies of the training images, moved by a few pixels.

This is data augmentation. A digit that is moved by a pixel is still the same digit, and a learner
can know that only if it sees such copies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipeline.datasets.data import Examples
from pipeline.model import Array


def shifts(jitter: int) -> list[tuple[int, int]]:
    """Returns each move, as pixels down and to the right, that is at most `jitter` pixels long.

    >>> shifts(0), shifts(1), len(shifts(2))
    ([], [(-1, 0), (0, -1), (0, 1), (1, 0)], 12)
    """
    steps = range(-jitter, jitter + 1)
    return [
        (down, right) for down in steps for right in steps if 0 < down**2 + right**2 <= jitter**2
    ]


def shifted(x: Array, shape: Sequence[int], down: int, right: int) -> Array:
    """Returns the images moved. The pixels at the edge fill the gap, so any background stays.

    >>> shifted(np.array([[1, 2, 3, 4, 5, 6]]), (2, 3), down=0, right=1).tolist()
    [[1, 1, 2, 4, 4, 5]]
    """
    height, width = shape
    lines = (np.arange(height) - down).clip(0, height - 1)
    columns = (np.arange(width) - right).clip(0, width - 1)
    pixels: Array = (lines[:, None] * width + columns).ravel()
    return x.take(pixels, axis=1)


def with_shifted_copies(examples: Examples, jitter: int) -> Iterator[Examples]:
    """Yields one copy of the examples for each shift, and then the examples themselves.

    A copy is made only when it is asked for, so they are never all in memory. Within a copy the
    images take the shifts in turn, so that the learner is not pulled in one direction.
    """
    moves = shifts(jitter)
    for copy in range(len(moves)):
        assert examples.image
        x = np.empty_like(examples.x)
        for first in range(len(moves)):
            rows, move = slice(first, None, len(moves)), moves[(copy + first) % len(moves)]
            x[rows] = shifted(examples.x[rows], examples.image, *move)
        yield replace(examples, x=x)
    yield examples
