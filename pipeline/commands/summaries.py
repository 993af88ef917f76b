"""What the terminal says after a run or a sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipeline.commands import options, terminal
from pipeline.config import Config
from pipeline.evaluation.result import Result
from pipeline.reports.comparison import labels
from pipeline.reports.text import run_summary
from pipeline.runs.stored_run import TRIALS, StoredRun
from pipeline.runtime.text import counted

if TYPE_CHECKING:
    from pipeline.experiments.sweep.sweeps import FinishedSweep


def of_run(config: Config, result: Result, run: StoredRun, place: str) -> None:
    files = "Plots" if config.report.plots else "Files"
    terminal.fields(
        run_summary.sections(config, result) | {"Run": [f"{run.id}  {run.name}"], files: [place]}
    )


def of_sweep(report: "FinishedSweep", place: str, words: Sequence[str]) -> int:
    """Gives the exit status."""
    from pipeline.reports.text import tables  # a single run needs none of it

    sweep = report.sweep
    if report.table.rows:
        terminal.table(tables.texts(report.table))
        terminal.say()
    for note in report.table.notes():
        terminal.say(note)
    if len(report.plan) < (trials := int(sweep.tags.get(TRIALS, 0))):
        terminal.say(f"The search ended after {len(report.plan):,} of its {trials:,} trials.")
    done = f"{len(report.finished):,} of {counted(len(report.plan), 'job')} finished"
    terminal.fields({"Sweep": [f"{sweep.id}  {sweep.name}: {done}"], "Files": [place]})
    if not report.errors:
        return 0
    settings = [planned.config.dotted() for planned in report.plan]
    keys = labels.varying(settings)
    terminal.warn(f"{counted(len(report.errors), 'job')} failed:")
    for index, error in report.errors.items():
        terminal.warn(f"  job {index} [{labels.label(settings[index], keys)}]: {error}")
    terminal.warn(f"To try them again: perceptron resume {sweep.id[:8]}{options.again(words)}")
    return 1
