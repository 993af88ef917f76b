"""Lays a plot out again for a column of a paper, or for a phone, and writes it as a file.

Plots are designed for a screen. Shrunk to a column, their text would be under 4 points high. So
the text keeps a size that can be read, the legend moves below the axes, and the figure gets the
height that it then needs.
"""

import io
import math
import re
import textwrap
from itertools import groupby, pairwise
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, PathCollection, QuadMesh
from matplotlib.colors import NoNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Annotation, Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import offset_copy

from pipeline.plots import fonts
from pipeline.plots.style import DRAWING_LOCK, GREY

SHRINK = 0.55  # of lines and markers
TEXT_SHRINK, SMALLEST_TEXT, LARGEST_TEXT = 0.6, 6.5, 9  # the sizes are in points
TITLE: dict[str, Any] = {"size": 8, "weight": "bold"}
SUBTITLE: dict[str, Any] = {"size": SMALLEST_TEXT, "color": GREY}
PAD = 0.04  # inches
MAX_DRAWN_CELLS = 500  # a heat map with more cells is a picture, and stays one
FILE_SETTINGS: Any = {
    "pdf.fonttype": 42,  # TrueType, as many publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "perceptron",
}
# Without a date in it, a file changes only if its plot does.
METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

Paragraph = tuple[str, dict[str, Any]]  # its words, and the style of a Matplotlib text


def file_content(figure: Figure, kind: str, dpi: float = 300) -> bytes:
    """Returns the figure as `pdf`, `svg` or `png`. In the first two, its text stays text."""
    file = io.BytesIO()
    with DRAWING_LOCK, matplotlib.rc_context(FILE_SETTINGS):
        if kind == "pdf":
            fonts.use_only_truetype(figure)
        figure.savefig(file, format=kind, dpi=dpi, metadata=METADATA[kind])
    return file.getvalue()


def lay_out(figure: Figure, width: float, title: str, subtitle: str) -> None:
    """Fits a figure that has no heading yet to `width` inches. An empty title is left out."""
    heading = [(title, TITLE), (subtitle, SUBTITLE)]
    if not figure.axes:
        paragraphs = _take_paragraphs(figure)
        figure.set_figwidth(width)
        figure.set_figheight(_add_paragraphs(figure, heading + paragraphs) + PAD)
        return
    # A colour bar is no panel. Only the axes of one have a spine that is named "outline".
    panels = [ax for ax in figure.axes if ax.get_visible() and "outline" not in ax.spines]
    _move_labels_into_axes(figure)
    _shrink(figure)
    if not panels[0].get_subplotspec():
        _put_axes_on_a_grid(figure, panels, width)
    figure.set_size_inches(width, 2 * width)
    top, bottom = _add_paragraphs(figure, heading), _move_legend_below(figure)
    for ax in panels:
        for image in list(ax.images):
            _replace_by_shapes(ax, image)
    _drop_repeated_labels(panels)
    place = panels[0].get_subplotspec()
    rows = place.get_gridspec().nrows if place else 1
    height = top + bottom + rows * (_wanted_height(panels[0], 0.8 * width) + 1)
    for is_last in (False, False, True):  # the room for labels is known only after a layout
        figure.set_figheight(height)
        between = (0, bottom / height, 1, 1 - (top + bottom) / height)
        figure.set_layout_engine("constrained", rect=between, w_pad=PAD, h_pad=PAD)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        if not is_last:
            size = np.multiply(panels[0].get_position(original=True).size, (width, height))
            height += rows * (_wanted_height(panels[0], size[0]) - size[1])
            for ax in panels:
                _fit_labels(ax, _wanted_height(ax, size[0]))
    figure.set_layout_engine("none")


def _take_paragraphs(figure: Figure) -> list[Paragraph]:
    """Removes the labels of a plot that is all text. Lines of one colour become a paragraph."""
    labels, paragraphs = figure.findobj(Annotation), []
    for colour, lines in groupby(labels, Text.get_color):
        words = " ".join(line.get_text() for line in lines)
        paragraphs.append((words, {"size": 7, "color": colour}))
    for label in labels:
        label.remove()
    return paragraphs


