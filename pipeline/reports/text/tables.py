"""A comparison laid out for people: as a grid of cells, as Markdown, or as LaTeX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import UNVERIFIED_MARK, Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.runtime.text import for_latex, for_markdown, listed

MAX_ACROSS = 8  # the most configs, or datasets, that stand side by side


class Cell(NamedTuple):
    text: str
    is_best: bool = False  # whether the cell holds the deciding score of a clear winner
    number: float | None = None  # the value to sort by


Grid = list[list[Cell]]  # the first line is the header


def grid(table: Comparison, short: bool = False) -> Grid:
    """Returns a line for each config or, over several datasets, the datasets against the configs.

    With `short`, the headings leave out the sections of the keys.
    """
    configs = list(dict.fromkeys(map(table.config, table.rows)))
    is_crossed = 1 < len(table.rankings) < len(table.rows) and "run" not in table.keys
    names_differ = all(len(set(map(table.config, c.rows))) == len(c.rows) for c in table.rankings)
    if is_crossed and names_differ and min(len(configs), len(table.rankings)) <= MAX_ACROSS:
        return _datasets_against_configs(table, configs)
    return _line_for_each_config(table, short)


def _score(table: Comparison, row: Row, name: str) -> Cell:
    spread = row.spread(name)
    if not spread:
        return Cell("undefined" if row.is_undefined(name) else "")
    mark = " *" if row.is_scored_on_training(name) else ""
    if row.is_unverified:
        mark += f" {UNVERIFIED_MARK}"
    ranking = table.ranking_by_row[row]
    is_best = row is ranking.winner and name == f"val/{ranking.metric}"
    return Cell(f"{spread}{mark}", is_best, spread.mean)


def _count(row: Row) -> str:
    """Returns the number of a row's runs, such as `5`, or `4 of 5` if a job has no result."""
    finished = len(row.runs)
    return f"{finished} of {finished + row.unfinished}" if row.unfinished else str(finished)


def _line_for_each_config(table: Comparison, short: bool) -> Grid:
    has_proofs = table.has("data/separable")
    names = [_heading(key, table.keys) for key in table.keys] if short else table.keys
    header = [*names, "examples seen", "n", *table.metrics] + (["separable"] if has_proofs else [])
    lines = [list(map(Cell, header))]
    for row in table.rows:
        line = [Cell(labels.shown(key, row.settings.get(key, ""))) for key in table.keys]
        seen = row.mean("train/examples_seen")
        line += [Cell(f"{seen:,.0f}", number=seen), Cell(_count(row), number=len(row.runs))]
        line += [_score(table, row, name) for name in table.metrics]
        if has_proofs:
            answer = {1.0: "yes", 0.0: "no"}.get(row.mean("data/separable"), "")
            margin = row.spread("data/max_margin")
            line.append(Cell(f"{answer}, margin {margin.mean:.3g}" if margin else answer))
        lines.append(line)
    return lines


def _heading(key: str, keys: Sequence[str]) -> str:
    """Returns a key without its section, unless another key would then look the same."""
    words = {"train.name": "learner", "dataset.name": "dataset", "dataset.path": "file"}
    field = key.rpartition(".")[2]
    is_unique = sum(other.rpartition(".")[2] == field for other in keys) == 1
    return words.get(key, field.replace("_", " ") if is_unique else key)


def _datasets_against_configs(table: Comparison, configs: list[str]) -> Grid:
    """Each dataset gets a line of validation scores, which choose, and a line of test scores."""
    counts = set(map(_count, table.rows))
    corner = f"score, n = {_count(table.rows[0])}" if len(counts) == 1 else "score"
    lines = [list(map(Cell, ["dataset", corner, *configs]))]

    def score(row: Row | None, name: str) -> Cell:
        cell = _score(table, row, name) if row else Cell("")
        if row and cell.text and len(counts) > 1:
            return cell._replace(text=f"{cell.text} (n = {_count(row)})")
        return cell

    for ranking in table.rankings:
        rows = {table.config(row): row for row in ranking.rows}
        for name in (f"val/{ranking.metric}", f"test/{ranking.metric}"):
            cells = [score(rows.get(config), name) for config in configs]
            if any(cell.text for cell in cells):
                lines.append([Cell(table.dataset(ranking)), Cell(name), *cells])
    if len(configs) > MAX_ACROSS:
        return [list(column) for column in zip(*lines, strict=True)]
    return lines


def texts(table: Comparison) -> list[list[str]]:
    return [[cell.text for cell in line] for line in grid(table)]


def _marked_up(table: Comparison, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    return [
        [bold % escape(cell.text) if cell.is_best else escape(cell.text) for cell in line]
        for line in grid(table, short=True)
    ]


def markdown_table(cells: Sequence[Sequence[str]]) -> str:
    """Lays out cells that are already escaped. The first line is the header."""
    header, *body = cells
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def markdown(table: Comparison) -> str:
    cells = _marked_up(table, for_markdown, "**%s**")
    return "\n\n".join([markdown_table(cells), *map(for_markdown, table.notes())]) + "\n"


def latex(table: Comparison) -> str:
    """Returns LaTeX that needs no package. The notes stand below: a long caption overflows TeX."""
    cells = _marked_up(table, for_latex, r"\textbf{%s}")
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    columns = "l" * len(cells[0])
    lines = [
        *(r"\begin{table}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"),
        rf"\caption{{{for_latex(_caption(table))}}}",
        *(rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        *(rf"\par\smallskip\raggedright {for_latex(note)}" for note in table.notes()),
        r"\end{table}",
    ]
    return "\n".join(lines).replace(UNVERIFIED_MARK, r"\dag{}") + "\n"


def _caption(table: Comparison) -> str:
    datasets = listed(dict.fromkeys(labels.of_dataset(row.settings) for row in table.rows), 3)
    caption = f"Scores on {datasets}"
    if any(row.runs[1:] for row in table.rows):
        caption += ": mean ± standard deviation over n runs"
    folds, *others = {row.settings.get("dataset.folds", "0") for row in table.rows}
    if folds != "0" and not others:
        caption += f". Validation is by {folds}-fold cross-validation"
    return caption + "."
