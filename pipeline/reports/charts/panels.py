"""What the plots of a sweep share: a panel for each dataset, and the numbers and names in it."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence

from matplotlib.axes import Axes

from pipeline.evaluation.metrics import METRICS
from pipeline.plots.canvas import Canvas
from pipeline.plots.scores import percent_tick
from pipeline.plots.style import GRID, is_narrow, label_text
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row

MAX_PANELS = 12


def by_dataset(table: Comparison) -> dict[str, list[Row]]:
    """Returns the rows of each panel, by its title.

    Datasets that have only one config each share a single panel, which has no title.
    """
    found = defaultdict(list)
    for row in table.rows:
        found[labels.of_dataset(row.settings)].append(row)
    if len(found) in (1, len(table.rows)):
        return {"": table.rows}
    return dict(list(found.items())[:MAX_PANELS])


def left_out_note(table: Comparison) -> str:
    """Returns the end of a subtitle, which says so if some datasets have no panel."""
    shown = sum(map(len, by_dataset(table).values()))
    return f"; the first {MAX_PANELS} datasets" if shown < len(table.rows) else ""


def varying_keys(table: Comparison) -> dict[Row, list[str]]:
    """Returns, for each row that has a panel, the keys that tell the rows of that panel apart."""
    datasets = by_dataset(table)
    found: dict[Row, list[str]] = {}
    for rows in datasets.values():
        keys = [
            key
            for key in table.keys
            if len(datasets) == 1
            or key in table.config_keys
            or len({row.settings.get(key) for row in rows}) > 1
        ]
        found |= dict.fromkeys(rows, keys)
    return found


def row_names(table: Comparison) -> dict[Row, str]:
    """Returns, for each row that has a panel, a name that tells it from the others there."""
    names = {}
    for row, keys in varying_keys(table).items():
        others = [key for key in keys if key not in labels.DATASET_NAMES]
        if others == keys:
            names[row] = table.label(row, keys)
        else:
            names[row] = labels.of_dataset_with(row.settings, others)
    return names


def number(row: Row, key: str) -> float:
    """Returns the row's value of a numeric key.

    A training size may be a count, a share or `all`, so its value is the number of rows it gave.
    """
    if key == "dataset.train_size":
        return row.mean("data/train_rows")
    return float(row.settings[key])


def numbers(rows: Sequence[Row], key: str) -> list[float]:
    """Returns the distinct values of a key in order, or none unless every row has a number."""
    try:
        return sorted({number(row, key) for row in rows})
    except (KeyError, ValueError):
        return []


def score_names(table: Comparison, rows: Sequence[Row]) -> list[str]:
    """Returns the names of the deciding metric's validation and test scores, where they exist."""
    metric = table.ranking_by_row[rows[0]].metric
    names = [f"val/{metric}", f"test/{metric}"]
    found = [name for name in names if any(is_held_out(row, name) for row in rows)]
    return found or ["train/accuracy"]


def is_rate(name: str) -> bool:
    """Returns whether a score such as `val/f1` is a share. A plugin's metric can be any number."""
    return name.partition("/")[2] in METRICS


def score_format(name: str) -> Callable[[float, float], str]:
    """Returns the function that writes the ticks of a score's axis."""
    return percent_tick if is_rate(name) else lambda value, _: f"{value:.6g}"


def is_held_out(row: Row, name: str) -> bool:
    """Returns whether the row has this score, and not from training rows under another name."""
    return bool(row.spread(name)) and not row.is_scored_on_training(name)


def grid_shape(count: int, is_wide: bool = False) -> tuple[int, int]:
    """Returns the rows and the columns of a grid. A narrow page has room for one wide panel."""
    if is_narrow():
        across = 1 if is_wide or count == 1 else 2
        return math.ceil(count / across), across
    down = 1 if count <= 3 else 2 if count <= 8 else 3
    return down, math.ceil(count / down)


def add_panels(
    canvas: Canvas, titles: Sequence[str], share_y: bool = False, is_wide: bool = False
) -> list[Axes]:
    """Adds a grid of axes to the canvas, one for each title."""
    down, across = grid_shape(len(titles), is_wide)
    canvas.figure.set_layout_engine("constrained", rect=(0.015, 0.03, 0.97, canvas.below_top(1.14)))
    panels = list(canvas.figure.subplots(down, across, sharey=share_y, squeeze=False).ravel())
    for ax, title in zip(panels, titles, strict=False):
        size = 12 if len(title) <= 70 // across else 9
        ax.set_title(textwrap.fill(label_text(title, 180 // across), 90 // across), size=size)
        ax.tick_params(labelsize=11 if len(titles) <= 2 else 9)
        ax.grid(color=GRID)
    for ax in panels[len(titles) :]:
        ax.set_visible(False)
    return panels[: len(titles)]


def top_right(panels: Sequence[Axes]) -> Axes:
    """Returns the panel beside which a legend goes."""
    places = ((ax, ax.get_subplotspec()) for ax in panels)
    return [ax for ax, place in places if place and place.is_first_row()][-1]