def _move_labels_into_axes(figure: Figure) -> None:
    """Gives each label to the nearest axes, so that the layout leaves room for it."""
    label: Any
    for label in [artist for artist in figure.artists if isinstance(artist, Annotation)]:
        point = label.xycoords.transform(label.xy)
        gaps = [np.abs(point.clip(*ax.bbox.get_points()) - point).sum() for ax in figure.axes]
        label.remove()
        figure.axes[int(np.argmin(gaps))].add_artist(label).set_clip_on(False)


def _put_axes_on_a_grid(figure: Figure, panels: list[Axes], width: float) -> None:
    """Only a grid can be laid out. One panel keeps its colour bar beside it."""
    if len(panels) == 1:
        widths = [ax.get_position(original=True).width for ax in figure.axes]
    else:
        labels = (text.get_window_extent().width for ax in panels for text in ax.texts)
        needed = max(labels, default=0) / figure.dpi + 0.5
        widths = [1] * int(np.clip(width // needed, 1, min(len(panels), width // 1.2)))
    rows = math.ceil(len(figure.axes) / len(widths))
    grid = figure.add_gridspec(rows, len(widths), width_ratios=widths)
    for place, ax in enumerate(figure.axes):
        ax.set_subplotspec(grid[place])
        ax.set_in_layout(True)


def _text_size(on_screen: Any) -> float:
    return float(np.clip(on_screen * TEXT_SHRINK, SMALLEST_TEXT, LARGEST_TEXT))


def _shrink(figure: Figure) -> None:
    axes = [axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
    tick_sizes = [_text_size(axis.majorTicks[0].label1.get_fontsize()) for axis in axes]
    artist: Any
    for artist in set(figure.findobj()):
        if isinstance(artist, Text):
            artist.set_fontsize(_text_size(artist.get_fontsize()))
        if isinstance(artist, Line2D | Patch | Collection):
            artist.set(linewidth=np.multiply(artist.get_linewidth(), SHRINK).tolist())
        if isinstance(artist, Line2D):
            artist.set_markersize(artist.get_markersize() * SHRINK)
            artist.set_markeredgewidth(artist.get_markeredgewidth() * SHRINK)
        if isinstance(artist, PathCollection):
            artist.set_sizes(artist.get_sizes() * SHRINK**2)
        if isinstance(artist, QuadMesh):  # a colour bar, which Matplotlib would make a picture of
            artist.set(rasterized=False, edgecolor="face", linewidth=0.2)
    for axis, size in zip(axes, tick_sizes, strict=True):
        axis.set_tick_params(labelsize=size, length=2, width=0.5, pad=1.5, grid_linewidth=0.5)
        axis.labelpad = 2


def _replace_by_shapes(ax: Axes, image: Any) -> None:
    """Draws a heat map with shapes, which stay sharp in every viewer, unless it is a picture."""
    values = image.get_array()
    left, right, bottom, top = image.get_extent()
    first, last = (top, bottom) if image.origin == "upper" else (bottom, top)
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if isinstance(image.norm, NoNorm):  # the values are classes, and each has a region
        x, y = np.linspace(left, right, values.shape[1]), np.linspace(first, last, len(values))
        for k in np.unique(values):
            ax.contourf(x, y, values == k, [0.5, 1.5], colors=[image.cmap(int(k))], zorder=0)
    elif values.size <= MAX_DRAWN_CELLS:
        x = np.linspace(left, right, values.shape[1] + 1)
        y = np.linspace(first, last, len(values) + 1)
        ax.pcolormesh(x, y, values, cmap=image.cmap, norm=image.norm, zorder=0)
    else:
        return
    image.remove()
    ax.set(**limits)


def _drop_repeated_labels(panels: list[Axes]) -> None:
    """Keeps a label that all panels have only on the left of the grid, or below it."""
    place = panels[0].get_subplotspec()
    across = place.get_gridspec().ncols if place else 1
    same_x = len({ax.get_xlabel() for ax in panels}) == 1
    same_y = len({ax.get_ylabel() for ax in panels}) == 1
    for number, ax in enumerate(panels):
        if same_x and number + across < len(panels):
            ax.xaxis.label.set_text("")
        if same_y and number % across:
            ax.yaxis.label.set_text("")


def _add_paragraphs(figure: Figure, paragraphs: list[Paragraph]) -> float:
    """Writes paragraphs from the top of the figure down. Returns the inches that they take."""
    taken = 0.0
    for words, style in paragraphs:
        if words:
            place = offset_copy(figure.transFigure, figure, PAD, -taken - PAD)
            text = figure.text(0, 1, words, transform=place, va="top", **style)
            _wrap(text, figure.bbox.width - 2 * PAD * figure.dpi)
            taken += text.get_window_extent().height / figure.dpi + PAD
    return taken


def _move_legend_below(figure: Figure) -> float:
    """Returns the inches that the legend takes. It gets as many columns as fit."""
    old = next(filter(None, (ax.get_legend() for ax in figure.axes)), None)
    if not old:
        return 0
    old.remove()
    labels = [text.get_text().replace("\n", " ") for text in old.get_texts()]
    handles: Any = old.legend_handles
    room = figure.bbox.width - 2 * PAD * figure.dpi
    for columns in range(min(len(labels), 6), 0, -1):
        legend = figure.legend(
            handles,
            ["label"] * len(labels),
            loc="lower center",
            ncols=columns,
            title=old.get_title().get_text() or None,
            fontsize=7,
            title_fontsize=7,
            **{"borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.4, "labelspacing": 0.3},
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
            _wrap(text, 0.88 * room)
        if columns == 1 or legend.get_window_extent().width <= room:
            break
        legend.remove()
    return float(legend.get_window_extent().height / figure.dpi)


def _wanted_height(ax: Axes, width: float) -> float:
    """Returns the inches that suit axes of this width, and leave a line for each named row."""
    if ax.get_aspect() != "auto":
        return width * ax.get_data_ratio()
    usual = min(0.45 * width + 0.55, 2.4)
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return usual
    labels = [label.get_text() for label in ax.get_yticklabels()]
    lines = 1 + max((label.count("\n") for label in labels), default=0)
    per_row = 0.11 * lines + 0.04
    if ax.yaxis_inverted() and (ax.lines or ax.patches):  # a list needs only its rows' height
        return max(0.75, float(np.ptp(ax.get_ylim())) * per_row)
    return max(usual, len(labels) * per_row)


def _fit_labels(ax: Axes, height: float) -> None:
    """Wraps the labels of axes that will be `height` inches high, and slants crowded ticks."""
    dpi = ax.figure.dpi
    _wrap(ax.title, 1.1 * ax.bbox.width)
    _wrap(ax.xaxis.label, ax.bbox.width)
    _wrap(ax.yaxis.label, 1.05 * height * dpi)
    labels = [label for label in ax.get_xticklabels() if label.get_text()]
    boxes = [label.get_window_extent().padded(0.015 * dpi) for label in labels]
    if any(one.overlaps(other) for one, other in pairwise(boxes)):
        for label in labels:
            label.set(rotation=45, ha="right", rotation_mode="anchor")


def _wrap(text: Text, room: float) -> None:
    """Breaks a text into lines of at most `room` pixels. Matplotlib's own can't break Chinese."""

    def length() -> float:
        box = text.get_window_extent()
        return float(box.height if text.get_rotation() == 90 else box.width)

    words = text.get_text().replace("\n", " ")
    characters = max(map(len, text.get_text().split("\n")))
    while characters > 10 and (now := length()) > room:
        characters = max(min(characters - 1, int(characters * room / now) + 2), 10)
        text.set_text(_Wrapper(characters).fill(words))


class _Wrapper(textwrap.TextWrapper):
    """Also breaks a line after an underscore, so that a file's name is cut between its words."""

    wordsep_re = re.compile(r"(\s+|(?<=[^\W\d][-_])(?=\w))")
