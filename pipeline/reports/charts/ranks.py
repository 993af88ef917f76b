"""The critical-difference diagram: each config's mean rank over the datasets."""

import math
import textwrap

from matplotlib.ticker import MaxNLocator

from pipeline.plots.canvas import Canvas, Drawing
from pipeline.plots.style import GREY, LineStyle, colour, is_narrow, label_text
from pipeline.reports.charts import SweepResults, panels
from pipeline.runtime.memo import Memo

MAX_CONFIGS = 50
BAR: LineStyle = {"color": colour(0), "linewidth": 5}
BAR_GAP = 0.45  # as a share of the distance between two names


def applies(sweep: SweepResults) -> bool:
    ranks = sweep.table.ranks
    return ranks is not None and len(ranks.mean_ranks) <= MAX_CONFIGS


def plot(sweep: SweepResults, memo: Memo) -> Drawing:
    """The axis is at the top. Below it come the bars, and then a line to each config's name."""
    ranks = sweep.table.ranks
    assert ranks
    count, cliques = len(ranks.mean_ranks), ranks.cliques()
    names = [label_text(name, 60) for name in ranks.mean_ranks]
    half = math.ceil(count / 2)
    widths = max(map(len, names[:half])) + max(map(len, names[half:]))
    has_two_sides = widths <= (24 if is_narrow() else 64)  # longer names would squeeze the axis
    on_left = half if has_two_sides else count
    top = -0.6 - BAR_GAP * (len(cliques) + 0.5)
    canvas = Canvas("The mean rank of each config", height=2.2 + 0.4 * (on_left - top))
    [ax] = panels.add_panels(canvas, [""])
    overhang = 0.22 * (count - 1)  # room for the numbers, beyond the ends of the axis
    left, right = 1 - overhang, count + (overhang if has_two_sides else 0.05)
    for place, (name, rank) in enumerate(zip(names, ranks.mean_ranks.values(), strict=True)):
        # The outermost ranks get the top lines, so that no two lines cross.
        y, end, side = (
            (place, left, "left") if place < on_left else (count - 1 - place, right, "right")
        )
        ax.plot([rank, rank, end], [top, y, y], color="black", linewidth=1.3, clip_on=False)
        ax.text(end, y - 0.04, f"{rank:.2f}", ha=side, va="bottom", color=GREY, size=11)
        if side == "right":
            ax.text(right + overhang / 10, y, name, va="center", size=12)
    for number, clique in enumerate(cliques):
        ends = [
            ranks.mean_ranks[clique[0]] - overhang / 12,
            ranks.mean_ranks[clique[-1]] + overhang / 12,
        ]
        ax.plot(ends, [top + BAR_GAP * (number + 1)] * 2, **BAR, solid_capstyle="butt")

    lines = [textwrap.fill(name, 26) if is_narrow() else name for name in names[:on_left]]
    ax.set_yticks(range(on_left), lines)
    ax.tick_params(axis="y", left=False, labelsize=12)
    ticks = MaxNLocator(7, integer=True).tick_values(1, count)
    ax.set_xticks(sorted({1, *(tick for tick in ticks if 1 < tick < count), count}))
    ax.set(xlim=(left, right), ylim=(on_left - 0.6, top), xlabel="mean rank, where 1 is best")
    ax.xaxis.set(ticks_position="top", label_position="top")
    ax.spines[:].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, count))
    ax.grid(False)

    subtitle = f"By validation score on {len(ranks.ranked):,} datasets"
    if ranks.independent < len(ranks.ranked):
        subtitle += f", {ranks.independent} of them independent"
    if ranks.left_out:
        subtitle += f", without {len(ranks.left_out):,} where a result is missing or in doubt"
    if not ranks.p_values:
        return Drawing(canvas, f"{subtitle}: too few for a test, which needs {ranks.needed}")
    joins = "A bar joins configs that can't be told apart" if cliques else "All configs differ"
    return Drawing(canvas, f"{subtitle}. {joins} (Wilcoxon and Holm, 5%)")
