"""Resumes a run or a sweep that broke off, and grows a sweep. Finished jobs are not run again."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pipeline import stages
from pipeline.config import Config
from pipeline.config.data import DataConfig
from pipeline.config.file import File
from pipeline.config.tags import users_own
from pipeline.experiments import finding, single
from pipeline.experiments.sweep import sweeps
from pipeline.experiments.sweep.driver import Driver, Setup
from pipeline.experiments.sweep.searches import Trials
from pipeline.hydra_app import compose
from pipeline.hydra_app.compose import Composer, sweeper
from pipeline.runs import formats, run_files
from pipeline.runs.run_files import PLAN, Planned
from pipeline.runs.stored_run import (
    FOLDER,
    FORMAT,
    PARENT,
    PLUGIN,
    PROCESS,
    TRIALS,
    USER,
    VERIFIES,
    StoredRun,
)
from pipeline.runtime import interrupts, plugins, progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.processes import this_user
from pipeline.runtime.text import listed, shortened
from pipeline.store import lifecycle, loading, lookup
from pipeline.store.store import Store


@dataclass(frozen=True)
class Resumed:
    run: StoredRun
    outcome: sweeps.FinishedSweep | single.FinishedRun | None = None  # None if all was finished
    again: int = 0  # how many unfinished jobs were run again
    new: int = 0  # how many jobs were added


def resume(store: Store, reference: str, overrides: Sequence[str], force: bool = False) -> Resumed:
    run = finding.find(store, reference)
    if PARENT in run.tags:
        run = store.get(run.tags[PARENT])
    flags = compose.parse_flags(overrides, ["resume", reference])
    flags.multirun = run.is_sweep
    if TRIALS in run.tags:  # a search needs its sweeper, so that hydra.sweeper.* can be set
        flags.overrides = ["hydra/sweeper=optuna", *flags.overrides]
    composer = Composer(flags)
    loading.tell_if_modules_changed(store, run)
    if run.is_sweep:
        return _resume_sweep(store, composer, run, force)
    if composer.changes():
        raise BadInput(
            f"{run.id[:8]} is a single run, and only a sweep can grow. For a variation, use "
            "`perceptron rerun`."
        )
    if run.finished:
        return _nothing_to_resume(run, composer)
    _check_can_take_over(run, force)
    experiment_id = store.usable(run.experiment_id)
    _tell_if_plugin_changed([run], f"run {run.id[:8]}")
    config = loading.config(store, run)  # a run keeps no checkpoints, so it starts over
    if run.stored_status == "RUNNING":
        lifecycle.close(store, run, "KILLED")
    tags = users_own(run.tags) | ({VERIFIES: "true"} if VERIFIES in run.tags else {})
    return Resumed(
        run, single.start(store, composer, config, run.name, experiment_id, run.id, tags)
    )


def _nothing_to_resume(run: StoredRun, composer: Composer) -> Resumed:
    if single.typed_tags(composer):
        progress.tell("tracking.tags has no effect, as nothing is run. Add tags in the MLflow UI.")
    return Resumed(run)


def _resume_sweep(store: Store, composer: Composer, sweep: StoredRun, force: bool) -> Resumed:
    version, tags = _plan_version(store, sweep), single.typed_tags(composer)
    plan = loading.plan(store, sweep)
    before, trials = len(plan), None
    if TRIALS in sweep.tags:
        trials = _stored_search(store, composer, sweep, plan)
    else:
        sweeper.refuse_search(composer)
        plan += map(Planned, composer.grow([job.config for job in plan]))
    total = trials.search.trials if trials else len(plan)
    finished = _finished(store, sweep)
    if sweep.finished and len(finished) >= total:
        return _nothing_to_resume(sweep, composer)
    _check_can_take_over(sweep, force)
    store.experiment_for_jobs(sweep)
    _tell_if_plugin_changed(lookup.jobs(store, sweep).values(), f"sweep {sweep.id[:8]}")

    missing = [index for index in range(len(plan)) if index not in finished]
    first = trials.sample_config(composer) if trials and not plan else plan[0].config
    loading.offer_passed_data(store, sweep, first)  # a search may have no plan yet
    setup = Setup(composer, store.uri, first)
    setup.earlier_choices = _choices_of_older_release(store, plan, finished)
    if setup.earlier_choices and not force:
        _refuse_missed_groups(setup, [plan[index].config for index in missing] or [first])
    setup.check([plan[index].config for index in missing])
    if total > len(plan):  # a search, whose next trials are not known yet
        setup.check([first])
    driver = Driver(store, setup, plan)
    with setup.hooks.sweep(first) as output, driver.closing_on_error():
        with lifecycle.claimed(store, sweep, force) as sweep:
            # Checking the data took a while, in which another command may have resumed the sweep.
            if _plan_version(store, sweep) != version or (sweep.status == "RUNNING" and not force):
                raise BadInput(
                    f"Another command has just resumed {sweep.id[:8]}, so this one changed "
                    "nothing. Try again when it has ended."
                )
            if tags:
                lifecycle.log(store, sweep, tags=tags)
            driver.sweep = sweep | StoredRun(tags=tags)
            driver.done, driver.total = len(finished), total
            driver.new_launch()
            lifecycle.reopen(store, sweep)
            if total > before:
                _store_plan(store, sweep, plan, trials)
        driver.close_running_jobs("KILLED")
        # The old launch can finish no more jobs, but it may have finished some just now.
        finished = _finished(store, sweep)
        missing = [index for index in missing if index not in finished]
        driver.run(missing)
        if trials:
            trials.run(driver, finished)
        report = sweeps.finish(driver, trials, output.folder)
    again = sum(index < before for index in missing)
    return Resumed(sweep, report, again, len(report.plan) - before)


def _choices_of_older_release(
    store: Store, plan: Sequence[Planned], finished: Mapping[int, StoredRun]
) -> dict[DataConfig, Mapping[str, object]]:
    """Returns what an older release's jobs chose for each file, such as the rows to keep together.

    Today's rules may choose otherwise, and jobs are comparable only if they hold out the same rows.
    """
    older = {
        plan[index].config.dataset.unsplit(): job
        for index, job in finished.items()
        if index < len(plan) and job.format.number < formats.CURRENT.number
    }
    ran_with = {planned: loading.config(store, job).dataset for planned, job in older.items()}
    return {key: data.choices() for key, data in ran_with.items() if isinstance(data, File)}


def _refuse_missed_groups(setup: Setup, configs: Sequence[Config]) -> None:
    """Refuses to add scores that are too high because an older release missed a column of ids."""
    for config in {config.dataset.unsplit(): config for config in configs}.values():
        then, now = setup.with_earlier_choices(config).dataset, None
        with suppress(BadInput):  # today's rules may ask a question that those jobs have answered
            now = stages.load(config, setup.memo).resolved_config
        if not (isinstance(then, File) and isinstance(now, File)):
            continue
        if missed := [name for name in now.group_columns if name not in then.group_columns]:
            raise BadInput(
                f"An older release put rows with the same {listed(missed)} on both sides of this "
                "sweep's split, so its scores may be too high. Start a new sweep, or add --force "
                "to go on with the old split."
            )


def _plan_version(store: Store, sweep: StoredRun) -> tuple[bytes, str | None]:
    """Returns what growing a sweep changes: its plan, and the number of a search's trials."""
    sweep.check_format()
    return store.read(sweep, PLAN), sweep.tags.get(TRIALS)


