"""`perceptron steps`, which prints a run's training as the table that students work out by hand."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, terminal
from pipeline.experiments import finding, steps
from pipeline.reports.text import steps_table
from pipeline.store import loading
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    with open_store(options.tracking(overrides)) as store, terminal.progress_bar():
        run = finding.find(store, arguments.run, for_model=True)
        steps.check_applies(run)
        table = steps.table(run, loading.config(store, run), arguments.updates, arguments.limit)
    print(steps_table.FORMATS[arguments.format](table), end="")
    if arguments.format in ("csv", "json"):
        for note in table.notes:
            terminal.warn(note)
    return 0
