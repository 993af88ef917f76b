"""Shows progress while a run or a sweep is going, and prints its summary at the end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.commands import terminal
from pipeline.runtime import plugins, secrets, shell
from pipeline.runtime.errors import Stopped
from pipeline.runtime.text import counted

if TYPE_CHECKING:
    from pipeline.experiments.single import FinishedRun
    from pipeline.experiments.sweep.sweeps import FinishedSweep
    from pipeline.reports.text.sweep_summary import SweepSummary


@contextmanager
def with_progress(words: Sequence[str]) -> Iterator[None]:
    """Shows a progress bar. After an interrupt, the error names the command that resumes."""
    try:
        with terminal.progress_bar():
            yield
    except Stopped as stop:
        command = _resume_command(stop.run_id, words)
        raise KeyboardInterrupt(f"To finish it: {command}") from None


def print_run(done: "FinishedRun") -> int:
    """Prints the summary of a run, and returns the exit status."""
    from pipeline.reports.text import run_summary

    run, plugin = done.record, plugins.current()
    sections = run_summary.of(run).sections
    if plugin and not done.config.uses_plugin:
        sections["Training"].append(plugins.unused_advice(plugin))
    files = "Plots" if done.config.report.plots else "Files"
    terminal.fields(sections | {"Run": [f"{run.id}  {run.name}"], files: [done.place]})
    return 0


def print_sweep(done: "FinishedSweep", words: Sequence[str]) -> int:
    """Prints the summary of a sweep and the errors of its jobs, and returns the exit status."""
    from pipeline.reports.comparison import labels

    sweep = done.sweep
    print_comparison(done.summary)
    count = f"{len(done.finished):,} of {counted(len(done.plan), 'job')} finished"
    terminal.fields({"Sweep": [f"{sweep.id}  {sweep.name}: {count}"], "Files": [done.place]})
    if done.errors:
        settings = [planned.config.dotted() for planned in done.plan]
        keys = labels.varying(settings)
        terminal.warn(f"{counted(len(done.errors), 'job')} failed:")
        for position, error in done.errors.items():
            terminal.warn(f"  job {position} [{labels.label(settings[position], keys)}]: {error}")
        terminal.warn(f"To try them again: {_resume_command(sweep.id, words)}")
    if done.search:
        terminal.fields(done.search.lines())
    return 1 if done.errors else 0


def print_comparison(summary: "SweepSummary") -> None:
    """Prints a sweep's answer, its table, and the details."""
    terminal.comparison(summary.table, summary.verdicts, [*summary.test_scores, *summary.notes])


def _resume_command(run_id: str, words: Sequence[str]) -> str:
    """Returns the command that resumes a run with the store, launcher and plugin of this one."""
    kept = ("tracking.uri=", "hydra/launcher=", "hydra.launcher.", "hydra.sweep.")
    needed = [word for word in words if word.lstrip("+").startswith(kept)] + [*plugins.words()]
    quoted = [shell.quoted(secrets.without_secret(word)) for word in needed]
    return " ".join(["perceptron", "resume", run_id[:8], *quoted])
