"""A picture of a digit, framed as MNIST's are: light ink in a 20-pixel box, centred by mass."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from pipeline.datasets.disk import unreadable
from pipeline.errors import BadInput
from pipeline.model import Array

SIDE, BOX = 28, 20
WORKING_SIDE = 1000  # larger pictures are shrunk first
STROKE = 0.1  # a thinner pen is widened to this share of the digit's size, about MNIST's


def is_picture(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))
    except OSError as error:
        raise unreadable(error) from None


def framed(path: Path) -> Array:
    ink = _ink(path)
    blots, _ = ndimage.label(ink > 0.3, np.ones((3, 3)))
    sizes = np.bincount(blots.ravel())[1:]
    digit = np.isin(blots, 1 + np.flatnonzero(sizes >= sizes.max() / 10))  # not the specks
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


def _ink(path: Path) -> Array:
    """From 0 for paper to 1 for the strongest ink, whichever of them is the lighter."""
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
        is_ink = opacity.mean() < 0.5  # or else it is paper, with transparent corners
        grey = grey * opacity + (1 - opacity) * (0 if is_light == is_ink else 255)
    paper = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    ink = grey if grey.max() - paper > paper - grey.min() else -grey
    ink = ink - ndimage.grey_opening(ink, size=max(3, max(ink.shape) // 2))  # uneven light
    if ink.max() < 20:
        raise BadInput(f"{path.name} is blank. Give a picture of one digit.")
    noise = 2 * np.median(ink)
    return np.asarray(
        ((ink - noise) / max(ink.max() - noise, 1)).clip(0, 1)
        if noise < ink.max() / 2
        else ink / ink.max()
    )
