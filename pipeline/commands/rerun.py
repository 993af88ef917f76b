"""`perceptron rerun`, which runs a stored run or sweep again, and prints the verdict."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from pipeline.commands import options, running, terminal
from pipeline.experiments import single
from pipeline.experiments.reproduce import rerun
from pipeline.runtime.text import counted, listed
from pipeline.store.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(overrides, also=options.ANY_KEY)
    everywhere = tracking.model_copy(update={"experiment": None})
    with open_store(everywhere, write=True) as store, running.with_progress(overrides):
        done = rerun.rerun(store, arguments.run, overrides, tracking)
    if isinstance(done.outcome, single.FinishedRun):
        status, jobs, configs = running.print_run(done.outcome), "", [done.outcome.config]
    else:
        status = running.print_sweep(done.outcome, overrides)
        jobs = f" for {counted(len(done.outcome.plan), 'job')}"
        configs = [planned.config for planned in done.outcome.plan]
    old = done.original.id[:8]
    if done.changes:
        terminal.say(
            f"A variation of {old}, with {listed(done.changes)}: there is nothing to verify."
        )
        return status

    runs_by_causes = defaultdict(list)
    for run, causes in done.causes.items():
        runs_by_causes[tuple(causes)].append(run[:8])
    for common_causes, runs in runs_by_causes.items():
        terminal.say(f"differs from {listed(runs)}:")
        for cause in common_causes:
            terminal.say(f"  {cause}")
    if done.left_out:
        terminal.warn(f"Not run again: {counted(done.left_out, 'job')} of {old} with no result.")
    if done.unchecked:
        terminal.warn(f"Not checked: {listed(done.unchecked, width=240)}.")
    if done.causes:
        return 1
    if all(config.train.is_exact for config in configs):
        terminal.say(
            f"identical: the data, the model, the results and the curves match {old}{jobs}"
        )
    else:
        terminal.say(
            f"identical: the data, the predictions and the results match {old}{jobs}. Only our own "
            "learners promise the same bits, so the others are judged on their predictions."
        )
    return 0
