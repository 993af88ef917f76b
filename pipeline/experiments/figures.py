"""The plots of a stored run or sweep, drawn again as Matplotlib figures or as files.

A sweep's plots are drawn from the jobs in the store. A run stores too little for its plots, so it
is computed again from its config, and is drawn only if that gives the stored data and weights.
"""

from typing import TYPE_CHECKING, Any

from pipeline.experiments import comparing, describing
from pipeline.experiments.finished_run import Run
from pipeline.experiments.reproduce.recompute import recompute
from pipeline.plots import RUN_PLOTS, PlotTable, PrintLayout, check_name, plugin_figures
from pipeline.reports.charts import SWEEP_PLOTS, SweepResults
from pipeline.runs.stored_run import PLUGIN, StoredRun
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.store import loading
from pipeline.store.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def names(store: Store, run: StoredRun) -> list[str]:
    """Returns the names of the plots that a run or a sweep has."""
    return list(captions(store, run))


def captions(store: Store, run: StoredRun) -> dict[str, str]:
    """Returns what each plot of a run or a sweep shows, by the plot's name."""
    if run.is_sweep:
        found = SWEEP_PLOTS.names(_sweep_results(store, run))
        return {name: SWEEP_PLOTS.plots[name].caption for name in found}
    report, found = loading.config(store, run).report, stored_names(store, run)
    if not found:  # the run was made with report.plots=false
        found = RUN_PLOTS.names(recompute(store, run, separability=report.separability))
    own = dict.fromkeys(report.figures, "A figure of the plugin, which needs --plugin")
    return {name: RUN_PLOTS.plots[name].caption for name in found} | own


def stored_names(store: Store, run: StoredRun) -> list[str]:
    """Returns the names of those of our own plots that a run has stored."""
    files = store.file_names(run)
    return [name for name in RUN_PLOTS.plots if f"{name}.png" in files]


def figure(store: Store, run: StoredRun, name: str) -> "Figure":
    """Returns one plot as the run stored it, but without the name of the run."""
    if _is_plugin_figure(store, run, name):
        return _plugin_figure(store, run, name)
    table, subject = _table_and_subject(store, run, name)
    return table.figure(subject, name)


def file_content(
    store: Store, run: StoredRun, name: str, kind: str, layout: PrintLayout | None = None
) -> bytes:
    """Returns one plot as `pdf`, `svg` or `png`. The default layout is for a paper's column."""
    from pipeline.plots import printing

    if not _is_plugin_figure(store, run, name):
        table, subject = _table_and_subject(store, run, name)
        return table.printed(subject, name, kind, layout or PrintLayout())
    if layout:
        raise BadInput(
            f"The function {name} chooses its own size and title, so leave out --width and "
            "--no-title. For one column, give it figsize=(3.3, 2.5)."
        )
    return printing.file_content(_plugin_figure(store, run, name), kind)


def _is_plugin_figure(store: Store, run: StoredRun, name: str) -> bool:
    """Any function of the plugin can draw a run, also one that was written after that run."""
    if run.is_sweep or name in RUN_PLOTS.plots:
        return False
    return name in loading.config(store, run).report.figures or bool(plugins.find(name))


def _plugin_figure(store: Store, run: StoredRun, name: str) -> "Figure":
    plugins.require(name, plugin_figures.KEY)  # before the time is spent on training
    if PLUGIN in run.tags:
        plugins.tell_if_changed(run.tags[PLUGIN], f"run {run.id[:8]}")
    config = loading.config(store, run)
    result = recompute(store, run, separability=config.report.separability)
    return plugin_figures.figure(name, Run(store.load(run), config, result))


def _table_and_subject(store: Store, run: StoredRun, name: str) -> tuple[PlotTable[Any], Any]:
    """Returns the table that has the plot, and what that table's plots are drawn from."""
    if run.is_sweep:
        if name in RUN_PLOTS.plots or plugins.find(name):
            raise BadInput(
                f"{name} is a plot of one run. Name a job, or the leading one: {run.id[:8]}:best."
            )
        return SWEEP_PLOTS, _sweep_results(store, run)
    if name not in RUN_PLOTS.plots:
        check_name(name, names(store, run))
    has_proof = name == "separability" and run.params.get("report.separability") == "true"
    return RUN_PLOTS, recompute(store, run, separability=has_proof)


def _sweep_results(store: Store, sweep: StoredRun) -> SweepResults:
    table = comparing.compare(store, [sweep])
    if not table.rows:
        raise BadInput(f"Sweep {sweep.id[:8]} has no finished job, so it has no plots.")
    return describing.sweep_results(store, table)
