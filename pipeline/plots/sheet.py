"""The look that all plots share, and the trick that makes them cheap in a sweep."""

import io
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL.Image import Image

from pipeline.model import Array, Model
from pipeline.plots import palette
from pipeline.plots.fonts import FONT, font_with
from pipeline.plots.stamps import Label, Picture
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import shortened

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three dark or grey
# ones. Classes differ in their markers too.
COLOURS = (
    *("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7"),
    *("#56B4E9", "#332288", "#999933", "#882255", "#777777"),
)
MARKERS = "o^sDvP<>*Xp"
SIGNED = LinearSegmentedColormap.from_list("signed", [COLOURS[1], "#F4F4F4", COLOURS[0]], N=255)
GREY = "#555555"
MAX_LEGEND = 14
_DRAWING = threading.RLock()  # Matplotlib's settings and fonts are shared by all threads

Box = tuple[float, float, float, float]  # left, bottom, width, height, as shares of the sheet
MAIN: Box = (0.105, 0.12, 0.645, 0.71)  # leaves room for a legend on the right
WIDE: Box = (0.06, 0.10, 0.90, 0.72)
LABELLED: Box = (0.27, 0.12, 0.50, 0.71)  # leaves room for names on the left as well

Mark = Artist | Label | Picture  # what one run adds to a sheet
Panel = Callable[[Model], list[Mark]]  # draws a model on axes that are already set up


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


@contextmanager
def style(texts: Iterable[str]) -> Iterator[None]:
    """Our settings for as long as we draw, with fonts for the characters in users' `texts`."""
    fonts = {font_with(character) for character in set("".join(texts))} - {FONT, None}
    settings = {
        "font.family": [FONT, *sorted(map(str, fonts))],
        "font.size": 12,
        "text.parse_math": False,  # a `$` in a class's name is a dollar
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": 11,
    }
    with _DRAWING, matplotlib.style.context(["default", settings]):
        yield


def words(text: str, limit: int = 22) -> str:
    """Users' text for a label. A character that no installed font has is shown by its code."""
    return "".join(c if font_with(c) else f"<{ord(c):X}>" for c in shortened(text, limit))


class Sheet:
    """A 16:9 figure whose fixed parts are drawn once.

    Axes, ticks and legends are most of a plot's cost, and are the same for every run on one
    dataset. So a sheet keeps their pixels, and draws over them only what a run adds.
    """

    def __init__(self, title: str, dpi: int = 120) -> None:
        self.figure = Figure(figsize=(32 / 3, 6), dpi=dpi)
        self.figure.text(0.03, 0.908, title, size=17 if len(title) < 70 else 13, weight="bold")
        self._canvas: Any = FigureCanvasAgg(self.figure)
        self._background: Any = None

    def axes(self, box: Box = MAIN) -> Axes:
        return self.figure.add_axes(box)

    def pixels(
        self, caption: str, marks: Sequence[Mark] = (), name: str = "", memo: Memo | None = None
    ) -> Array:
        """RGBA, until the next call. The run's `name` and its `marks` don't stay on the sheet."""
        memo = memo or Memo()  # for the lettering
        artists = [mark for mark in marks if isinstance(mark, Artist)]
        heading = [
            Label(words(name, 110), self.figure.transFigure, 0.03, 0.969, 11, GREY, before=0),
            Label(caption, self.figure.transFigure, 0.03, 0.871, 12, GREY, before=0),
        ]
        try:
            if self._background is None:
                for artist in artists:
                    artist.set_visible(False)
                self._canvas.draw()
                self._background = self._canvas.copy_from_bbox(self.figure.bbox)
                for artist in artists:
                    artist.set_visible(True)
            self._canvas.restore_region(self._background)
            for mark in (*marks, *heading):
                if isinstance(mark, Label):
                    mark.draw(self._canvas.get_renderer(), memo)
                else:
                    mark.draw(self._canvas.get_renderer())
        finally:
            for artist in artists:
                artist.remove()
        return np.asarray(self._canvas.buffer_rgba())

    def png(self, caption: str) -> bytes:
        return encoded(palette.indexed(self.pixels(caption)))


def encoded(image: Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png", compress_level=3)
    return file.getvalue()


class Plot(NamedTuple):
    """All but the name of the run. It must become an image before its sheet is used again."""

    sheet: Sheet
    caption: str
    marks: Sequence[Mark] = ()

    def image(self, name: str, memo: Memo) -> Image:
        return palette.indexed(self.sheet.pixels(self.caption, self.marks, name, memo))


def dots(index: int) -> dict[str, Any]:
    """How the points of a class look."""
    return {"color": colour(index), "marker": marker(index), "linestyle": "", "markeredgewidth": 0}


RING: dict[str, Any] = {
    **dots(0),
    "markerfacecolor": "none",
    "color": "black",
    "markeredgewidth": 1.2,
}


def class_entries(classes: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    return [(words(name), dots(index)) for index, name in enumerate(classes)]


def legend(
    ax: Axes, entries: Sequence[tuple[str, dict[str, Any]]], title: str = "", last: int = 1
) -> None:
    """To the right of the axes, from pairs of a label and the look of its line.

    One that is too long is cut short, but keeps so many of its `last` entries.
    """
    if len(entries) > MAX_LEGEND:
        more = (f"and {len(entries) - MAX_LEGEND + 1} more", {"linestyle": ""})
        entries = [*entries[: MAX_LEGEND - 1 - last], more, *entries[-last:]]
    box = ax.legend(
        [Line2D([], [], **look) for _, look in entries],
        ["label"] * len(entries),
        title=title or None,
        loc="upper left",
        bbox_to_anchor=(1.01, 1.02),
        alignment="left",
    )
    for text, (label, _) in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)  # afterwards, or one that starts with `_` would be dropped
