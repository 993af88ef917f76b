"""Plots are stored with 256 colours at most: a quarter of the time, and under half the bytes."""

import numpy as np
from PIL import Image

from pipeline.model import Array

SIZE = 255  # the last index stays free, to mean "transparent"


def indexed(rgba: Array) -> Image.Image:
    """The picture, with a palette that is chosen from it alone.

    Colours that agree in the top five bits of each channel form a cell, and become the one among
    them with the longest run of pixels. So flat areas keep their exact colour. Working on runs
    is what makes this quick, since most of a plot is white.
    """
    pixels = rgba.reshape(-1).view("<u4")
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    lengths = np.diff(starts, append=len(pixels))
    colours = pixels[starts].astype(np.int64)
    cells = (colours >> 3 & 0x1F) | (colours >> 6 & 0x3E0) | (colours >> 9 & 0x7C00)

    longest = np.zeros(2**15, np.int64)
    np.maximum.at(longest, cells, lengths << 32 | colours)
    used = np.flatnonzero(longest)
    used = used[np.argsort(-np.bincount(cells, lengths)[used], kind="stable")]  # commonest first
    rgb = longest[used].astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]

    index = np.zeros(2**15, np.uint8)
    index[used[:SIZE]] = np.arange(len(used[:SIZE]))
    index[used[SIZE:]] = _nearest(rgb[SIZE:], rgb[:SIZE])
    image = Image.fromarray(np.repeat(index[cells], lengths).reshape(rgba.shape[:2]))
    image.putpalette(rgb[:SIZE].tobytes())
    return image


def _nearest(colours: Array, palette: Array) -> Array:
    have, want = palette.astype(np.float32), colours.astype(np.float32)  # whole, and so exact
    return np.asarray(((have**2).sum(axis=1) - 2 * want @ have.T).argmin(axis=1))
