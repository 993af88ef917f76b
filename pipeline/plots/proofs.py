"""A picture of the proof that two classes can, or cannot, be separated."""

from typing import Any

import numpy as np

from pipeline.datasets.data import Dataset, Examples
from pipeline.evaluation.separability import Inseparable, Separable
from pipeline.model import Array
from pipeline.model.linear import Linear
from pipeline.plots import scatter
from pipeline.plots.pictures import Tiles
from pipeline.plots.sheet import WIDE, Mark, Plot, Sheet, class_entries, colour, dots, legend, words

HEAVIEST = 7  # examples of each class to show


def _with_products(degree: int) -> str:
    return f" with features of degree {degree}" if degree > 1 else ""


def gap(data: Dataset, examples: Examples, answer: Separable, degree: int, across: Array) -> Plot:
    """Every training row's distance from the separating plane, against its place on `across`."""
    distance = (
        Linear(answer.vector[None], 1.0, examples.bias).scores(examples.x)[:, 0] / examples.bias
    )
    sheet = Sheet(f"Separable{_with_products(degree)}: {words(data.name, 40)}")
    ax = sheet.axes()
    for k in (0, 1):
        rows = np.flatnonzero(examples.y == k)
        rows = rows[np.argsort(np.abs(distance[rows]))]
        rows = np.concatenate([rows[:2000], rows[2000 :: 1 + len(rows) // 5000]])
        height = data.train.x[rows] @ across / data.encoding.unit
        small = len(distance) > 1000
        ax.plot(distance[rows], height, **dots(k), ms=3 if small else 9, alpha=0.5 if small else 1)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set(xlabel="distance from the separating plane", ylabel="principal component 1")
    plane = ("the plane", {"color": "black", "linewidth": 0.8})
    legend(ax, [*class_entries(data.classes), plane], words(data.encoding.label))
    rule = f"lie on their own side, by {answer.margin:.3g} or more"
    return Plot(sheet, f"All {len(distance):,} training rows {rule}")


def overlap(data: Dataset, answer: Inseparable, degree: int) -> Plot:
    """The examples of each class that mix to the same point."""
    sheet = Sheet(f"Not separable{_with_products(degree)}: {words(data.name, 40)}")
    x, y = data.train.x[answer.rows], data.train.y[answer.rows]
    heaviest = [np.flatnonzero(y == k)[np.argsort(-answer.shares[y == k])] for k in (0, 1)]
    marks: list[Mark] = []
    if data.encoding.image:
        ax = sheet.axes(WIDE)
        tiles = Tiles(ax, data.encoding.image, 2, HEAVIEST + 1, captioned=True)
        images = np.full((2, HEAVIEST + 1, x.shape[1]), np.nan)
        for k, rows in enumerate(heaviest):
            for place, row in enumerate(rows[:HEAVIEST]):
                images[k, place] = x[row]
                marks += tiles.caption(k * (HEAVIEST + 1) + place, f"{answer.shares[row]:.1%}")
            images[k, -1] = answer.shares[rows] @ x[rows]
            name = words(data.classes[k], 10)
            marks += tiles.caption(
                k * (HEAVIEST + 1) + HEAVIEST, f"the mix of {len(rows)}\nof class {name}", 10
            )
        marks.insert(0, tiles.draw(images.reshape(-1, x.shape[1]), "gray_r", x.min(), x.max()))
        ax.set(xlabel="the largest shares of each mix, then the mix", ylabel="training images")
    elif scatter.is_flat(data) and degree == 1:
        ax = sheet.axes()
        scatter.plane(ax, data)
        shown = np.union1d(scatter.shown_rows(data.train), answer.rows)
        scatter.draw_points(
            ax, scatter.in_own_units(data, data.train.x[shown]), data.train.y[shown]
        )
        for k, rows in enumerate(heaviest):
            corners = scatter.in_own_units(data, x[rows])
            ax.fill(*corners.T, facecolor=(colour(k), 0.2), edgecolor=colour(k), linewidth=2)
        star: dict[str, Any] = dots(0) | {"color": "black", "marker": "*", "markersize": 16}
        ax.plot(*scatter.in_own_units(data, answer.point[None]).T, **star)
        legend(
            ax, [*class_entries(data.classes), ("in both hulls", star)], words(data.encoding.label)
        )
    else:
        ax = sheet.axes()
        for k, rows in enumerate(heaviest):
            ax.plot(answer.rows[rows], answer.shares[rows], **dots(k), markersize=9)
        ax.set(xlabel="training row, from 0", ylabel="share of its class's mix", ylim=(0, None))
        legend(ax, class_entries(data.classes), words(data.encoding.label))
    return Plot(
        sheet, "A mix of one class equals a mix of the other, so no plane has them apart", marks
    )
