"""`perceptron rerun`, which runs a stored run or sweep again, and prints the verdict."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipeline.commands import options, running, terminal
from pipeline.experiments import finding
from pipeline.experiments.reproduce.job_groups import DIFFERS, IDENTICAL, JobGroups
from pipeline.runtime.text import counted, listed
from pipeline.store.store import open_store

if TYPE_CHECKING:
    from pipeline.experiments.reproduce.rerun import Rerun

SHOWN_CAUSES = 4  # of the job that serves as an example


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(overrides, also=options.ANY_KEY)
    everywhere = tracking.model_copy(update={"experiment": None})
    with open_store(everywhere, write=True) as store, running.with_progress(overrides):
        old = finding.find(store, arguments.run)  # a wrong name is refused before slow imports
        from pipeline.experiments.reproduce import rerun

        done = rerun.rerun(store, old, arguments.run, overrides, tracking)
    return _print_rerun(done, overrides)


def _print_rerun(done: "Rerun", overrides: Sequence[str]) -> int:
    """Prints the new run's summary and the verdict, and returns the exit status."""
    from pipeline.experiments import single
    from pipeline.experiments.reproduce import run_checks

    old, outcome = done.original.id[:8], done.outcome
    if isinstance(outcome, single.FinishedRun):
        status, jobs, configs = running.print_run(outcome), "", [outcome.config]
        ending = [f"differs from {old}:", *(f"  {cause}" for cause in outcome.record.causes)]
    else:
        if done.jobs:
            _print_verdict_of_sweep(done.jobs, done.left_out)
        status = running.print_sweep(outcome, overrides)
        jobs = f" for {counted(len(outcome.plan), 'job')}"
        configs = [planned.config for planned in outcome.plan]
        command = f"perceptron diff {old} {outcome.sweep.id[:8]}"
        ending = [f"This rerun differs from {old}. To see what has changed: {command}"]
    if not done.jobs:
        terminal.say(
            f"A variation of {old}, with {listed(done.changes)}: there is nothing to verify."
        )
        return status

    if done.left_out:
        terminal.warn(f"Not run again: {counted(done.left_out, 'job')} of {old} with no result.")
    if done.unchecked:
        terminal.warn(f"Not checked: {listed(done.unchecked, width=240)}.")
    identical = [
        c for c, job in zip(configs, done.jobs.pairs, strict=True) if job.state == IDENTICAL
    ]
    is_exact = all(config.is_exact for config in identical)
    if len(identical) == len(configs):
        what = (
            "the model, the results and the curves"
            if is_exact
            else "the predictions and the results"
        )
        ending = [f"identical: the data, {what} match {old}{jobs}"]
    if not is_exact:
        terminal.say(run_checks.JUDGED_ON_PREDICTIONS)
    for line in ending:
        terminal.say(line)
    return 0 if len(identical) == len(configs) else 1


def _print_verdict_of_sweep(jobs: JobGroups, left_out: int) -> None:
    """Prints which jobs differ, the causes that they share, and one job's other causes."""
    headline = jobs.headline()
    if left_out:
        headline = f"{headline.removeprefix('All ')}; {left_out:,} had no result to verify"
    differing = [(p, p.old, p.new) for p in jobs.pairs if p.state == DIFFERS and p.old and p.new]
    _print_indented(headline, jobs.lines() if len(differing) != 1 else [])
    counts = Counter(cause for _, _, new in differing for cause in set(new.causes))
    if differing:
        pair, old, new = differing[0]
        shared = [cause for cause in new.causes if counts[cause] == len(differing) > 1]
        own = [cause for cause in new.causes if cause not in shared]
        if len(differing) > 1 and len(own) > SHOWN_CAUSES:
            own[SHOWN_CAUSES:] = [f"and more, which the UI shows for the job {new.id[:8]}"]
        if shared:
            _print_indented("In each job that differs:", shared)
        if own:
            example = "For example, " if len(differing) > 1 else ""
            _print_indented(f"{example}[{jobs.name(pair)}] differs from {old.id[:8]}:", own)
    terminal.say()


def _print_indented(heading: str, lines: Sequence[str]) -> None:
    terminal.say(heading)
    for line in lines:
        terminal.say(f"  {line}")
