"""`perceptron compare`, which prints a table of the jobs of a sweep, or of several runs."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, terminal
from pipeline.experiments import comparing
from pipeline.reports.text import tables
from pipeline.runtime.errors import BadInput
from pipeline.store import lookup
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        named = [comparing.find(store, word) for word in arguments.runs]
        runs = list({run.id: run for run in named}.values()) or [lookup.latest_sweep(store)]
        table = comparing.compare(store, runs, arguments.metric)
    for run in runs:
        if not (run.finished or run.is_sweep):
            terminal.warn(f"{run.id[:8]} is {run.status}, so it is left out.")
    if not table.rows:
        raise BadInput("Nothing there has finished. `perceptron resume RUN` goes on with it.")

    if arguments.format == "markdown":
        print(tables.markdown(table), end="")
    elif arguments.format == "latex":
        print(tables.latex(table), end="")
    elif arguments.format == "table":
        terminal.table(tables.texts(table))
        for note in table.notes():
            terminal.say(note)
    else:
        terminal.data(table.plain(), arguments.format)
        for note in table.notes():
            terminal.warn(note)
    return 0
