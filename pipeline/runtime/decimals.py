"""Numbers as a person would write them: 0.3, and not 0.30000000000000004."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

SHOWN_DIGITS = 4


def without_rounding_error(values: ArrayLike, size: ArrayLike) -> NDArray[Any]:
    """Returns the values, each replaced by a short decimal if only rounding keeps it from that.

    The error of a sum depends on the `size` of its terms, and not on the size of its result.

    >>> without_rounding_error([0.1 + 0.2, 0.3 - 3 * 0.1, 1 / 3], size=0.3).tolist()
    [0.3, 0.0, 0.3333333333333333]
    """
    with np.errstate(all="ignore"):
        power = 10 ** np.clip(8 - np.floor(np.log10(size)), 0, 22)
        short = np.rint(np.multiply(values, power)) / power
        is_error = np.abs(short - values) <= np.multiply(size, 1e-13)
    return np.asarray(np.where(is_error, short, values) + 0.0)  # adding 0 turns −0 into 0


def written(value: float) -> str:
    """Returns a short decimal in full, and any other number rounded.

    >>> written(-3.0), written(1234.125), written(1 / 3), written(1e6 / 3)
    ('-3', '1234.125', '0.3333', '333333')
    """
    if float(text := f"{value:.8g}") == value:
        return text
    return f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.{SHOWN_DIGITS}g}"
