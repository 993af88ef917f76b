"""How well a run did: its learning curve, its confusion matrix and its worst mistakes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.ticker import EngFormatter, MaxNLocator

from pipeline.evaluation.result import Result
from pipeline.learners.training import Point
from pipeline.model import Array
from pipeline.plots.canvas import FULL_WIDTH, Canvas, Drawing, Heatmap, Label, Mark
from pipeline.plots.samples import DataInfo, ImageGrid, title_with_name
from pipeline.plots.style import (
    GREY,
    GRID,
    LegendEntry,
    LineStyle,
    colour,
    is_narrow,
    label_text,
    legend,
    marker,
)
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted

BLUES = ListedColormap(colormaps["Blues"](np.linspace(0, 0.85, 256)))
OVERALL: LineStyle = {"color": "black", "linewidth": 2.6}
VALIDATION: LineStyle = {"color": "black", "linewidth": 1.8, "linestyle": "--"}
# The accuracy axis starts at one of a few values, so that most runs of a sweep share a canvas.
FLOORS = (0, 0.4, 0.7, 0.9, 0.98)
STRETCHED_TICKS = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 1)
MAX_CLASSES_WITH_COUNTS = 12  # a larger confusion matrix has no room for its numbers
MAX_MISTAKES = 16

CurvePanel = Callable[[Sequence[Point]], list[Mark]]  # returns a curve's marks


def percent(share: float, decimals: int = 1) -> str:
    """Formats a share as a percentage, and never rounds up to 100%.

    >>> percent(0.9999), percent(1)
    ('99.9%', '100.0%')
    """
    highest = 1 if share == 1 else 1 - 0.01 / 10**decimals
    return f"{min(share, highest):.{decimals}%}"


def accuracy_text(run: Result) -> str:
    text = f"{percent(1 - run.training.wrong.mean())} right on the training rows"
    if not run.data.tested_on_training:
        text += f" and {percent(run.evaluation.metrics['test/accuracy'])} on the test rows"
    return text


class AccuracyAxis(NamedTuple):
    """The y axis of a learning curve, which reaches from `floor` to 100%.

    A curve often leaps from chance to 99% in its first step. The axis must show that rise, but on
    a linear scale all later changes would then be too small to see. So the axis of such a curve
    is stretched near 100%: the distance from the top is the square root of the error rate.
    """

    floor: float
    is_stretched: bool

    @classmethod
    def covering(cls, start: float, lowest_later: float) -> "AccuracyAxis":
        """Returns the axis for the accuracy at the start, and the lowest accuracy after it."""
        floor, later_floor = (
            max(floor for floor in FLOORS if floor <= max(accuracy, 0))
            for accuracy in (min(start, lowest_later), lowest_later)
        )
        return cls(floor, lowest_later < 1 and 1 - later_floor < (1 - floor) / 3)

    def apply(self, ax: Axes) -> None:
        span, label = 1 - self.floor, "training accuracy"
        top = 1 + 0.02 * span
        if self.is_stretched:
            ax.set_yscale("function", functions=(_stretch, _unstretch))
            is_small = ax.get_position().height < 0.5  # a panel in a grid has room for less text
            ticks = STRETCHED_TICKS[:: 2 if is_small else 1]
            ax.set_yticks([tick for tick in ticks if tick >= self.floor])
            label += "\n(stretched)" if is_small else " (stretched near 100%)"
            top = 1 + 0.02**2 * span
        else:
            ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
        ax.set(ylim=(self.floor - 0.01 * span, top), ylabel=label)
        ax.yaxis.set_major_formatter(percent_tick)


def _stretch(accuracy: Array) -> Array:
    return np.asarray(np.sign(accuracy - 1) * np.sqrt(np.abs(accuracy - 1)))


def _unstretch(height: Array) -> Array:
    return np.asarray(1 + height * np.abs(height))


def percent_tick(share: float, position: float) -> str:
    return f"{100 * share:.4g}%"


def curve_limits(curve: Sequence[Point]) -> tuple[int, AccuracyAxis]:
    """Returns the last step and the y axis. At step 0, a class's line may be below that axis."""
    later = curve[1:] if len(curve) > 2 else curve
    lowest = min(min(*p.by_class, p.metrics.get("val/accuracy", 1)) for p in later)
    return max(curve[-1].step, 1), AccuracyAxis.covering(curve[0].metrics["train/accuracy"], lowest)


def _class_line(index: int) -> LineStyle:
    return {"color": colour(index), "linewidth": 1.3, "marker": marker(index), "markersize": 4}


def _overall_lines(info: DataInfo) -> dict[str, LegendEntry]:
    """Returns the lines that are not of one class, by the name of their metric."""
    validation = {"val/accuracy": ("validation", VALIDATION)} if info.has_validation else {}
    return {"train/accuracy": ("all", OVERALL), **validation}


def curve_legend(ax: Axes, info: DataInfo) -> list[Artist]:
    entries = [(label_text(name, 16), _class_line(k)) for k, name in enumerate(info.classes)]
    overall = _overall_lines(info).values()
    return [legend(ax, [*entries, *overall], label_text(info.label, 16), len(overall))]


def curve_panel(ax: Axes, info: DataInfo, steps: int, y_axis: AccuracyAxis) -> CurvePanel:
    """Sets up the axes, and returns the function that draws a curve on them."""
    y_axis.apply(ax)
    ax.set(xlim=(0, steps * 1.01), xlabel="examples seen", autoscale_on=False)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(color=GRID)

    def draw(curve: Sequence[Point]) -> list[Mark]:
        seen, every = [point.step for point in curve], 1 + len(curve) // 25
        marks: list[Mark] = []
        for k, line in enumerate(np.array([point.by_class for point in curve]).T):
            marks += ax.plot(seen, line, **_class_line(k), markevery=every)
        for name, (_, style) in _overall_lines(info).items():
            if name in curve[0].metrics:
                heights = [point.metrics[name] for point in curve]
                marks += ax.plot(seen, heights, **style, marker="" if seen[1:] else "o")
        return marks

    return draw


