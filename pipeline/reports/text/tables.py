"""A comparison laid out for people: as a grid of cells, for a terminal, or as Markdown."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import SEEN, UNVERIFIED_MARK, Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.reports.text import layout
from pipeline.reports.text.layout import Cell, Grid
from pipeline.runtime.text import for_markdown, printable

MAX_ACROSS = 8  # the most configs, or datasets, that stand side by side
MEAN_RANK = "mean rank"
HEADINGS = {
    SEEN: "examples seen",
    "train/updates": "updates",
    "data/mistake_bound": "Novikoff's bound",
}


def grid(table: Comparison, short: bool = False) -> Grid:
    """With `short`, the headings leave out the sections of the keys."""
    return grid_and_columns(table, short)[0]


def grid_and_columns(
    table: Comparison, short: bool = False
) -> tuple[Grid, Literal["results", "configs", "datasets"]]:
    """Returns the grid, and what its columns of numbers stand for.

    Over several datasets, it has the datasets against the configs if either are few enough.
    """
    lines = datasets_against_configs(table)
    if lines and len(lines[0]) - 2 <= MAX_ACROSS:
        return lines, "configs"
    if lines and len(table.rankings) <= MAX_ACROSS:
        return [list(column) for column in zip(*lines, strict=True)], "datasets"
    return line_for_each_config(table, short), "results"


def _result(table: Comparison, row: Row, name: str) -> Cell:
    """Returns the cell of any stored result."""
    spread = row.spread(name)
    if not spread:
        return Cell("undefined" if row.is_undefined(name) else row.choices(name))
    text = spread.text(table.digits)
    if name == SEEN:
        return Cell(f"{spread.mean:,.0f}", number=spread.mean)
    if row.is_count(name):
        text = spread.text(1, ",") if spread.std else spread._replace(std=None).text(0, ",")
    mark = " *" if row.is_scored_on_training(name) else ""
    if row.is_unverified:
        mark += f" {UNVERIFIED_MARK}"
    ranking = table.ranking_by_row[row]
    is_best = row is ranking.winner and name == f"val/{ranking.metric}"
    return Cell(text + mark, is_best, spread.mean)


def _result_heading(table: Comparison, name: str) -> str:
    """Returns a result's name in words, unless the user has asked for it by its stored name."""
    return name if name in table.columns else HEADINGS.get(name, name)


def _count(row: Row) -> str:
    """Returns the number of a row's runs, such as `5`, or `4 of 5` if a job has no result."""
    finished = len(row.runs)
    return f"{finished} of {finished + row.unfinished}" if row.unfinished else str(finished)


def name_columns(table: Comparison) -> list[str]:
    """Returns the keys that have a column. A classifier's name stands in that of the learner."""
    return [k for k in table.keys if k != "train.estimator" or "train.name" not in table.keys]


def line_for_each_config(table: Comparison, short: bool) -> Grid:
    keys, has_proofs = name_columns(table), table.has("data/separable")
    results = [n for n in dict.fromkeys((*table.metrics, *table.more_results)) if n != SEEN]
    header = [_heading(key, keys) if short else key.removesuffix(".name") for key in keys]
    header += [_result_heading(table, SEEN), "n", *(_result_heading(table, n) for n in results)]
    lines = [list(map(Cell, header + ["separable"] * has_proofs))]

    def names(row: Row) -> list[Cell]:
        values = {**row.settings, "train.name": labels.of_learner(row.settings)}
        values |= {key.replace(".tune.", "."): "tuned" for key in values if ".tune." in key}
        return [Cell(labels.shown(key, values.get(key, ""))) for key in keys]

    for row in table.rows:
        line = [*names(row), _result(table, row, SEEN), Cell(_count(row), number=len(row.runs))]
        line += [_result(table, row, name) for name in results]
        lines.append(line + [_separable(row)] * has_proofs)
    for row, state in table.absent.items():
        if state == "failed":
            line = [*names(row), Cell(""), Cell(_count(row), number=0), Cell(state)]
            lines.append((line + [Cell("")] * len(lines[0]))[: len(lines[0])])
    return lines


def _separable(row: Row) -> Cell:
    """The cell sorts by the margin, with `no` below any margin."""
    answer, number = {1.0: ("yes", 0), 0.0: ("no", -1)}.get(row.mean("data/separable"), ("", None))
    if margin := row.spread("data/max_margin"):
        return Cell(f"{answer}, margin {margin.mean:.3g}", number=margin.mean)
    return Cell(answer, number=number)


def _heading(key: str, keys: Sequence[str]) -> str:
    """Returns a key without its section, unless another key would then look the same."""
    words = {"train.name": "learner", "dataset.name": "dataset", "dataset.path": "file"}
    field = labels.short_key(key)
    is_unique = sum(labels.short_key(other) == field for other in keys) == 1
    return words.get(key, field.replace("_", " ") if is_unique else key)


