"""What the plots of a sweep share: a panel for each dataset."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes

from pipeline.plots.sheet import Sheet, words
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row

MAX_PANELS = 12


def by_dataset(table: Comparison) -> dict[str, list[Row]]:
    """By title. Datasets that have one config each share a panel, which has no title."""
    found = defaultdict(list)
    for row in table.rows:
        found[labels.of_dataset(row.settings)].append(row)
    if len(found) in (1, len(table.rows)):
        return {"": table.rows}
    return dict(list(found.items())[:MAX_PANELS])


def left_out(table: Comparison) -> str:
    """For the end of a caption."""
    shown = sum(map(len, by_dataset(table).values()))
    return f"; the first {MAX_PANELS} datasets" if shown < len(table.rows) else ""


def keys_within(table: Comparison, rows: Sequence[Row]) -> list[str]:
    """Those that tell the rows of one panel apart."""
    if len(by_dataset(table)) == 1:
        return table.keys
    varied = [key for key in table.keys if len({row.settings.get(key) for row in rows}) > 1]
    return [key for key in table.keys if key in varied or key in table.config_keys]


def name(table: Comparison, rows: Sequence[Row], row: Row) -> str:
    """Of a row, among those of its panel."""
    keys = keys_within(table, rows)
    if not any(key in labels.DATASET_NAMES for key in keys):
        return table.label(row, keys)
    rest = labels.label(row.settings, [key for key in keys if key not in labels.DATASET_NAMES])
    return f"{labels.of_dataset(row.settings)} {rest}".strip()


def number(row: Row, key: str) -> float:
    """A training size may be a count, a share or `all`, so it stands at its number of rows."""
    if key == "dataset.train_size":
        return row.mean("data/train_rows")
    return float(row.settings[key])


def numbers(rows: Sequence[Row], key: str) -> list[float]:
    """The values of a key in order, if every row has a number for it."""
    try:
        return sorted({number(row, key) for row in rows})
    except (KeyError, ValueError):
        return []


def scores_of(table: Comparison, rows: Sequence[Row]) -> list[str]:
    """The deciding metric, on the validation data and on the test data, as far as they exist."""
    metric = next(contest.metric for contest in table.contests if rows[0] in contest.rows)
    names = [f"val/{metric}", f"test/{metric}"]
    found = [name for name in names if any(is_held_out(row, name) for row in rows)]
    return found or ["train/accuracy"]


def is_held_out(row: Row, name: str) -> bool:
    return bool(row.spread(name)) and not row.lacks_own_rows(name)


def grid(sheet: Sheet, titles: Sequence[str], share_y: bool = False) -> list[Axes]:
    down = 1 if len(titles) <= 3 else 2 if len(titles) <= 8 else 3
    across = math.ceil(len(titles) / down)
    sheet.figure.set_layout_engine("constrained", rect=(0.015, 0.03, 0.97, 0.82))
    panels = list(sheet.figure.subplots(down, across, sharey=share_y, squeeze=False).ravel())
    for ax, title in zip(panels, titles, strict=False):
        size = 12 if len(title) <= 70 // across else 9
        ax.set_title(textwrap.fill(words(title, 180 // across), 90 // across), size=size)
        ax.tick_params(labelsize=11 if len(titles) <= 2 else 9)
        ax.grid(color="#EEEEEE")
    for ax in panels[len(titles) :]:
        ax.set_visible(False)
    return panels[: len(titles)]


def top_right(panels: Sequence[Axes]) -> Axes:
    """The panel beside which a legend goes."""
    places = ((ax, ax.get_subplotspec()) for ax in panels)
    return [ax for ax, place in places if place and place.is_first_row()][-1]
