"""A comparison as LaTeX floats that need no package, and fit the page of the class `article`."""

import re

from pipeline.reports.comparison.comparison import UNVERIFIED_MARK, Comparison
from pipeline.reports.comparison.labels import of_dataset, of_metric
from pipeline.reports.text import layout, tables
from pipeline.reports.text.latex_text import definitions, for_latex, width_of
from pipeline.reports.text.layout import Cell, Grid
from pipeline.runtime.text import listed, printable, shortened

# These sizes are in points, for \footnotesize in a document of 10 points. A larger document has
# larger type, and a wider text.
TEXT_WIDTH = 345
GAP = 6  # between two columns
MAX_LINES = 42  # in one float

IN_HEADING = f" |{layout.INSIDE_NAMES}"
IN_NAME = r"(?<=\w{6}[_-])(?=[^\W\d]{4})|(?<=\S{5}) (?=\S{5})"


def of(table: Comparison) -> str:
    """Returns the floats. The verdicts and the notes stand before them, as comments."""
    crossed = tables.datasets_against_configs(table)
    if crossed and len(crossed[0]) - 2 <= tables.MAX_ACROSS:
        whole, names = tables.in_panels(crossed), 1
    else:
        whole = tables.line_for_each_config(table, short=True)
        names = len(tables.name_columns(table))
    whole = [[cell._replace(text=shortened(cell.text, 60)) for cell in line] for line in whole]
    titles = {n: _in_words(line[0].text) for n, line in enumerate(whole) if len(line) == 1}
    whole = [[Cell("")] * len(whole[0]) if len(line) == 1 else line for line in whole]
    tight = [[c._replace(text=c.text.replace(" ± ", "±")) for c in line] for line in whole]
    forms = [
        whole,
        tight,
        layout.wrapped(tight, IN_HEADING),
        layout.wrapped(tight, IN_HEADING, IN_NAME),
        layout.wrapped(whole, IN_HEADING, layout.BEFORE_SPREAD),
        layout.wrapped(whole, IN_HEADING, f"{layout.BEFORE_SPREAD}|{IN_NAME}"),
    ]
    floats: list[str] = []
    for block in layout.fitted(forms, TEXT_WIDTH - _bold_surplus(whole), names, width_of, GAP):
        for numbers in _pages(block):
            caption = "Continued." if floats else _caption(table)
            floats.append(_float(block, numbers, titles, names, caption))
    comments = [f"% {printable(note)}" for note in table.notes()]
    return "\n".join([*comments, *floats]) + "\n"


def _bold_surplus(grid: Grid) -> float:
    """Returns the room that bold means need. Bold type is a sixth wider."""
    columns = zip(*grid, strict=True)
    means = (
        [width_of(re.split("[ ±]", c.text)[0]) for c in column if c.is_best] for column in columns
    )
    return sum(max(widths, default=0) / 6 for widths in means)


def _in_words(result: str) -> str:
    part, _, metric = result.partition("/")
    parts = {"val": "validation", "test": "test"}
    return f"{parts[part]} {of_metric(metric)}" if part in parts else result


def _pages(grid: Grid) -> list[list[int]]:
    """Returns the numbers of the lines of each float. A float can't go on to the next page."""
    heights = list(map(layout.height, grid))
    pages: list[list[int]] = [[]]
    for number in range(1, len(grid)):
        if sum(heights[n] for n in (0, *pages[-1], number)) > MAX_LINES:
            pages.append([])
        pages[-1].append(number)
    return pages


def _float(grid: Grid, numbers: list[int], titles: dict[int, str], names: int, caption: str) -> str:
    sides = ("l" * names + "r" * len(grid[0]))[: len(grid[0])]
    lines = [r"\hline", _line(grid[0], sides, "b"), r"\hline"]
    for number in numbers:
        has_rule = number in titles or grid[number][0].text == tables.MEAN_RANK
        if has_rule and number != numbers[0]:
            lines.append(r"\hline")
        if number in titles:
            title = rf"\emph{{{for_latex(titles[number])}}}"
            lines.append(rf"\multicolumn{{{len(sides)}}}{{@{{}}l}}{{{title}}} \\")
        else:
            lines.append(_line(grid[number], sides, "t"))
    caption = for_latex(caption)
    return "\n".join(
        [
            *(r"\begin{table}", *definitions(caption + "".join(lines))),
            *(rf"\caption{{{caption}}}", r"\smallskip\centering"),
            rf"\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}",
            r"\renewcommand{\arraystretch}{1.15}",
            *(rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", *lines, r"\hline", r"\end{tabular}"),
            r"\end{table}",
        ]
    )


def _line(cells: list[Cell], sides: str, anchor: str) -> str:
    """A cell of several lines is a small table, which `anchor` aligns at its top or bottom."""
    texts = []
    for cell, side in zip(cells, sides, strict=True):
        text = r"\\[-2pt]".join(map(for_latex, cell.text.split("\n")))
        if cell.is_best:
            text = re.sub(r"^[-\d.,]+", r"\\textbf{\g<0>}", text)
        if "\n" in cell.text:
            text = rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        texts.append(text)
    return " & ".join(texts) + r" \\"


def _caption(table: Comparison) -> str:
    """Says what the numbers and the marks are."""
    datasets = list(dict.fromkeys(of_dataset(row.settings) for row in table.rows))
    sentences = [
        f"Scores on {f'{len(datasets)} datasets' if datasets[3:] else listed(datasets, 3, 40)}"
    ]
    if (counts := {len(row.runs) for row in table.rows}) != {1}:
        sentences[0] += (
            f": mean ± standard deviation over {min(counts) if len(counts) == 1 else 'n'} runs"
        )
    folds, *others = {row.settings.get("dataset.folds", "0") for row in table.rows}
    if folds != "0" and not others:
        sentences.append(f"Validation is by {folds}-fold cross-validation")
    keys = (key for row in table.rows for key in row.settings if key.startswith("train.tune."))
    if tuned := list(dict.fromkeys(key.rpartition(".")[2] for key in keys)):
        sentences.append(f"Tuned inside each training part: {listed(tuned, 8)}")
    if any(r.winner for r in table.rankings) or (table.ranks and table.ranks.winner):
        sentences.append("Bold: significantly better than all others, at the 5% level")
    if any(row.tested_on_training or row.validated_on_training for row in table.rows):
        sentences.append("*: scored on training rows")
    if any(row.tested_on == "mixed" for row in table.rows):
        sentences.append("Some test rows are also training rows")
    if any(row.is_unverified for row in table.rows):
        sentences.append(f"{UNVERIFIED_MARK}: imported, and unverified")
    return ". ".join(sentences) + "."
