"""Frames a picture of a digit as MNIST's are: light ink in a 20-pixel box, centred by mass."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pipeline.datasets.disk import unreadable
from pipeline.model import Array
from pipeline.runtime.errors import BadInput

SIGNATURES = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*"
SIDE, BOX = 28, 20
WORKING_SIDE = 1000  # larger pictures are shrunk first
MIN_INK = 20  # ink must differ from the paper by so many grey levels
STROKE = 0.1  # a thinner pen is widened to this share of the digit's size, about MNIST's


def is_picture(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(re.match(SIGNATURES, file.read(12), re.DOTALL))
    except OSError as error:
        raise unreadable(error) from None


def framed(path: Path) -> Array:
    from scipy import ndimage  # it is slow to import, and a table doesn't need it

    ink = _ink(path, _inside_frames(_grey(path)))
    blots, _ = ndimage.label(ink > 0.3, np.ones((3, 3)))
    sizes = np.bincount(blots.ravel())[1:]
    digit = np.isin(blots, 1 + np.flatnonzero(sizes >= sizes.max() / 10))  # small specks are no ink
    ink = np.where(ndimage.binary_dilation(digit, iterations=1 + len(ink) // 100), ink, 0)
    ink = ink[ndimage.find_objects((ink > 0.02).astype(int))[0]]

    edge = np.count_nonzero(digit & ~ndimage.binary_erosion(digit))
    if (extra := round(STROKE * max(ink.shape) - 2 * digit.sum() / edge)) > 1:
        ink = ndimage.maximum_filter(np.pad(ink, extra // 2 + 1), extra + 1)
        ink = ink[ndimage.find_objects((ink > 0.02).astype(int))[0]]
    height, width = (max(1, round(size * BOX / max(ink.shape))) for size in ink.shape)
    small = np.asarray(
        Image.fromarray(ink.astype(np.float32)).resize((width, height), Image.Resampling.HAMMING)
    )

    canvas = np.zeros((SIDE, SIDE))
    down, across = (round(SIDE / 2 - middle) for middle in ndimage.center_of_mass(small))
    down, across = min(max(down, 0), SIDE - height), min(max(across, 0), SIDE - width)
    canvas[down : down + height, across : across + width] = small / small.max()
    return np.asarray(np.rint(255 * canvas.clip(0, 1)))


def _grey(path: Path) -> Array:
    try:
        with Image.open(path) as opened:
            opened.draft(None, (WORKING_SIDE, WORKING_SIDE))
            picture = ImageOps.exif_transpose(opened)
        picture = picture.convert("F" if picture.mode.startswith("I") else "LA")
        picture.thumbnail((WORKING_SIDE, WORKING_SIDE))
    except Image.DecompressionBombError:
        raise BadInput(f"{path.name} is past the limit of 178 million pixels. Shrink it.") from None
    except (OSError, SyntaxError, ValueError):
        raise BadInput(f"{path.name} is a damaged or cut-off picture. Save it again.") from None
    grey = np.asarray(picture, float)
    if grey.ndim == 3:
        grey, opacity = grey[..., 0], grey[..., 1] / 255
        is_light = (grey * opacity).sum() > 127 * opacity.sum()
        is_ink = opacity.mean() < 0.5  # otherwise the opaque part is the paper
        grey = grey * opacity + (1 - opacity) * (0 if is_light == is_ink else 255)
    return grey


def _rim(picture: Array) -> Array:
    return np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])


def _inside_frames(grey: Array) -> Array:
    """Cuts away margins and borders, such as Matplotlib puts around an image."""
    while True:
        marked = np.abs(grey - np.median(_rim(grey))) > np.ptp(grey) / 2
        rows, columns = (np.flatnonzero(n > 0.6 * n.max()) for n in (marked.sum(1), marked.sum(0)))
        if not len(rows) or min(np.ptp(rows) / len(grey), np.ptp(columns) / grey.shape[1]) < 0.4:
            return grey
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        inset = 1 + min(grey[box].shape) // 50
        inside = grey[box][inset:-inset, inset:-inset]
        if _rim(marked[box]).mean() < 0.97 or min(inside.shape) < BOX or np.ptp(inside) < MIN_INK:
            return grey
        grey = inside


def _ink(path: Path, grey: Array) -> Array:
    """Returns 0 for paper and up to 1 for ink, whether the ink is darker or lighter."""
    from scipy import ndimage

    paper = np.median(_rim(grey))
    ink = grey if grey.max() - paper > paper - grey.min() else -grey
    ink = ink - ndimage.grey_opening(ink, size=max(3, max(ink.shape) // 2))  # evens the light
    for axis in (0, 1):  # removes the faint lines of ruled or squared paper
        lines = np.quantile(ink, 0.1, axis=axis, keepdims=True)
        ink = (ink - np.where(lines < 0.7 * ink.max(), lines, 0)).clip(0)
    if ink.max() < MIN_INK:
        raise BadInput(f"{path.name} is blank. Give a picture of one digit.")
    noise = min(2 * np.median(ink), ink.max() / 2)
    return np.asarray(((ink - noise) / (ink.max() - noise)).clip(0))
