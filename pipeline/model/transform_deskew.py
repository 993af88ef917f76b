"""`features.deskew`: each image is sheared so that its ink stands upright, and is centred."""

from collections.abc import Sequence

import numpy as np

from .encoding import Array
from .transform import Transform


class Deskew(Transform):
    keeps_columns = True

    def check(self, data_name: str) -> None:
        if not self.inputs.image:
            raise ValueError(
                f"features.deskew is for images, and {data_name} is not read as pixels. Leave it "
                "out or, for a file whose rows are square images, add dataset.scale=pixels."
            )

    def apply(self, x: Array) -> Array:
        assert self.inputs.image
        return deskew(x, self.inputs.image, self.inputs.unit)


TRANSFORM = Deskew


def deskew(x: Array, shape: Sequence[int], unit: float) -> Array:
    """Returns the images upright and centred. Pixel bytes stay whole numbers.

    >>> deskew(np.eye(3).reshape(1, 9), (3, 3), 1.0).reshape(3, 3).tolist()
    [[0.0, 1.0, 0.0], [0.0, 1.0, 0.0], [0.0, 1.0, 0.0]]
    """
    is_bytes = unit >= 128  # with fewer shades, rounding would lose too much
    upright = np.empty(x.shape, x.dtype if is_bytes else np.float32)
    step = max(1, 2**17 // x.shape[1])
    for start in range(0, len(x), step):
        images = x[start : start + step].reshape(-1, *shape).astype(np.float32)
        rows = _upright(images).reshape(len(images), -1)
        upright[start : start + step] = rows.round() if is_bytes else rows
    return upright


def _upright(images: Array) -> Array:
    count, height, width = images.shape
    down, across = np.arange(height) - (height - 1) / 2, np.arange(width) - (width - 1) / 2
    ink = np.maximum(images, 0, dtype=np.float64)
    line_ink, line_moment = ink.sum(axis=2), (ink * across).sum(axis=2)
    total = line_ink.sum(axis=1, keepdims=True)
    centre_down = _ratio((line_ink * down).sum(axis=1, keepdims=True), total)
    centre_across = _ratio(line_moment.sum(axis=1, keepdims=True), total)
    below = down - centre_down
    slant = _ratio(  # the covariance of the two coordinates, over the vertical variance
        (line_moment * below).sum(axis=1, keepdims=True),
        (line_ink * below * below).sum(axis=1, keepdims=True),
    )
    columns = _shifted(images.transpose(0, 2, 1), np.broadcast_to(centre_down, (count, width)))
    return _shifted(columns.transpose(0, 2, 1), centre_across + slant * down)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """Divides, and gives 0 for a blank image or for ink that is all on one line."""
    return np.asarray(numerator / np.where(denominator > 1e-9, denominator, np.inf))


def _shifted(lines: Array, shift: Array) -> Array:
    """Shifts each line of each image by `shift` pixels, with linear interpolation."""
    count, height, width = lines.shape
    padded = np.zeros((count, height, 3 * width + 1), np.float32)
    padded[:, :, width : 2 * width] = lines
    whole, part = np.divmod(shift.clip(-width, width), 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, width + 1, axis=2)
    read = windows[np.arange(count)[:, None], np.arange(height), whole.astype(np.intp) + width]
    left, right = read[:, :, :-1], read[:, :, 1:]
    return np.asarray(left + (right - left) * part[:, :, None].astype(np.float32))
