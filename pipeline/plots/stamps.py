"""Words and pictures that go straight onto a sheet's pixels.

Matplotlib's own text and images cost ten times as much, so what changes with each run uses these.
"""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Transform
from PIL import Image, ImageDraw, ImageFont

from pipeline.model import Array
from pipeline.plots.fonts import FONT, file_of, font_with
from pipeline.runtime.memo import Memo

KEPT = 300  # labels that can be drawn again without setting them again


@dataclass(frozen=True, eq=False)
class Label:
    """One line of text, with the middle of its capitals at the height `y`."""

    text: str
    transform: Transform  # from `x` and `y` to pixels
    x: float
    y: float
    size: float = 12  # points
    ink: str = "black"
    before: float = 0.5  # the share of its width that lies left of `x`

    def draw(self, renderer: Any, memo: Memo) -> None:
        size = renderer.points_to_pixels(self.size)
        rgba = memo.of(_lettering, self.text, size, self.ink, memo, keep=KEPT)
        x, y = self.transform.transform((self.x, self.y))
        corner = round(x - self.before * rgba.shape[1]), round(y) - len(rgba) // 2
        renderer.draw_image(renderer.new_gc(), *corner, rgba)


def _lettering(text: str, size: float, ink: str, memo: Memo) -> Array:
    """RGBA, the bottom row first. Each character is set in a font that has it."""
    pieces, width = [], 1.0
    for name, characters in groupby(text, font_with):
        font = memo.of(ImageFont.truetype, file_of(name or FONT), size, keep=KEPT)
        piece = "".join(characters)
        pieces.append((width, piece, font))
        width += font.getlength(piece)
    reach = math.ceil(0.8 * size)  # from the middle to the highest accent
    mask = Image.new("L", (math.ceil(width) + 1, 2 * reach))
    for left, piece, font in pieces:
        ImageDraw.Draw(mask).text((left, reach + round(0.36 * size)), piece, 255, font, "ls")
    image = Image.new("RGBA", mask.size, ink)
    image.putalpha(mask)
    return np.asarray(image)[::-1].copy()


@dataclass(frozen=True, eq=False)
class Picture:
    """Cells of colour that fill a pair of axes, with the first row at the top."""

    ax: Axes
    rgba: Array  # bytes

    def draw(self, renderer: Any) -> None:
        left, bottom, right, top = np.rint(self.ax.bbox.extents).astype(int)
        pixels = np.ascontiguousarray(self.rgba[::-1]).view(np.uint32)[:, :, 0]
        for axis, length in ((1, right - left), (0, top - bottom)):
            edges = np.rint(np.linspace(0, length, pixels.shape[axis] + 1)).astype(int)
            pixels = np.repeat(pixels, np.diff(edges), axis)
        renderer.draw_image(renderer.new_gc(), left, bottom, pixels[:, :, None].view(np.uint8))
