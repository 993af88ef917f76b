"""Plots of images: samples of the data, and the worst mistakes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize

from pipeline.datasets.data import Dataset
from pipeline.evaluation.scoring import Evaluation
from pipeline.model import Array
from pipeline.plots.sheet import WIDE, Sheet, words
from pipeline.runtime.memo import Memo

MISTAKES = (2, 8)  # rows and columns


class Tiles:
    """Small images on a grid, in one pair of axes: far cheaper than axes for each."""

    def __init__(
        self, ax: Axes, shape: Sequence[int], rows: int, columns: int, captioned: bool
    ) -> None:
        self.ax, self.shape, self.rows, self.columns = ax, shape, rows, columns
        self.above = round(0.4 * shape[0]) if captioned else 1
        self.cell = (shape[0] + self.above + 1, shape[1] + 2)
        ax.set(xticks=[], yticks=[], frame_on=False, aspect="equal", autoscale_on=False)
        ax.set(xlim=(-0.5, columns * self.cell[1] - 0.5), ylim=(rows * self.cell[0] - 0.5, -0.5))

    def draw(self, images: Array, colours: str | Colormap, low: float, high: float) -> Artist:
        height, width = self.shape
        cells = np.full((self.rows * self.columns, *self.cell), np.nan, np.float32)
        cells[: len(images), self.above : -1, 1:-1] = images.reshape(-1, height, width)
        mosaic = np.block([list(row) for row in cells.reshape(self.rows, self.columns, *self.cell)])
        coloured = ScalarMappable(Normalize(low, high), colours).to_rgba(mosaic, bytes=True)
        return self.ax.imshow(coloured, interpolation="nearest")

    def caption(self, index: int, text: str, size: int = 12) -> Artist:
        row, column = divmod(index, self.columns)
        x, y = (column + 0.5) * self.cell[1] - 0.5, row * self.cell[0] + self.above - 1.5
        return self.ax.text(x, y, text, ha="center", va="bottom", size=size)


def samples(data: Dataset) -> bytes:
    """The first few training images of each class."""
    assert data.encoding.image
    classes = data.classes[:10]
    lines, columns = (2, 12) if len(classes) == 2 else (1, 20)
    sheet = Sheet(f"The data: {words(data.name, 40)}")
    ax = sheet.axes((0.15, 0.09, 0.82, 0.75))
    tiles = Tiles(ax, data.encoding.image, lines * len(classes), columns, captioned=False)
    images = np.full((len(classes), lines * columns, data.train.x.shape[1]), np.nan)
    for k in range(len(classes)):
        rows = np.flatnonzero(data.train.y == k)[: lines * columns]
        images[k, : len(rows)] = data.train.x[rows]
    tiles.draw(images.reshape(-1, images.shape[2]), "gray_r", np.nanmin(images), np.nanmax(images))
    middles = (np.arange(len(classes)) + 0.5) * lines * tiles.cell[0]
    ax.set_yticks(middles, [words(name, 11) for name in classes])
    ax.set(xlabel="the first training images of each class", ylabel=words(data.encoding.label))
    return sheet.png(f"{len(data.train):,} training images and {len(data.test):,} test images")


def _mistakes_sheet(data: Dataset) -> tuple[Sheet, Tiles]:
    assert data.encoding.image
    sheet = Sheet(f"The worst mistakes: {words(data.name, 40)}")
    ax = sheet.axes(WIDE)
    ax.set(xlabel="true class → predicted class, the most confident first", ylabel="test images")
    return sheet, Tiles(ax, data.encoding.image, *MISTAKES, captioned=True)


def mistakes(data: Dataset, evaluation: Evaluation, memo: Memo) -> bytes:
    sheet, tiles = memo.of(_mistakes_sheet, data)
    wrong = np.flatnonzero(evaluation.predicted != data.test.y)
    worst = wrong[np.argsort(-evaluation.wrongness[wrong], kind="stable")][: np.prod(MISTAKES)]
    images = data.test.x[worst]
    artists = [tiles.draw(images, "gray_r", images.min(initial=0), images.max(initial=1))]
    names = [words(name, 10) for name in data.classes]
    gap, size = (" ", 13) if max(map(len, names)) < 4 else ("\n", 10)
    for place, row in enumerate(worst):
        text = f"{names[data.test.y[row]]}{gap}→ {names[evaluation.predicted[row]]}"
        artists.append(tiles.caption(place, text, size))
    return sheet.png(f"{len(wrong):,} of the {len(data.test):,} test images are wrong", artists)
