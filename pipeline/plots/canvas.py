"""How a plot describes itself, and the ways of drawing that description.

A `Drawing` is a canvas with marks on it. The canvas holds what is the same for many runs: the
title, axes, ticks and legend. The marks are what one run adds. Axes are slow to make, so a sweep
may keep one canvas for all its datasets, and change only the parts that `Canvas.adapt` is told of.

- `Drawing.image` is the fast raster path. It draws the canvas once, keeps the pixels, and paints
  the marks of each run over a copy of them.
- `Drawing.figure` returns an ordinary Matplotlib figure, in which every mark is a real artist.
- `Drawing.printed` returns such a figure at the width of a column: see `printing.py`.

Any Matplotlib artist can be a mark. Matplotlib's text and images are slow to draw, though, so
`Label` and `Heatmap` stand in for them at a tenth of the cost.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeVarTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Transform
from PIL import Image, ImageColor, ImageDraw, ImageFont

from pipeline.model import Array, Model
from pipeline.plots import printing
from pipeline.plots.fonts import FONT, font_file, font_with
from pipeline.plots.renderer import CachingRenderer
from pipeline.plots.style import GREY, SCREEN_SIZE, label_text

Arguments = TypeVarTuple("Arguments")
Box = tuple[float, float, float, float]  # left, bottom, width and height, as shares of the canvas
WITH_LEGEND: Box = (0.105, 0.12, 0.645, 0.71)  # leaves room for a legend on the right
FULL_WIDTH: Box = (0.06, 0.10, 0.90, 0.72)
MAX_CACHED_TEXTS = 300
HALF_CAPITAL = 0.36  # half the height of a capital letter, in multiples of the size of its text
PALETTE_SIZE = 255  # the last index stays free, so that a replay can use it for "transparent"

_font = lru_cache(32)(ImageFont.truetype)


@dataclass(frozen=True, eq=False)
class Label:
    """One line of text. The middle of its capital letters is at the height `y`."""

    text: str
    transform: Transform  # from `x` and `y` to pixels
    x: float
    y: float
    size: float = 12  # in points
    colour: str = "black"
    align: Literal["left", "center", "right"] = "center"
    lift: float = 0  # how far the text stands above `y`, in multiples of its size
    weight: Literal["normal", "bold"] = "normal"

    def paint(self, renderer: Any) -> None:
        size = renderer.points_to_pixels(self.size)
        rgba = _render_text(self.text, size, self.colour, self.weight)
        x, y = self.transform.transform((self.x, self.y))
        y += self.lift * size
        left = x - {"left": 0, "center": 0.5, "right": 1}[self.align] * rgba.shape[1]
        renderer.draw_image(renderer.new_gc(), round(left), round(y) - len(rgba) // 2, rgba)

    def add_to(self, figure: Figure, kind: type[Annotation] = Annotation) -> None:
        style: dict[str, Any] = {"size": self.size, "color": self.colour, "ha": self.align}
        place = ((self.x, self.y), (0, self.lift), self.transform, "offset fontsize")
        figure.add_artist(
            kind(self.text, *place, va="center_baseline", weight=self.weight, **style)
        )


class _Heading(Annotation):
    """A line above the axes. It gives way to a title that the user sets in its place."""

    def draw(self, renderer: Any) -> None:
        assert self.figure
        bottom = self.get_window_extent(renderer).y0
        children = [child for ax in self.figure.axes for child in ax.get_children()]
        texts = [child for child in children if isinstance(child, Text) and child.get_text()]
        if not any(text.get_window_extent(renderer).containsy(bottom) for text in texts):
            super().draw(renderer)


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A grid of values that fills the axes, with its first row at the top. NaN is left blank."""

    ax: Axes
    values: Array
    colormap: Colormap
    norm: Normalize

    @cached_property
    def _colours(self) -> Array:
        """Each cell's RGBA as one integer, the bottom row first."""
        rgba = self.colormap(np.asarray(self.norm(self.values[::-1])), bytes=True)
        return np.ascontiguousarray(rgba).view(np.uint32)[:, :, 0]

    def paint(self, renderer: Any) -> None:
        left, bottom, right, top = np.rint(self.ax.bbox.extents).astype(int)
        pixels = self._colours
        for axis, length in ((1, right - left), (0, top - bottom)):
            edges = np.rint(np.linspace(0, length, pixels.shape[axis] + 1)).astype(int)
            pixels = np.repeat(pixels, np.diff(edges), axis)
        renderer.draw_image(renderer.new_gc(), left, bottom, pixels[:, :, None].view(np.uint8))

    def add_to(self, figure: Figure) -> None:
        self.ax.imshow(
            self.values,
            self.colormap.with_extremes(bad=(1, 1, 1, 0)),  # clear black gives grey edges in a PDF
            self.norm,
            aspect=self.ax.get_aspect(),
            interpolation="none",  # a PDF or an SVG then holds the cells themselves
            extent=(*self.ax.get_xlim(), *self.ax.get_ylim()),
        )


