"""Gathers what a report shows. Its table and charts are made anew from the jobs in the store."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.experiments import comparing, describing, figures
from pipeline.experiments.reproduce.recompute import recompute
from pipeline.experiments.sharing import redaction
from pipeline.plots import RUN_PLOTS
from pipeline.reports import charts
from pipeline.reports.html import page
from pipeline.reports.html.page import Featured, Page
from pipeline.reports.text import run_summary
from pipeline.runs.stored_run import FOLDER, PLUGIN, StoredRun
from pipeline.runtime import progress, provenance
from pipeline.runtime.errors import BadInput, Failure
from pipeline.runtime.memo import Memo
from pipeline.store import loading
from pipeline.store.store import Store

MAX_FILES = 5_000_000  # bytes in the files of all featured runs. In a page they take a third more
REPEATED_STAGES, MAX_SECONDS = ("load", "augment", "train", "evaluate"), 5


def report(store: Store, runs: Sequence[StoredRun], metric: str | None = None) -> bytes:
    """Returns the HTML page, without the secrets that an old run may have stored in clear."""
    table = comparing.compare(store, runs, metric)
    summary = describing.summary(store, runs, table)
    is_one_run = len(runs) == 1 and not runs[0].is_sweep
    progress.report("Drawing", 0, None)

    chosen = {f"The leading run{where}": run for where, run in summary.leading_runs().items()}
    if is_one_run:
        chosen = {"The run": runs[0]}
    elif table.rows and not chosen:
        chosen = {"The first run, as an example": table.rows[0].runs[0]}
    originals = list(filter(None, (describing.original(store, run) for run in runs)))
    earlier = run_summary.typed_commands(originals)
    plots, phone_plots = {}, {}
    if table.rows and not is_one_run:
        results = describing.sweep_results(store, table)
        plots = charts.SWEEP_PLOTS.png_files(results, Memo())
        phone_plots = charts.SWEEP_PLOTS.phone_files(results)
    featured = [_featured(store, *one, MAX_FILES // len(chosen)) for one in chosen.items()]
    if featured and figures.stored_names(store, first := featured[0].summary.run):
        featured[0] = replace(featured[0], phone_plots=_phone_plots(store, first))
    html = Page(
        summary=summary,
        is_one_run=is_one_run,
        plots=plots,
        phone_plots=phone_plots,
        featured=featured,
        commands=list(dict.fromkeys([*earlier, *summary.commands])),
        environments=list(dict.fromkeys(line for run in runs for line in _environment(store, run))),
    ).html()
    jobs = [job for sweep in table.sweeps for job in sweep.jobs.values()]
    shown = loading.with_earlier_commands(store, [*runs, *jobs, *originals])
    return redaction.scrubbed_page(html, shown).encode(errors="replace")


def _featured(store: Store, heading: str, run: StoredRun, room: int) -> Featured:
    """Loads a run that the page shows in full. Its plots and replay may take `room` bytes."""
    names = set(store.file_names(run))
    replay = page.REPLAY if page.REPLAY in names else page.REPLAY_PICTURE
    files, left_out = {}, []
    for name in (*page.captions(names), *{replay} & names):
        content = store.read(run, name)
        if len(content) > room:
            left_out.append(name)
        else:
            files[name] = content
            room -= len(content)
    loaded = store.load(store.get(run.id), run_summary.FILES)
    return Featured(heading, run_summary.of(loaded), files, left_out)


def _phone_plots(store: Store, run: StoredRun) -> dict[str, bytes]:
    """Returns a run's plots in a narrow layout, or none. That takes computing the run again.

    A report must be quick, and run nothing that someone else chose. So this is done only for a
    short run of one of our own learners, which was made in this very folder.
    """
    seconds = sum(run.metrics.get(f"time/{stage}", 0) for stage in REPEATED_STAGES)
    is_local = store.database and run.tags.get(FOLDER) == str(store.folder) and not run.is_imported
    if is_local and seconds <= MAX_SECONDS and PLUGIN not in run.tags:
        with suppress(Failure), progress.collected():  # its data may have changed, or be gone
            config = loading.config(store, run)
            if config.train.is_exact:
                result = recompute(store, run, separability=config.report.separability)
                return RUN_PLOTS.phone_files(result)
    return {}


def _environment(store: Store, run: StoredRun) -> list[str]:
    try:
        found = loading.environment(store, run)
    except BadInput:  # the run was stopped at its very start
        return []
    start = "The sender claims that it" if run.is_imported else "It"
    ours, project = provenance.described(found), provenance.described(found.get("project"))
    commit = f" at {ours}" if ours else ""
    return [
        f"{start} was run with Perceptron Lab {found.get('version')}{commit}, on Python "
        f"{found.get('python')} and {found.get('platform')}."
        + (f" Its project was at {project}." if project else "")
    ]
