"""Draws rows of the data, as points or as images, for the plot `data` and for the other plots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.legend import Legend

from pipeline.datasets.data import Dataset, Part, random_stream
from pipeline.evaluation.result import Result
from pipeline.model import Array
from pipeline.model.sparse import Matrix, commonest_columns, dense, is_sparse
from pipeline.model.sparse_encoding import SparseEncoding
from pipeline.plots.canvas import Canvas, Drawing, Heatmap, Label, Mark
from pipeline.plots.style import (
    LegendEntry,
    LineStyle,
    class_entries,
    label_text,
    legend,
    point_style,
)
from pipeline.runtime.memo import Memo

POINTS_PER_CLASS = 200
SPARSE_CANDIDATES = 100  # of sparse rows, the scatter plot chooses among so many common features
INK = colormaps["gray_r"]
RING: LineStyle = point_style(0) | {
    "markerfacecolor": "none",
    "color": "black",
    "markeredgewidth": 1.2,
}
HOLLOW: LineStyle = {"markerfacecolor": "white", "markeredgewidth": 1.5}
MISTAKE_ENTRY = ("mistake", RING | {"markersize": 11})


class DataInfo(NamedTuple):
    """What a canvas shows of a dataset, apart from its rows.

    A canvas that is made from this alone serves every split of the data in a sweep, and the memo
    can keep that canvas without keeping the rows.
    """

    name: str
    label: str
    classes: tuple[str, ...]
    image_shape: tuple[int, ...]  # empty if the rows are not images
    n_features: int
    tested_part: str  # what to call the rows that were scored: "test" or "training"
    has_validation: bool

    @classmethod
    def of(cls, data: Dataset) -> "DataInfo":
        return cls(
            data.name,
            data.encoding.label,
            data.classes,
            tuple(data.encoding.image or ()),
            data.train.x.shape[1],
            "training" if data.tested_on_training else "test",
            bool(data.val) and not data.validated_on_training,
        )

    def unnamed(self) -> "DataInfo":
        """Returns what datasets of one shape share. `Canvas.adapt` then adds the names of each."""
        return self._replace(name="", label="", classes=("",) * len(self.classes))


def title_with_name(title: str, data: Dataset | DataInfo) -> str:
    """Adds the dataset's name to a title, except the name "data" of rows passed as `data=`."""
    return title if data.name == "data" else f"{title}: {label_text(data.name, 40)}"


def titled_canvas(title: str, data: Dataset | DataInfo, dpi: int = 120) -> Canvas:
    return Canvas(title_with_name(title, data), dpi)


def class_legend(ax: Axes, data: Dataset, *extra: LegendEntry) -> Legend:
    entries = [*class_entries(data.classes), *extra]
    return legend(ax, entries, label_text(data.encoding.label), max(len(extra), 1))


def is_2d(run: Result) -> bool:
    """Returns whether each row is a point in a plane: two columns, both numeric."""
    encoding = run.data.encoding
    return len(encoding.columns) == 2 and not (encoding.categories or is_sparse(run.data.train.x))


def has_images(run: Result) -> bool:
    return bool(run.data.encoding.image)


def shown_rows(part: Part) -> Array:
    """Returns the indices of a random sample of each class, which is the same in every plot."""
    rows = random_stream(0, "plots").permutation(len(part))
    return np.concatenate([rows[part.y[rows] == k][:POINTS_PER_CLASS] for k in np.unique(part.y)])


def draw_points(ax: Axes, xy: Array, y: Array, hollow: bool = False, among: int = 0) -> list[Mark]:
    """Draws points by class. More points get smaller markers.

    If the plot has other points too, `among` is the number that decides the size.
    """
    count = max(len(y), among)
    size = 13 if count <= 8 else 8 if count <= 100 else 6 if count <= 250 else 5
    outline = HOLLOW if hollow else {}
    return [
        ax.plot(*xy[y == k].T, **point_style(k) | outline, markersize=size, alpha=0.85)[0]
        for k in np.unique(y)
    ]


def in_original_units(data: Dataset, x: Matrix, features: Array | slice = slice(None)) -> Array:
    """Undoes the standardising of encoded rows, so that axes show the file's own numbers.

    `features` says which of the encoded features `x` holds.
    """
    encoding, x = data.encoding, dense(x)
    if isinstance(encoding, SparseEncoding):
        scale, mean = (
            encoding.by_column(encoding.scale, 1.0),
            encoding.by_column(encoding.mean, 0.0),
        )
        return np.asarray(x * scale[features] + mean[features])
    encoding = encoding.without_text()
    if encoding.mean is None or encoding.scale is None:
        return np.asarray(x, np.float64)
    sizes: int | list[int] = 1
    if encoding.categories:
        sizes = [len(encoding.categories.get(name, [""])) for name in encoding.columns]
    scale, mean = (np.repeat(each, sizes) for each in (encoding.scale, encoding.mean))
    terms = (0, data.train.x.shape[1] - len(scale))  # those of free text come last, unscaled
    scale = np.pad(scale / encoding.beside_text, terms, constant_values=1)
    return np.asarray(x * scale[features] + np.pad(mean, terms)[features])


def set_up_2d_axes(ax: Axes, data: Dataset) -> Array:
    """Fits the axes to 2-D data, and returns their lower and upper corner in encoded units."""
    both = np.vstack([part.x[shown_rows(part)] for part in (data.train, data.test)]).astype(float)
    pad = 0.15 * np.where(np.ptp(both, axis=0) > 0, np.ptp(both, axis=0), 1)
    corners = np.array([both.min(axis=0) - pad, both.max(axis=0) + pad])
    xlim, ylim = in_original_units(data, corners).T
    names = [label_text(name, 40) for name in data.encoding.columns]
    ax.set(xlim=xlim, ylim=ylim, xlabel=names[0], ylabel=names[1], autoscale_on=False)
    return corners


