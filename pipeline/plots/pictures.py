"""Plots of images: samples of the data, the worst mistakes, and support vectors."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.transforms import offset_copy

from pipeline.datasets.data import Dataset
from pipeline.evaluation.scoring import Evaluation
from pipeline.model import Array, Model
from pipeline.plots import scatter
from pipeline.plots.results import tested_part
from pipeline.plots.sheet import WIDE, Mark, Panel, Plot, Sheet, words
from pipeline.plots.stamps import Label, Picture
from pipeline.runtime.memo import Memo

MISTAKES = (2, 8)  # rows and columns
SUPPORT = (3, 10)


class Tiles:
    """Small images on a grid, in one pair of axes: far cheaper than axes for each."""

    def __init__(
        self, ax: Axes, shape: Sequence[int], rows: int, columns: int, captioned: bool
    ) -> None:
        self.ax, self.shape, self.rows, self.columns = ax, shape, rows, columns
        self.above = round(0.4 * max(shape)) if captioned else 1
        self.cell = (shape[0] + self.above + 1, shape[1] + 2)
        ax.set(xticks=[], yticks=[], frame_on=False, aspect="equal", autoscale_on=False)
        ax.set(xlim=(-0.5, columns * self.cell[1] - 0.5), ylim=(rows * self.cell[0] - 0.5, -0.5))

    def draw(self, images: Array, colours: str | Colormap, low: float, high: float) -> Picture:
        cells = np.full((self.rows * self.columns, *self.cell), np.nan, np.float32)
        cells[: len(images), self.above : -1, 1:-1] = images.reshape(-1, *self.shape)
        grid = cells.reshape(self.rows, self.columns, *self.cell).swapaxes(1, 2)
        shades = (grid.reshape(self.rows * self.cell[0], -1) - low) / ((high - low) or 1)
        return Picture(self.ax, colormaps.get_cmap(colours)(shades, bytes=True))

    def caption(self, index: int, text: str, size: int = 12) -> list[Mark]:
        row, column = divmod(index, self.columns)
        x, y = (column + 0.5) * self.cell[1] - 0.5, row * self.cell[0] + self.above - 0.5
        labels: list[Mark] = []
        for height, line in enumerate(reversed(text.split("\n"))):
            lift = size * (0.8 + 1.2 * height)
            above = offset_copy(self.ax.transData, self.ax.get_figure(True), 0, lift, "points")
            labels.append(Label(line, above, x, y, size))
        return labels


def samples(data: Dataset) -> Plot:
    """The first few training images of each class."""
    assert data.encoding.image
    classes = data.classes[:10]
    lines, columns = (2, 12) if len(classes) == 2 else (1, 20)
    sheet = Sheet(f"The data: {words(data.name, 40)}")
    ax = sheet.axes((0.15, 0.09, 0.82, 0.75))
    tiles = Tiles(ax, data.encoding.image, lines * len(classes), columns, captioned=False)
    images: Array = np.full((len(classes), lines * columns, data.train.x.shape[1]), np.nan)
    for k in range(len(classes)):
        rows = np.flatnonzero(data.train.y == k)[: lines * columns]
        images[k, : len(rows)] = data.train.x[rows]
    middles = (np.arange(len(classes)) + 0.5) * lines * tiles.cell[0]
    ax.set_yticks(middles, [words(name, 11) for name in classes])
    ax.set(xlabel="the first training images of each class", ylabel=words(data.encoding.label))
    caption = f"{len(data.train):,} training images"
    if not data.tested_on_training:
        caption += f" and {len(data.test):,} test images"
    images = images.reshape(-1, images.shape[2])
    picture = tiles.draw(images, "gray_r", np.nanmin(images), np.nanmax(images))
    return Plot(sheet, caption, [picture])


def _as_ink(tiles: Tiles, images: Array) -> Picture:
    return tiles.draw(images, "gray_r", float(images.min(initial=0)), float(images.max(initial=1)))


def _mistakes_sheet(data: Dataset) -> tuple[Sheet, Tiles]:
    assert data.encoding.image
    sheet = Sheet(f"The worst mistakes: {words(data.name, 40)}")
    ax = sheet.axes(WIDE)
    ax.set_xlabel("true class → predicted class, the most confident first")
    ax.set_ylabel(f"{tested_part(data)} images")
    return sheet, Tiles(ax, data.encoding.image, *MISTAKES, captioned=True)


def mistakes(data: Dataset, evaluation: Evaluation, memo: Memo) -> Plot:
    sheet, tiles = memo.of(_mistakes_sheet, data)
    wrong = np.flatnonzero(evaluation.predicted != data.test.y)
    worst = wrong[np.argsort(-evaluation.wrongness[wrong], kind="stable")][: np.prod(MISTAKES)]
    marks: list[Mark] = [_as_ink(tiles, data.test.x[worst])]
    names = [words(name, 10) for name in data.classes]
    gap, size = (" ", 13) if max(map(len, names)) < 4 else ("\n", 10)
    for place, row in enumerate(worst):
        text = f"{names[data.test.y[row]]}{gap}→ {names[evaluation.predicted[row]]}"
        marks += tiles.caption(place, text, size)
    caption = f"{len(wrong):,} of the {len(data.test):,} {tested_part(data)} images are wrong"
    return Plot(sheet, caption, marks)


def support_panel(ax: Axes, data: Dataset, rows: int, columns: int) -> Panel:
    assert data.encoding.image
    tiles = Tiles(ax, data.encoding.image, rows, columns, captioned=True)
    ax.set(xlabel="each with its share of all the weight", ylabel="the heaviest support vectors")

    def draw(model: Model) -> list[Mark]:
        images, shares = scatter.heaviest(data, model, rows * columns)
        marks: list[Mark] = [_as_ink(tiles, images)]
        for place, share in enumerate(shares):
            marks += tiles.caption(place, f"{share:.2%}", 10)
        return marks

    return draw


def _support_sheet(data: Dataset) -> tuple[Sheet, Panel]:
    sheet = Sheet(f"The support vectors: {words(data.name, 40)}")
    return sheet, support_panel(sheet.axes(WIDE), data, *SUPPORT)


def support(data: Dataset, model: Model, memo: Memo) -> Plot:
    sheet, draw = memo.of(_support_sheet, data)
    shown = scatter.support_caption(model, SUPPORT[0] * SUPPORT[1])
    return Plot(sheet, f"Of {len(data.train):,} training images: {shown}", draw(model))
