"""Runs a sweep: creates its parent run with the plan of its jobs, and stores its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config import Config
from pipeline.experiments import comparing, describing, single
from pipeline.experiments.reproduce.run_checks import Verdict
from pipeline.experiments.run import copy_files
from pipeline.experiments.sweep import searches
from pipeline.experiments.sweep.driver import Driver, Setup
from pipeline.experiments.sweep.worker import Outcome
from pipeline.hydra_app.compose import Composer, Request, sweeper
from pipeline.hydra_app.launch import search
from pipeline.reports import charts
from pipeline.reports.charts.search import History
from pipeline.reports.text.sweep_summary import SweepSummary
from pipeline.runs import contents, run_files
from pipeline.runs.run_files import Planned
from pipeline.runs.stored_run import ERROR, KIND, TRIALS, VERIFIES, StoredRun
from pipeline.runtime import interrupts, plugins, progress
from pipeline.runtime.text import counted, listed
from pipeline.store import lifecycle
from pipeline.store.store import Store, open_store
from pipeline.store.uris import uri_for


@dataclass(frozen=True)
class FinishedSweep:
    sweep: StoredRun
    plan: list[Planned]
    finished: dict[int, StoredRun]  # the finished jobs, by their positions in the plan
    errors: dict[int, str]  # why each of the other jobs did not finish
    summary: SweepSummary
    search: History | None  # None for a grid
    place: str  # the folder or the URL of the sweep's files


def run_request(composer: Composer, request: Request) -> FinishedSweep:
    """Runs the grid or the search that a command asks for. The store is created if need be."""
    setup = Setup(composer, uri_for(request.tracking), request.configs[0])
    trials = searches.Trials(search.requested(composer)) if request.is_search else None
    setup.check(request.configs)
    plugin = plugins.current()
    if plugin and not any(config.uses_plugin for config in request.configs):
        progress.tell(plugins.unused_advice(plugin))
    name = f"{request.recipe}-sweep" if request.recipe else _name_for(request.configs)
    name = request.tracking.name or sweeper.study_name(composer) or name
    with open_store(request.tracking, create=True) as store:
        driver = Driver(store, setup, [] if trials else list(map(Planned, request.configs)))
        driver.overrides = {} if trials else dict(enumerate(request.words))
        return _run(driver, name, store.experiment_id(), None, request.tracking.tags, trials)


def start(
    store: Store,
    composer: Composer,
    plan: Sequence[Planned],
    name: str,
    experiment_id: str,
    rerun_of: str,
    tags: Mapping[str, str],
) -> FinishedSweep:
    """Runs a plan as a new sweep for `rerun`, with the composer's launcher and Hydra settings."""
    sweeper.refuse_search(composer)
    setup = Setup(composer, store.uri, plan[0].config)
    setup.check([planned.config for planned in plan])
    tags = {**tags, **single.typed_tags(composer)}
    return _run(Driver(store, setup, plan), name, experiment_id, rerun_of, tags)


def _run(
    driver: Driver,
    name: str,
    experiment_id: str,
    rerun_of: str | None = None,
    more_tags: Mapping[str, str] | None = None,
    trials: searches.Trials | None = None,
) -> FinishedSweep:
    store, setup = driver.store, driver.setup
    tags = {KIND: "sweep", "command": setup.composer.flags.command, **(more_tags or {})}
    origin = contents.origin(setup.project)
    tags |= origin.tags
    files = run_files.plan_file(driver.plan) | origin.files
    files |= run_files.passed_files([setup.first, *(planned.config for planned in driver.plan)])
    if trials:
        tags[TRIALS] = str(trials.search.trials)
        files |= trials.search_file()
    with setup.hooks.sweep(setup.first) as output, driver.closing_on_error():
        with interrupts.deferred():
            driver.sweep = lifecycle.create(store, experiment_id, name, tags, rerun_of)
            store.write(driver.sweep.artifact_uri, files)
            described = describing.of_new_sweep(store, driver.sweep, driver.plan)
            lifecycle.log(store, driver.sweep, tags=described)
        if trials:
            trials.run(driver, {})
        else:
            driver.run(range(len(driver.plan)))
        return finish(driver, trials, output.folder)


def finish(driver: Driver, trials: searches.Trials | None, folder: Path | None) -> FinishedSweep:
    """Stores the sweep's summary and closes the sweep. `folder` gets a copy of its files."""
    store, sweep, plan = driver.store, driver.sweep, driver.plan
    driver.close_running_jobs("FAILED", "Its worker could not store its final status.")
    progress.report("Summing up", 0, None)
    table = comparing.compare(store, [sweep])
    finished = table.sweeps[0].finished
    errors = {
        index: driver.outcomes.get(index, Outcome()).error or "It was stopped."
        for index in range(len(plan))
        if index not in finished
    }
    history = trials.history(finished) if trials else None
    files = describing.summary_files(table) | (history.results_file() if history else {})
    if any(planned.config.report.plots for planned in plan):
        files |= charts.draw(table, store.history, history)
    store.write(sweep.artifact_uri, files)
    counts: dict[str, float] = {"sweep/jobs": len(plan), "sweep/finished": len(finished)}
    reruns = [finished.get(index) for index, planned in enumerate(plan) if planned.rerun_of]
    verdict = _verdict(reruns) if VERIFIES in sweep.tags else {}
    status, error = "FINISHED", ""
    if errors:
        status = "FAILED"
        error = f"{counted(len(errors), 'job')} failed: {listed(set(errors.values()), 3)}"
    tags = store.get(sweep.id).tags | verdict | {ERROR: error}
    ended = replace(sweep, stored_status=status, tags=tags, metrics=counts)
    summary = describing.summary(store, [ended], table)
    described, _ = describing.of_sweep(store, summary)
    lifecycle.log(store, sweep, tags=verdict | described, results=counts)
    lifecycle.close(store, sweep, status, error)
    copy_files(store, sweep, folder)
    return FinishedSweep(
        store.get(sweep.id), plan, finished, errors, summary, history, store.place(sweep)
    )


def _verdict(reruns: Sequence[StoredRun | None]) -> dict[str, str]:
    """Returns the verdict tags of a rerun sweep, which is identical only if all its jobs are."""
    causes = (cause for run in reruns for cause in (run or StoredRun()).causes)
    unchecked = (text for run in reruns if run for text in run.unchecked)
    return Verdict(list(dict.fromkeys(causes)), list(dict.fromkeys(unchecked))).tags()


def _name_for(configs: Sequence[Config]) -> str:
    """Returns a name made of the words that the names of all the jobs have in common."""
    names = [config.run_name.split("-")[:-1] for config in configs]
    return "-".join([*(word for word in names[0] if all(word in name for name in names)), "sweep"])
