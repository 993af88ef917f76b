"""Running things with a progress bar, and saying how they went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline.commands import options, summaries, terminal
from pipeline.runtime.errors import Stopped

if TYPE_CHECKING:
    from pipeline.experiments.single import FinishedRun
    from pipeline.experiments.sweep.sweeps import FinishedSweep


@contextmanager
def watched(words: Sequence[str]) -> Iterator[None]:
    """Show progress, and after an interrupt the way on."""
    try:
        with terminal.progress_bar():
            yield
    except Stopped as stop:
        command = f"perceptron resume {stop.run_id[:8]}{options.again(words)}"
        raise KeyboardInterrupt(f"To finish it: {command}") from None


def tell_run(done: "FinishedRun") -> int:
    summaries.of_run(done.config, done.result, done.record, done.place)
    return 0


def tell_sweep(report: "FinishedSweep", words: Sequence[str]) -> int:
    """Gives the exit status."""
    status = summaries.of_sweep(report, report.place, words)
    if report.course:
        terminal.fields(report.course.lines())
    return status
