"""How a run went: its learning curve and its confusion matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.ticker import EngFormatter, MaxNLocator

from pipeline.datasets.data import Dataset
from pipeline.evaluation.curve import Point
from pipeline.evaluation.scoring import Evaluation
from pipeline.plots.sheet import Mark, Plot, Sheet, colour, legend, marker, words
from pipeline.plots.stamps import Label, Picture
from pipeline.runtime.memo import Memo

BLUES = ListedColormap(colormaps["Blues"](np.linspace(0, 0.85, 256)))
OVERALL: dict[str, Any] = {"color": "black", "linewidth": 2.6}
VALIDATION: dict[str, Any] = {"color": "black", "linewidth": 1.8, "linestyle": "--"}
MAX_NUMBERED = 12  # classes, beyond which the matrix has no room for its counts


def tested_part(data: Dataset) -> str:
    """What to call the rows that the result was measured on."""
    return "training" if data.tested_on_training else "test"


def percent(share: float, decimals: int = 1) -> str:
    """Only a perfect score reads as one.

    >>> percent(0.9999), percent(1)
    ('99.9%', '100.0%')
    """
    highest = 1 if share == 1 else 1 - 0.01 / 10**decimals
    return f"{min(share, highest):.{decimals}%}"


def _class_line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linewidth": 1.3, "marker": marker(index), "markersize": 4}


def accuracy_floor(lowest: float) -> float:
    """A round lower end for an axis, so that the runs of a sweep mostly share one."""
    return max(floor for floor in (0, 0.4, 0.7, 0.9, 0.98) if floor <= max(lowest, 0))


def curve_limits(curve: Sequence[Point]) -> tuple[int, float]:
    """The last step, and the floor. The untrained start may lie below it."""
    trained = curve[1:] if len(curve) > 2 else curve
    lowest = min(min(*p.by_class, p.metrics.get("val/accuracy", 1)) for p in trained)
    return max(curve[-1].step, 1), accuracy_floor(lowest)


def curve_panel(
    ax: Axes, data: Dataset, steps: int, floor: float
) -> Callable[[Sequence[Point]], list[Mark]]:
    """Set up the axes, and give the function that draws a curve on them."""
    ax.set(xlim=(0, steps * 1.01), ylim=(floor - 0.01 * (1 - floor), 1 + 0.02 * (1 - floor)))
    ax.set(xlabel="examples seen", ylabel="training accuracy", autoscale_on=False)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    ax.grid(color="#EEEEEE")
    entries = [(words(name, 16), _class_line(k)) for k, name in enumerate(data.classes)]
    overall = {"train/accuracy": ("all", OVERALL)}
    if data.val and not data.validated_on_training:
        overall["val/accuracy"] = ("validation", VALIDATION)
    legend(ax, [*entries, *overall.values()], words(data.encoding.label, 16), len(overall))

    def draw(curve: Sequence[Point]) -> list[Mark]:
        seen, every = [point.step for point in curve], 1 + len(curve) // 25
        marks: list[Mark] = []
        for k, line in enumerate(np.array([point.by_class for point in curve]).T):
            marks += ax.plot(seen, line, **_class_line(k), markevery=every)
        for name, (_, look) in overall.items():
            if name in curve[0].metrics:
                heights = [point.metrics[name] for point in curve]
                marks += ax.plot(seen, heights, **look, marker="" if seen[1:] else "o")
        return marks

    return draw


def _curve_sheet(
    data: Dataset, steps: int, floor: float
) -> tuple[Sheet, Callable[[Sequence[Point]], list[Mark]]]:
    sheet = Sheet(f"Learning curve: {words(data.name, 40)}")
    return sheet, curve_panel(sheet.axes(), data, steps, floor)


def learning_curve(data: Dataset, curve: Sequence[Point], caption: str, memo: Memo) -> Plot:
    sheet, draw = memo.of(_curve_sheet, data, *curve_limits(curve), keep=8)
    return Plot(sheet, caption, draw(curve))


def _confusion_sheet(data: Dataset) -> tuple[Sheet, Axes, PowerNorm]:
    """One scale serves all cells and all runs: more rows are darker, and a few errors show."""
    sheet = Sheet(f"Confusion matrix: {words(data.name, 40)}")
    ax = sheet.axes((0.25, 0.2, 0.5, 0.63))
    shade = PowerNorm(0.5, 0, np.bincount(data.test.y).max())
    sheet.figure.colorbar(
        ScalarMappable(shade, BLUES),
        cax=sheet.axes((0.78, 0.2, 0.02, 0.63)),
        label=f"{tested_part(data)} rows",
        ticks=MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]),
        format="{x:,.0f}",
    )
    count, names = len(data.classes), [words(name, 16) for name in data.classes]
    places = range(0, count, 1 + count // 21)
    crowded = count * max(map(len, names)) > 45
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "size": 9} if crowded else {}
    ax.set_xticks(places, [names[k] for k in places], **slant)
    ax.set_yticks(places, [names[k] for k in places])
    ax.set(xlabel="predicted class", ylabel="true class", frame_on=False, autoscale_on=False)
    ax.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    return sheet, ax, shade


def confusion(data: Dataset, evaluation: Evaluation, memo: Memo) -> Plot:
    sheet, ax, shade = memo.of(_confusion_sheet, data)
    counts = evaluation.confusion
    shades = np.asarray(shade(counts))
    marks: list[Mark] = [Picture(ax, BLUES(shades, bytes=True))]
    if len(counts) <= MAX_NUMBERED:
        size = max(9, 44 // len(counts))
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shades[row, column] > 0.7 else "black"
            marks.append(Label(f"{count:,}", ax.transData, column, row, size, ink))
    right, rows = np.trace(counts), counts.sum()
    caption = f"{right:,} of {rows:,} {tested_part(data)} rows are right"
    return Plot(sheet, f"{caption}: {percent(right / rows, 2)}", marks)
