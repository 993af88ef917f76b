"""The look that all plots share: colours, markers, legends and ticks."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from pipeline.plots.fonts import FONT, font_with, other_fonts
from pipeline.runtime.text import shortened

# These are Okabe and Ito's colours, which colour-blind readers can tell apart, and four dark or
# grey ones. Classes differ in their markers too.
COLOURS = (
    *("#D55E00", "#0072B2", "#009E73", "#E69F00", "#CC79A7"),
    *("#56B4E9", "#332288", "#999933", "#882255", "#777777"),
)
MARKERS = "o^sDvP<>*Xp"
GREY, GRID = "#555555", "#EEEEEE"
MAX_LEGEND_ENTRIES = 14
SCREEN_SIZE = (32 / 3, 6)  # inches
NARROW = 5  # inches. A printed plot that is narrower has fewer panels or images side by side
DRAWING_LOCK = threading.RLock()  # Matplotlib's settings and fonts are shared by all threads

LineStyle = dict[str, Any]  # the keyword arguments of a Matplotlib line
LegendEntry = tuple[str, LineStyle]


@contextmanager
def plot_style(user_texts: Iterable[str], width: float | None = None) -> Iterator[None]:
    """Applies our Matplotlib settings, with fonts for all the characters in `user_texts`.

    `width` is the inches that the plot will be printed at, if it is not for a screen.
    """
    settings = {
        "figure.figsize": (width or SCREEN_SIZE[0], SCREEN_SIZE[1]),
        "font.family": [FONT, *other_fonts(user_texts), "sans-serif"],  # the last is for an SVG
        "font.size": 12,
        "text.parse_math": False,  # a `$` in the name of a class is a dollar sign
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": 11,
    }
    with DRAWING_LOCK, matplotlib.style.context(["default", settings]):
        yield


def is_narrow() -> bool:
    """Returns whether the plot that is being described is for one column, or for a phone."""
    return bool(matplotlib.rcParams["figure.figsize"][0] < NARROW)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def point_style(index: int) -> LineStyle:
    """Returns the style of the points of the class or config with this index."""
    return {"color": colour(index), "marker": marker(index), "linestyle": "", "markeredgewidth": 0}


def label_text(text: str, limit: int = 22) -> str:
    """Shortens a user's text. A character that no installed font has is replaced by its code."""
    return "".join(c if font_with(c) else f"<{ord(c):X}>" for c in shortened(text, limit))


def class_entries(classes: Sequence[str]) -> list[LegendEntry]:
    return [(label_text(name), point_style(index)) for index, name in enumerate(classes)]


def legend(ax: Axes, entries: Sequence[LegendEntry], title: str = "", keep_last: int = 1) -> Legend:
    """Sets the legend, to the right of the axes. A long one loses entries before the last ones."""
    if len(entries) > MAX_LEGEND_ENTRIES:
        more = (f"and {len(entries) - MAX_LEGEND_ENTRIES + 1} more", {"linestyle": ""})
        entries = [*entries[: MAX_LEGEND_ENTRIES - 1 - keep_last], more, *entries[-keep_last:]]
    box = ax.legend(
        [Line2D([], [], **style) for _, style in entries],
        ["label"] * len(entries),
        title=title or None,
        loc="upper left",
        bbox_to_anchor=(1.01, 1.02),
        alignment="left",
    )
    # The labels are set afterwards, because Matplotlib drops a label that starts with `_`.
    for text, (label, _) in zip(box.get_texts(), entries, strict=True):
        text.set_text(label)
    return box


def set_log_ticks(axis: Axis, low: float, high: float) -> None:
    """Gives a logarithmic axis at least three round ticks, however little of a decade it covers."""
    # Matplotlib labels minor ticks with formulas, which our style would show as their source.
    axis.set_minor_locator(NullLocator())
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1,), (1, 3), (1, 2, 5)):
        ticks = [multiple * 10.0**power for power in powers for multiple in multiples]
        ticks = [tick for tick in ticks if low <= tick <= high]
        if len(ticks) >= 3:
            axis.set_ticks(ticks[:: math.ceil(len(ticks) / 7)])
            return
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], min_n_ticks=3))
