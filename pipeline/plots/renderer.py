"""Matplotlib's raster renderer, with a cache for text.

Matplotlib draws every letter anew, but the jobs of a sweep repeat most of their ticks and labels.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties

from pipeline.model import Array


class CachingRenderer(RendererAgg):
    """Draws plain text from kept pixels. The text moves by up to half a pixel to fit them."""

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        colour = tuple(gc.get_rgb())
        if ismath or angle not in (0, 90) or colour[3] < 1:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)  # type: ignore[no-untyped-call]
            return
        pixels, margin = _text_pixels(s, prop.copy(), colour, self.dpi)
        pixels = np.rot90(pixels) if angle else pixels
        # `draw_text` counts y from the top, and `draw_image` from the bottom.
        self.draw_image(gc, round(x) - margin, round(self.height - y) - margin, pixels[::-1])


@lru_cache(maxsize=256)
def _text_pixels(text: str, font: FontProperties, colour: Any, dpi: float) -> tuple[Array, int]:
    """Returns RGBA pixels, and the width of the margin that they have around the baseline."""
    agg: Any = RendererAgg  # it has no type annotations
    width, height, _ = agg(1, 1, dpi).get_text_width_height_descent(text, font, False)
    margin = math.ceil(max(height, font.get_size_in_points() * dpi / 72)) + 1
    renderer = agg(math.ceil(width) + 2 * margin, 2 * margin, dpi)
    gc = renderer.new_gc()
    gc.set_foreground(colour)
    renderer.draw_text(gc, margin, margin, text, font, 0)
    return np.array(renderer.buffer_rgba()), margin
