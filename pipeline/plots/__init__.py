"""Pictures for slides. Every plot is a function from plain values to a `sheet.Plot`."""

from pipeline.config import Report
from pipeline.evaluation.result import Drawings, Result
from pipeline.runtime.memo import Memo


def draw(result: Result, report: Report, name: str, memo: Memo) -> Drawings:
    """The plot stage. `name` is the run's."""
    if not (report.plots or report.replay):
        return Drawings()
    from pipeline.plots import run  # Matplotlib is slow to import

    return run.draw(result, report, name, memo)
