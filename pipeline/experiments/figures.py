"""The plots of a stored run or sweep, drawn again as Matplotlib figures.

A sweep's plots are drawn from the jobs in the store. A run stores too little for its plots, so it
is computed again from its config, and is drawn only if that gives the stored data and weights.
"""

from typing import TYPE_CHECKING

from pipeline.experiments import comparing, describing
from pipeline.experiments.reproduce.recompute import recompute
from pipeline.plots import RUN_PLOTS
from pipeline.reports.charts import SWEEP_PLOTS, SweepResults
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def names(store: Store, run: StoredRun) -> list[str]:
    """Returns the names of the plots that a run or a sweep has."""
    if run.is_sweep:
        return SWEEP_PLOTS.names(_sweep_results(store, run))
    files = store.file_names(run)
    stored = [name for name in RUN_PLOTS.plots if f"{name}.png" in files]
    return stored or RUN_PLOTS.names(recompute(store, run)[1])


def figure(store: Store, run: StoredRun, name: str) -> "Figure":
    """Returns one plot of a run or a sweep, without the name of the run."""
    if run.is_sweep:
        return SWEEP_PLOTS.figure(_sweep_results(store, run), name)
    _, result = recompute(store, run, separability=name == "separability")
    return RUN_PLOTS.figure(result, name)


def _sweep_results(store: Store, sweep: StoredRun) -> SweepResults:
    table = comparing.compare(store, [sweep])
    if not table.rows:
        raise BadInput(f"Sweep {sweep.id[:8]} has no finished job, so it has no plots.")
    return describing.sweep_results(store, table)
