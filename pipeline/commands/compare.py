"""`perceptron compare`, which prints a table of the jobs of a sweep, or of several runs."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipeline.commands import options, terminal
from pipeline.experiments import comparing, finding
from pipeline.reports.text import latex, latex_text, sweep_summary, tables
from pipeline.runtime.errors import BadInput
from pipeline.store import lookup
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        named = [finding.find(store, word) for word in arguments.runs]
        runs = list({run.id: run for run in named}.values()) or [lookup.latest_sweep(store)]
        table = comparing.compare(store, runs, arguments.metric)
    for run in runs:
        if not (run.finished or run.is_sweep):
            terminal.warn(f"{run.id[:8]} is {run.status}, so it is left out.")
    if not table.rows:
        raise BadInput("There is no finished run to compare. `perceptron resume RUN` finishes one.")

    if arguments.columns is not None:
        table = table.with_columns([word.strip() for word in arguments.columns.split(",")])
    if (digits := arguments.digits) is not None:
        table = replace(table, digits=digits)

    if arguments.format == "markdown":
        print(tables.markdown(table), end="")
    elif arguments.format == "latex":
        print(text := latex.of(table), end="")
        if latex_text.definitions(text):
            terminal.warn(latex_text.NEEDS_FONT)
    elif arguments.format == "table":
        summary = sweep_summary.of(runs, table, {})
        terminal.comparison(table, summary.verdicts, [*summary.test_scores, *summary.notes])
    else:
        terminal.data([_rounded(line, digits) for line in table.plain()], arguments.format)
        for note in table.notes():
            terminal.warn(note)
    return 0


def _rounded(line: dict[str, Any], digits: int | None) -> dict[str, Any]:
    """Rounds the results. A p-value keeps its digits, as rounding could take it across 5%."""
    if digits is None:
        return line
    results = [key for key in line if key.endswith(("_mean", "_std", "_low", "_high"))]
    return line | {key: round(line[key], digits) for key in results if line[key] is not None}