def _stored_search(
    store: Store, composer: Composer, sweep: StoredRun, plan: list[Planned]
) -> Trials | None:
    """Returns the trials of a search that is resumed, or None if it can propose no more."""
    if changes := composer.changes():
        raise BadInput(
            f"A search keeps its ranges and values, so it takes no {changes[0].key_or_group}. It "
            "grows with a larger hydra.sweeper.n_trials."
        )
    count = sweeper.trials_wanted(composer)
    trials = Trials.load(store, sweep, plan, count)
    if not trials and (count is not None or not plan):
        raise BadInput(
            f"{sweep.id[:8]} did not store its ranges, so it can propose no more. Start a new "
            "search with a larger hydra.sweeper.n_trials."
        )
    if trials and trials.search.trials > len(plan):
        trials.check_replay(composer, plan)
    return trials


def _tell_if_plugin_changed(earlier: Iterable[StoredRun], what: str) -> None:
    for digest in {run.tags[PLUGIN] for run in earlier if PLUGIN in run.tags}:
        plugins.tell_if_changed(digest, what)


def _finished(store: Store, sweep: StoredRun) -> dict[int, StoredRun]:
    return {index: run for index, run in lookup.jobs(store, sweep).items() if run.finished}


def _store_plan(store: Store, sweep: StoredRun, plan: list[Planned], trials: Trials | None) -> None:
    """Stores a plan that has grown. It has the current format and paths, so the tags change too."""
    files = run_files.plan_file(plan)
    tags = {FORMAT: str(formats.CURRENT.number), FOLDER: str(store.folder)}
    if trials:
        files, tags[TRIALS] = trials.search_file() | files, str(trials.search.trials)
    with interrupts.deferred():
        store.write(sweep.artifact_uri, files)
        lifecycle.log(store, sweep, tags=tags)


def _check_can_take_over(run: StoredRun, force: bool) -> None:
    """Refuses a run that is still running or is someone else's, unless it is forced."""
    if run.status == "RUNNING" and not force:
        host, pid = [*run.tags.get(PROCESS, "").split(), "?", "?"][:2]
        raise BadInput(
            f"{run.id[:8]} is still running, in process {pid} on {host}. If that process has "
            "ended, add --force."
        )
    if run.tags.get(USER) != this_user() and not force:
        raise BadInput(
            f"{run.id[:8]} belongs to {shortened(run.tags.get(USER, 'someone else'))}. Make "
            "your own with `perceptron rerun`, or add --force."
        )