Mark = Artist | Label | Heatmap
ModelPanel = Callable[[Model], list[Mark]]  # returns a model's marks, on axes that are set up


class Canvas:
    """A figure with a title. A plot adds its axes, and whatever is the same in each run.

    The figure is 16:9, unless a plot needs a greater `height`, in inches, for a long list.
    """

    def __init__(self, title: str = "", dpi: int = 120, height: float = 0) -> None:
        self.figure = Figure(figsize=(SCREEN_SIZE[0], max(height, SCREEN_SIZE[1])), dpi=dpi)
        self.title = title
        self._agg = FigureCanvasAgg(self.figure)
        self._adaptation: object = None  # what `adapt` was last called with
        self._adapted: Sequence[Artist] = ()
        self._bare: Any = None  # the pixels without the title and the adapted artists
        self._background: Any = None  # the pixels with them

    @cached_property
    def _renderer(self) -> Any:
        width, height = self._agg.get_width_height()
        return CachingRenderer(width, height, self.figure.dpi)  # type: ignore[no-untyped-call]

    def below_top(self, inches: float) -> float:
        """Returns the place that is so far below the top, as a share of the figure's height."""
        return 1 - inches / self.figure.get_figheight()

    def axes(self, box: Box = WITH_LEGEND) -> Axes:
        return self.figure.add_axes(box)

    def title_label(self) -> Label:
        size, place = 17 if len(self.title) < 70 else 13, self.figure.transFigure
        baseline = self.below_top(0.552)
        return Label(self.title, place, 0.03, baseline, size, "black", "left", HALF_CAPITAL, "bold")

    def adapt(
        self, title: str, change: Callable[[*Arguments], Sequence[Artist]], *arguments: *Arguments
    ) -> None:
        """Makes a canvas that was kept from another run fit the data of this one.

        `change(*arguments)` must return every artist that it changes or adds, such as an axis or
        a legend, because only those are drawn again. It is skipped if the last call was the same.
        """
        if self._adaptation != (adaptation := (title, change, arguments)):
            self._adaptation = self._background = None
            self.title, self._adapted = title, change(*arguments)
            self._adaptation = adaptation

    def paint(self, marks: Sequence[Mark]) -> Array:
        """Returns the canvas with the marks on it, as RGBA pixels that last until the next call.

        The marks are then removed from their axes, so the canvas is ready for another run.
        """
        artists = [mark for mark in marks if isinstance(mark, Artist)]
        try:
            if self._bare is None:
                with _hidden([*self._adapted, *artists]):
                    self._renderer.clear()
                    self.figure.draw(self._renderer)
                self._bare = self._renderer.copy_from_bbox(self.figure.bbox)
            if self._background is None:
                self._paint_over(self._bare, [*self._adapted, self.title_label()])
                self._background = self._renderer.copy_from_bbox(self.figure.bbox)
            self._paint_over(self._background, marks)
        finally:
            for artist in artists:
                artist.remove()
        return np.asarray(self._renderer.buffer_rgba())

    def _paint_over(self, pixels: Any, marks: Sequence[Mark]) -> None:
        self._renderer.restore_region(pixels)
        for mark in marks:
            if isinstance(mark, Artist):
                mark.draw(self._renderer)
            else:
                mark.paint(self._renderer)


@contextmanager
def _hidden(artists: Sequence[Artist]) -> Iterator[None]:
    for artist in artists:
        artist.set_visible(False)
    try:
        yield
    finally:
        for artist in artists:
            artist.set_visible(True)