def datasets_against_configs(table: Comparison) -> Grid | None:
    """Each dataset gets a line of validation scores, which choose, and a line of test scores.

    Returns None unless several datasets have several configs, and each has a name of its own.
    """
    datasets: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in (*table.rows, *table.absent):
        datasets[table.dataset_of(row)].setdefault(table.config(row), row)
    placed = [row for rows in datasets.values() for row in rows.values()]
    is_crossed = 1 < len(table.rankings) < len(placed) and "run" not in table.keys
    if not is_crossed or not set(table.rows) <= set(placed):
        return None
    configs, counts = list(dict.fromkeys(map(table.config, placed))), set(map(_count, table.rows))
    corner = f"score, n = {_count(table.rows[0])}" if len(counts) == 1 else "score"
    lines = [list(map(Cell, ["dataset", corner, *configs]))]

    def cell(row: Row | None, name: str) -> Cell:
        if not row or row in table.absent:
            return Cell(table.absent[row] if row else "")
        found = _result(table, row, name)
        if found.text and len(counts) > 1 and name.startswith(("val/", "test/")):
            return found._replace(text=f"{found.text} (n = {_count(row)})")
        return found

    for dataset, rows in datasets.items():
        finished = [row for row in rows.values() if row not in table.absent]
        for name in _results_on(table, finished):
            cells = [cell(rows.get(config), name) for config in configs]
            if not finished or any(_result(table, row, name).text for row in finished):
                lines.append([Cell(dataset), Cell(_result_heading(table, name)), *cells])
    if ranks := table.ranks:
        means = {
            name: Cell(f"{r:.2f}", name == ranks.winner, r) for name, r in ranks.mean_ranks.items()
        }
        lines.append([Cell("all"), Cell(MEAN_RANK), *(means.get(c, Cell("")) for c in configs)])
    return lines


def _results_on(table: Comparison, rows: Sequence[Row]) -> list[str]:
    """Returns the names of the results to show for the rows of one dataset."""
    if not rows:
        return [f"test/{table.rankings[0].metric}"]
    metric = table.ranking_by_row[rows[0]].metric
    seen_differs = len({_result(table, row, SEEN).text for row in rows}) > 1
    names = [f"val/{metric}", f"test/{metric}", *[SEEN] * seen_differs, *table.more_results]
    return list(dict.fromkeys(names))


def in_panels(crossed: Grid) -> Grid:
    """Groups the lines by their result, whose name becomes a title: a line with a single cell."""
    panels = defaultdict(list)
    for dataset, result, *cells in crossed[1:]:
        panels[result.text].append([dataset, *cells])
    order = ("val/", MEAN_RANK, "test/", "")
    lines = [[crossed[0][0], *crossed[0][2:]]]
    for name in sorted(panels, key=lambda name: [*map(name.startswith, order)].index(True)):
        if name == MEAN_RANK:
            lines.append([Cell(name), *panels[name][0][1:]])
        else:
            lines += [[Cell(name)], *panels[name]]
    return lines


def for_terminal(
    table: Comparison, width: int, measure: Callable[[str], int] = len
) -> list[list[list[str]]]:
    """Returns blocks of columns that fit the width. A cell may have several lines."""

    def fitted(lines: Grid, names: int) -> list[Grid]:
        forms = [lines, layout.wrapped(lines, layout.BETWEEN_WORDS)]
        forms.append(layout.wrapped(lines, layout.BETWEEN_WORDS, layout.BEFORE_SPREAD))
        return layout.fitted(forms, width, names, measure, gap=2)

    whole, columns = grid_and_columns(table)
    whole = [[cell._replace(text=printable(cell.text)) for cell in line] for line in whole]
    blocks = fitted(whole, 2 if columns == "configs" else max(len(name_columns(table)), 1))
    if columns == "configs" and blocks[1:]:  # panels need one column less
        lines = [whole[0][1:]]
        for name, *cells in in_panels(whole)[1:]:
            indent = "  " if cells and name.text != MEAN_RANK else ""
            lines.append([Cell(indent + name.text), *(cells or [Cell("")] * len(whole[0][2:]))])
        blocks = fitted(lines, 1)
    return [[[cell.text for cell in line] for line in block] for block in blocks]


def markdown_table(cells: Sequence[Sequence[str]]) -> str:
    """Lays out cells that are already escaped. The first line is the header."""
    header, *body = cells
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def markdown(table: Comparison) -> str:
    cells = [
        [("**%s**" if cell.is_best else "%s") % for_markdown(cell.text) for cell in line]
        for line in grid(table, short=True)
    ]
    after = map(for_markdown, [*table.details(), *table.caveats()])
    return "\n\n".join([*map(for_markdown, table.verdicts()), markdown_table(cells), *after]) + "\n"