def _curve_canvas(
    info: DataInfo, steps: int, y_axis: AccuracyAxis
) -> tuple[Canvas, Axes, CurvePanel]:
    canvas = Canvas()
    ax = canvas.axes()
    return canvas, ax, curve_panel(ax, info, steps, y_axis)


def learning_curve(run: Result, memo: Memo) -> Drawing:
    curve, last, subtitle = run.training.curve, run.training.last, accuracy_text(run)
    info = DataInfo.of(run.data)
    canvas, ax, draw = memo.of(_curve_canvas, info.unnamed(), *curve_limits(curve), keep=8)
    canvas.adapt(title_with_name("Learning curve", info), curve_legend, ax, info)
    if last.updates is not None:
        subtitle += f", after {counted(last.updates, 'update')}"
    if last.stop_reason == "fitted":
        subtitle += ", after one call of fit"
    return Drawing(canvas, subtitle, draw(curve))


def _confusion_canvas(count: int, tested_part: str) -> tuple[Canvas, Axes, Colorbar]:
    canvas = Canvas()
    ax = canvas.axes((0.25, 0.2, 0.5, 0.63))
    # One scale serves all cells and all runs. It is a square root, so that a few errors show.
    bar = canvas.figure.colorbar(
        ScalarMappable(PowerNorm(0.5, 0, 1), BLUES.copy()),
        cax=canvas.axes((0.78, 0.2, 0.02, 0.63)),
        label=f"{tested_part} rows",
        ticks=MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]),
        format="{x:,.0f}",
    )
    ax.set(xlabel="predicted class", ylabel="true class", frame_on=False, autoscale_on=False)
    ax.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    return canvas, ax, bar


def _fit_confusion(
    ax: Axes, bar: Colorbar, classes: Sequence[str], largest_class: int
) -> list[Artist]:
    """Names the rows and the columns, and lets the colour bar end at the largest class."""
    count, names = len(classes), [label_text(name, 16) for name in classes]
    places = range(0, count, 1 + count // 21)
    is_crowded = count * max(map(len, names)) > 45
    rotation, align, size = (30, "right", 9) if is_crowded else (0, "center", "medium")
    ax.set_xticks(places, [names[k] for k in places], rotation=rotation, ha=align, size=size)
    ax.set_yticks(places, [names[k] for k in places])
    bar.norm.vmax = largest_class
    return [ax.xaxis, ax.yaxis, bar.ax.yaxis]


def confusion(run: Result, memo: Memo) -> Drawing:
    info, counts = DataInfo.of(run.data), run.evaluation.confusion
    canvas, ax, bar = memo.of(_confusion_canvas, len(counts), info.tested_part)
    title, largest_class = title_with_name("Confusion matrix", info), int(counts.sum(axis=1).max())
    canvas.adapt(title, _fit_confusion, ax, bar, info.classes, largest_class)
    marks: list[Mark] = [Heatmap(ax, counts, BLUES, bar.norm)]
    if len(counts) <= MAX_CLASSES_WITH_COUNTS:
        size, is_dark = max(9, 44 // len(counts)), np.asarray(bar.norm(counts)) > 0.7
        for (row, column), count in np.ndenumerate(counts):
            text_colour = "white" if is_dark[row, column] else "black"
            marks.append(Label(f"{count:,}", ax.transData, column, row, size, text_colour))
    right, rows = np.trace(counts), counts.sum()
    subtitle = f"{right:,} of {rows:,} {info.tested_part} rows are right"
    return Drawing(canvas, f"{subtitle}: {percent(right / rows, 2)}", marks)


def _mistakes_canvas(info: DataInfo) -> tuple[Canvas, ImageGrid]:
    canvas = Canvas()
    ax = canvas.axes(FULL_WIDTH)
    ax.set_xlabel("true class → predicted class, the most confident first")
    ax.set_ylabel(f"{info.tested_part} images")
    rows = 4 if is_narrow() else 2
    return canvas, ImageGrid(ax, info.image_shape, rows, MAX_MISTAKES // rows, captioned=True)


def mistakes(run: Result, memo: Memo) -> Drawing:
    """Shows the test images that the model got wrong with the most confidence."""
    info, test, predicted = DataInfo.of(run.data), run.data.test, run.evaluation.predicted
    canvas, grid = memo.of(_mistakes_canvas, info.unnamed())
    canvas.adapt(title_with_name("The worst mistakes", info), list)  # only the title changes
    wrong = np.flatnonzero(predicted != test.y)
    worst = wrong[np.argsort(-run.evaluation.score_gap[wrong], kind="stable")]
    worst = worst[:MAX_MISTAKES]
    marks: list[Mark] = [grid.draw_as_ink(test.x[worst])]
    names = [label_text(name, 10) for name in info.classes]
    gap, size = (" ", 13) if max(map(len, names)) < 4 else ("\n", 10)
    for place, row in enumerate(worst):
        marks += grid.caption(place, f"{names[test.y[row]]}{gap}→ {names[predicted[row]]}", size)
    if not len(wrong):
        marks.append(Label("No mistakes", grid.ax.transAxes, 0.5, 0.5, 20, GREY))
    subtitle = f"{len(wrong):,} of the {len(test):,} {info.tested_part} images are wrong"
    return Drawing(canvas, subtitle, marks)