class ImageGrid:
    """Small images on a grid in one pair of axes, which is far cheaper than axes for each image."""

    def __init__(
        self, ax: Axes, shape: Sequence[int], rows: int, columns: int, captioned: bool
    ) -> None:
        self.ax, self.shape, self.rows, self.columns = ax, shape, rows, columns
        self.above = round(0.4 * max(shape)) if captioned else 1  # blank pixels above each image
        self.cell = (shape[0] + self.above + 1, shape[1] + 2)
        ax.set(xticks=[], yticks=[], frame_on=False, aspect="equal", autoscale_on=False)
        ax.set(xlim=(-0.5, columns * self.cell[1] - 0.5), ylim=(rows * self.cell[0] - 0.5, -0.5))

    def draw(self, images: Array, low: float, high: float, colormap: Colormap = INK) -> Heatmap:
        """Lays the images out row by row. The colour map runs from `low` to `high`."""
        cells = np.full((self.rows * self.columns, *self.cell), np.nan, np.float32)
        cells[: len(images), self.above : -1, 1:-1] = images.reshape(-1, *self.shape)
        grid = cells.reshape(self.rows, self.columns, *self.cell).swapaxes(1, 2)
        norm = Normalize(low, high if high > low else low + 1)
        return Heatmap(self.ax, grid.reshape(self.rows * self.cell[0], -1), colormap, norm)

    def draw_as_ink(self, images: Array) -> Heatmap:
        """Draws the images in grey, on a scale that includes both 0 (white) and 1."""
        return self.draw(images, float(images.min(initial=0)), float(images.max(initial=1)))

    def caption(self, index: int, text: str, size: int = 12) -> list[Mark]:
        """Returns the lines of `text` as labels above the image with this index."""
        row, column = divmod(index, self.columns)
        x, y = (column + 0.5) * self.cell[1] - 0.5, row * self.cell[0] + self.above - 0.5
        lines = enumerate(reversed(text.split("\n")))
        return [Label(line, self.ax.transData, x, y, size, lift=0.8 + 1.2 * n) for n, line in lines]


def data_plot(run: Result, memo: Memo) -> Drawing:
    if has_images(run):
        return memo.of(_first_images, run.data, memo)
    return memo.of(_scatter_plot, run.data)


def _images_canvas(shape: tuple[int, ...], classes: int) -> tuple[Canvas, ImageGrid]:
    lines, columns = (2, 12) if classes == 2 else (1, 20)
    canvas = Canvas()
    ax = canvas.axes((0.15, 0.09, 0.82, 0.75))
    ax.set_xlabel("the first training images of each class")
    return canvas, ImageGrid(ax, shape, lines * classes, columns, captioned=False)


def _name_lines(grid: ImageGrid, label: str, classes: Sequence[str]) -> list[Artist]:
    middles = (np.arange(len(classes)) + 0.5) * (grid.rows // len(classes)) * grid.cell[0]
    grid.ax.set_yticks(middles, [label_text(name, 11) for name in classes])
    grid.ax.set_ylabel(label_text(label))
    return [grid.ax.yaxis]


def _first_images(data: Dataset, memo: Memo) -> Drawing:
    """Shows the first few training images of each class."""
    info, classes = DataInfo.of(data), data.classes[:10]
    canvas, grid = memo.of(_images_canvas, info.image_shape, len(classes))
    canvas.adapt(title_with_name("The data", info), _name_lines, grid, info.label, classes)
    per_class = grid.rows * grid.columns // len(classes)
    images: Array = np.full((len(classes), per_class, info.n_features), np.nan)
    for k in range(len(classes)):
        rows = np.flatnonzero(data.train.y == k)[:per_class]
        images[k, : len(rows)] = data.train.x[rows]
    subtitle = f"{len(data.train):,} training images"
    if not data.tested_on_training:
        subtitle += f" and {len(data.test):,} test images"
    images = images.reshape(-1, images.shape[2])
    return Drawing(canvas, subtitle, [grid.draw(images, np.nanmin(images), np.nanmax(images))])


def _scatter_plot(data: Dataset) -> Drawing:
    """Shows the training rows by the two features that tell the classes apart best."""
    rows = data.train.take(shown_rows(data.train))
    x, names = rows.x, data.encoding.features
    features = commonest_columns(x, SPARSE_CANDIDATES) if is_sparse(x) else np.arange(len(names))
    x, names = in_original_units(data, x[:, features], features), [names[j] for j in features]
    subtitle = f"{len(rows):,} of the {len(data.train):,} training rows"
    if len(names) == 1:
        x, names = np.column_stack([x, rows.y]), [*names, "class number"]
    elif len(names) > 2:
        means = np.array([x[rows.y == k].mean(axis=0) for k in range(len(data.classes))])
        spread = x.std(axis=0)
        separation = means.std(axis=0) / np.where(spread > 0, spread, 1)  # from 0 to about 1
        # A feature with only two values comes last, because its points would pile up.
        is_binary = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
        best = np.lexsort([-separation, is_binary])[:2]
        which = "common features" if len(features) < data.train.x.shape[1] else "features"
        subtitle += f", by the 2 {which} that differ most between classes"
        if (separation[is_binary] > separation[best].min()).any():
            subtitle += ", except binary ones"
        x, names = x[:, best], [names[j] for j in best]
    canvas = titled_canvas("The data", data)
    ax = canvas.axes()
    ax.set(xlabel=label_text(names[0], 50), ylabel=label_text(names[1], 40))
    draw_points(ax, x, rows.y)
    class_legend(ax, data)
    return Drawing(canvas, subtitle)
