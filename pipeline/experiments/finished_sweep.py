"""`Sweep`: a stored sweep, as `pipeline.sweep` and `pipeline.results` return it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline.config import Config, Tracking
from pipeline.experiments import comparing, describing, figures, finding
from pipeline.reports.comparison import labels
from pipeline.reports.html import notebook
from pipeline.reports.text import run_summary
from pipeline.runs.stored_run import ERROR, StoredRun
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted
from pipeline.store import loading
from pipeline.store.store import open_store

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """A sweep. In a notebook it shows its verdict, its table and its plots."""

    id: str
    name: str
    jobs: "DataFrame"  # a row for each job: `run`, `status`, `error`, `tested_on`, params, results
    table: "DataFrame"  # what `perceptron compare` shows
    notes: list[str]  # what `perceptron compare` says under the table
    tracking: Tracking  # its store, from which the plots are drawn when they are asked for
    plugin: plugins.Plugin | None

    def figure(self, name: str = "") -> "Figure":
        """Returns a plot, such as `accuracy`, as a new Matplotlib figure to change and save."""
        with open_store(self.tracking) as store, plugins.using(self.plugin):
            run = finding.find(store, self.id)
            if not name or not isinstance(name, str):
                raise BadInput(f"Name a plot: {', '.join(figures.names(store, run))}.")
            return notebook.with_png_repr(figures.figure(store, run, name))

    def __repr__(self) -> str:
        finished, jobs = (self.jobs["status"] == "FINISHED").sum(), counted(len(self.jobs), "job")
        return f"<Sweep {self.id[:8]} {self.name}: {finished:,} of {jobs} finished>"

    def _repr_html_(self) -> str:
        with open_store(self.tracking) as store:
            run = finding.find(store, self.id)
            pictures = [name for name in store.file_names(run) if name.endswith(".png")]
            if not run.is_sweep:
                loaded = store.load(run, [*run_summary.FILES, *pictures])
                return notebook.of_run(run_summary.of(loaded), loaded.files)
            table = comparing.compare(store, [run])
            plots = describing.plots(store, table) if pictures else {}
            return notebook.of_sweep(describing.summary(store, [run], table), plots)


def load(word: str, tracking: Tracking, errors: Mapping[int, str]) -> Sweep:
    """Returns the sweep that `word` names. `errors` says why any job did not start."""
    from pandas import DataFrame

    with open_store(tracking) as store:
        found = finding.find(store, word)
        if found.is_sweep:
            configs = [planned.config for planned in loading.plan(store, found)]
        else:
            configs = [loading.config(store, found)]
        table = comparing.compare(store, [found])
    jobs = table.sweeps[0].jobs if found.is_sweep else {0: found}
    rows = [_job_row(config, jobs.get(n), errors.get(n)) for n, config in enumerate(configs)]
    if found.is_imported:
        for position, row in enumerate(rows):
            row[labels.IMPORT_COLUMN] = labels.of_import([jobs.get(position, found)])
    return Sweep(
        found.id,
        found.name,
        jobs=DataFrame(rows).rename_axis("job"),
        table=DataFrame(table.plain()),
        notes=table.notes(),
        # The URI of a local store is absolute, so it holds if the notebook changes its folder.
        tracking=tracking.model_copy(update={"uri": store.uri}) if store.database else tracking,
        plugin=plugins.current(),
    )


def _job_row(config: Config, run: StoredRun | None, error: str | None) -> dict[str, Any]:
    """Returns a job's row. Its params come from the config, because the store has only text."""
    values = config.dotted()
    if not run:
        return {"run": None, "status": "MISSING", "error": error, "tested_on": None, **values}
    head = {"run": run.id, "status": run.status, "error": run.tags.get(ERROR)}
    head["tested_on"] = run.tested_on if run.finished else None
    planned = config.params()  # a run also stores what was chosen for it, such as the label
    chosen = {key: text for key, text in run.params.items() if planned.get(key) != text}
    scores = dict(sorted(run.metrics.items())) if run.finished else {}
    return head | values | chosen | scores | head  # a param of the user's may be named `status`
