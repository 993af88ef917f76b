"""How a run went: its learning curve and its confusion matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from pipeline.datasets.data import Dataset
from pipeline.evaluation.curve import Point
from pipeline.evaluation.scoring import Evaluation
from pipeline.plots.sheet import Sheet, colour, legend, marker, words
from pipeline.runtime.memo import Memo

OVERALL: dict[str, Any] = {"color": "black", "linewidth": 2.6}
VALIDATION: dict[str, Any] = {"color": "black", "linewidth": 1.8, "linestyle": "--"}
MAX_NUMBERED = 12  # classes, beyond which the matrix has no room for its counts


def _class_line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linewidth": 1.3, "marker": marker(index), "markersize": 4}


def accuracy_floor(lowest: float) -> float:
    """A round lower end for an axis, so that the runs of a sweep mostly share one."""
    return max(floor for floor in (0, 0.4, 0.7, 0.9, 0.98) if floor <= max(lowest, 0))


def curve_limits(curve: Sequence[Point]) -> tuple[int, float]:
    """The last step, and the floor. In a long curve, the untrained start may lie below it."""
    trained = curve[1:] if len(curve) > 5 else curve
    lowest = min(min(*p.by_class, p.metrics.get("val/accuracy", 1)) for p in trained)
    return max(curve[-1].step, 1), accuracy_floor(lowest)


def curve_panel(
    ax: Axes, data: Dataset, steps: int, floor: float
) -> Callable[[Sequence[Point]], list[Artist]]:
    """Set up the axes, and give the function that draws a curve on them."""
    ax.set(xlim=(0, steps * 1.01), ylim=(floor - 0.01 * (1 - floor), 1 + 0.02 * (1 - floor)))
    ax.set(xlabel="examples seen", ylabel="training accuracy", autoscale_on=False)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color="#EEEEEE")
    entries = [(words(name, 16), _class_line(k)) for k, name in enumerate(data.classes)]
    entries += [("all", OVERALL), *([("validation", VALIDATION)] if data.val else [])]
    legend(ax, entries, words(data.encoding.label, 16))

    def draw(curve: Sequence[Point]) -> list[Artist]:
        seen, every = [point.step for point in curve], 1 + len(curve) // 25
        artists: list[Artist] = []
        for k, line in enumerate(np.array([point.by_class for point in curve]).T):
            artists += ax.plot(seen, line, **_class_line(k), markevery=every)
        for name, look in (("train/accuracy", OVERALL), ("val/accuracy", VALIDATION)):
            if name in curve[0].metrics:
                heights = [point.metrics[name] for point in curve]
                artists += ax.plot(seen, heights, **look, marker="" if seen[1:] else "o")
        return artists

    return draw


def _curve_sheet(
    data: Dataset, steps: int, floor: float
) -> tuple[Sheet, Callable[[Sequence[Point]], list[Artist]]]:
    sheet = Sheet(f"Learning curve: {words(data.name, 40)}")
    return sheet, curve_panel(sheet.axes(), data, steps, floor)


def learning_curve(data: Dataset, curve: Sequence[Point], caption: str, memo: Memo) -> bytes:
    sheet, draw = memo.of(_curve_sheet, data, *curve_limits(curve), keep=4)
    return sheet.png(caption, draw(curve))


def _confusion_sheet(data: Dataset) -> tuple[Sheet, Axes]:
    sheet = Sheet(f"Confusion matrix: {words(data.name, 40)}")
    ax = sheet.axes((0.25, 0.2, 0.5, 0.63))
    count, names = len(data.classes), [words(name, 16) for name in data.classes]
    places = range(0, count, 1 + count // 21)
    crowded = count * max(map(len, names)) > 45
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "size": 9} if crowded else {}
    ax.set_xticks(places, [names[k] for k in places], **slant)
    ax.set_yticks(places, [names[k] for k in places])
    ax.set(xlabel="predicted class", ylabel="true class", frame_on=False, autoscale_on=False)
    ax.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    return sheet, ax


def confusion(data: Dataset, evaluation: Evaluation, memo: Memo) -> bytes:
    sheet, ax = memo.of(_confusion_sheet, data)
    counts = evaluation.confusion
    shade = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))  # few errors show
    edges = np.arange(len(counts) + 1) - 0.5
    artists: list[Artist] = [ax.pcolormesh(edges, edges, colormaps["Blues"](0.85 * shade))]
    if len(counts) <= MAX_NUMBERED:
        for (row, column), count in np.ndenumerate(counts):
            ink, size = "white" if shade[row, column] > 0.7 else "black", max(9, 44 // len(counts))
            artists.append(
                ax.text(column, row, f"{count:,}", ha="center", va="center", color=ink, size=size)
            )
    right, accuracy = np.trace(counts), evaluation.metrics["test/accuracy"]
    return sheet.png(f"{right:,} of {counts.sum():,} test rows are right: {accuracy:.2%}", artists)
