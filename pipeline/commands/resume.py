"""`perceptron resume`, which runs what a stored run or sweep has left to do."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline.commands import options, running, terminal
from pipeline.experiments import single
from pipeline.experiments.sweep import resuming
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(overrides, also=options.ANY_KEY)
    if tracking.name:
        raise BadInput("A resumed run keeps its name. Leave out tracking.name.")
    with open_store(tracking, write=True) as store, running.with_progress(overrides):
        resumed = resuming.resume(store, arguments.run, overrides, arguments.force)
    if not resumed.outcome:
        terminal.say(f"{resumed.run.id[:8]} has finished: there is nothing to resume.")
        return 0
    if isinstance(resumed.outcome, single.FinishedRun):
        return running.print_run(resumed.outcome)
    if resumed.again or not resumed.new:
        terminal.warn(f"Ran {counted(resumed.again, 'job')} that had not finished.")
    if resumed.new:
        terminal.warn(f"Ran {counted(resumed.new, 'new job')}.")
    return running.print_sweep(resumed.outcome, overrides)