class Drawing(NamedTuple):
    """The description of one plot. It must be drawn before its canvas is used for another run.

    A plot that makes a new canvas every time can draw straight on the axes, and needs no marks.
    """

    canvas: Canvas
    subtitle: str
    marks: Sequence[Mark] = ()

    def pixels(self, run_name: str) -> Array:
        return self.canvas.paint([*self.marks, *self._heading(run_name)])

    def image(self, run_name: str) -> Image.Image:
        return to_palette_image(self.pixels(run_name))

    def figure(self, run_name: str) -> Figure:
        """Returns the canvas's own figure with the marks added. The canvas can't be reused."""
        figure = self._with_artists([*self.marks, self.canvas.title_label()])
        for line in self._heading(run_name):
            line.add_to(figure, _Heading)
        # Matplotlib makes ticks as late as it can, with the settings of that moment. They are
        # made now, and their size is fixed, so that the figure keeps our style wherever it goes.
        figure.draw_without_rendering()
        for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
            axis.set_tick_params(labelsize=axis.majorTicks[0].label1.get_fontsize())
        return figure

    def printed(self, width: float, has_title: bool) -> Figure:
        """Returns the canvas's own figure, laid out for a width in inches."""
        figure = self._with_artists(self.marks)
        heading = (self.canvas.title, self.subtitle) if has_title else ("", "")
        printing.lay_out(figure, width, *heading)
        return figure

    def _with_artists(self, marks: Sequence[Mark]) -> Figure:
        for mark in marks:
            if not isinstance(mark, Artist):
                mark.add_to(self.canvas.figure)
        return self.canvas.figure

    def _heading(self, run_name: str) -> list[Label]:
        lines = ((label_text(run_name, 110), 0.186, 11), (self.subtitle, 0.774, 12))
        place = self.canvas.figure.transFigure
        return [
            Label(text, place, 0.03, self.canvas.below_top(inches), size, GREY, "left")
            for text, inches, size in lines
            if text
        ]


@lru_cache(MAX_CACHED_TEXTS)
def _render_text(text: str, size: float, colour: str, weight: str) -> Array:
    """Returns RGBA pixels, the bottom row first. Each character is set in a font that has it.

    The texts of a sweep's jobs differ in few words, so each word is drawn only once. Only ASCII
    is split into words, as those of other scripts may run from right to left.
    """
    pieces = r" *[^ ]+| +" if text.isascii() else r"(?s).+"
    words = [
        _render_word(word, font_file(name or FONT, weight), size)
        for name, characters in groupby(text, font_with)
        for word in re.findall(pieces, "".join(characters))
    ]
    lefts = np.cumsum([0, *(advance for _, advance in words)])
    rgba = np.zeros((2 * _reach(size), math.ceil(lefts[-1]) + 3, 4), np.uint8)
    rgba[:, :, :3] = ImageColor.getrgb(colour)
    for left, (mask, _) in zip(lefts, words, strict=False):
        place = rgba[::-1, round(left) : round(left) + mask.shape[1], 3]
        np.maximum(place, mask, out=place)
    return rgba


@lru_cache(MAX_CACHED_TEXTS)
def _render_word(word: str, file: str, size: float) -> tuple[Array, float]:
    """Returns how much ink each pixel has, and how far the word moves the pen."""
    font = _font(file, size)
    advance = font.getlength(word)
    mask = Image.new("L", (math.ceil(advance) + 2, 2 * _reach(size)))
    ImageDraw.Draw(mask).text((1, _reach(size) + round(HALF_CAPITAL * size)), word, 255, font, "ls")
    return np.asarray(mask), advance


def _reach(size: float) -> int:
    """Returns the pixels from the middle of a capital to the highest accent."""
    return math.ceil(0.8 * size)


def to_palette_image(rgba: Array) -> Image.Image:
    """Reduces the pixels to 255 colours, whose PNG takes a quarter of the time and half the bytes.

    Colours that agree in the top five bits of each channel share a bin. They all become the one
    that has the longest run of pixels, so flat areas keep their exact colour. Working on runs of
    equal pixels is what makes this quick, because most of a plot is white.
    """
    pixels = rgba.reshape(-1).view("<u4")
    starts = np.append(0, np.flatnonzero(pixels[1:] != pixels[:-1]) + 1)
    lengths = np.diff(starts, append=len(pixels))
    colours = pixels[starts].astype(np.int64)
    bins = (colours >> 3 & 0x1F) | (colours >> 6 & 0x3E0) | (colours >> 9 & 0x7C00)

    longest = np.zeros(2**15, np.int64)
    np.maximum.at(longest, bins, lengths << 32 | colours)
    used = np.flatnonzero(longest)
    used = used[np.argsort(-np.bincount(bins, lengths)[used], kind="stable")]  # commonest first
    rgb = longest[used].astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3]

    index = np.zeros(2**15, np.uint8)
    index[used[:PALETTE_SIZE]] = np.arange(len(used[:PALETTE_SIZE]))
    index[used[PALETTE_SIZE:]] = _nearest(rgb[PALETTE_SIZE:], rgb[:PALETTE_SIZE])
    image = Image.fromarray(np.repeat(index[bins], lengths).reshape(rgba.shape[:2]))
    image.putpalette(rgb[:PALETTE_SIZE].tobytes())
    return image


def _nearest(colours: Array, palette: Array) -> Array:
    """Returns the index of the nearest palette entry. Float32 is exact for these whole numbers."""
    have, want = palette.astype(np.float32), colours.astype(np.float32)
    return np.asarray(((have**2).sum(axis=1) - 2 * want @ have.T).argmin(axis=1))
