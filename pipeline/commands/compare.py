"""`perceptron compare`."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, terminal
from pipeline.reports import comparison
from pipeline.runtime.errors import BadInput
from pipeline.tracking import lookup
from pipeline.tracking.records import Record
from pipeline.tracking.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    jobs: list[Record] = []
    singles: list[Record] = []
    with open_store(options.tracking(overrides)) as store:
        named = [lookup.find(store, word) for word in arguments.runs] or [
            lookup.latest_sweep(store)
        ]
        for run in {run.id: run for run in named}.values():
            if run.is_sweep:
                jobs += (job for job in lookup.jobs(store, run).values() if job.finished)
            elif run.finished:
                singles.append(run)
            if not run.finished:
                what = "only its finished jobs count" if run.is_sweep else "it is left out"
                terminal.warn(f"{run.id[:8]} is {run.status}, so {what}.")
    if not (jobs or singles):
        raise BadInput("Nothing there has finished. `perceptron resume RUN` goes on with it.")
    table = comparison.tabulate(jobs, singles)
    if arguments.format == "table":
        terminal.table(table.cells())
    else:
        terminal.data(table.plain(), arguments.format)
    for note in table.notes():
        (terminal.say if arguments.format == "table" else terminal.warn)(note)
    return 0
