"""The life of a sweep's parent run. The store, not the launcher, says what got done."""

import contextvars
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation import separability
from pipeline.experiments import summary, worker
from pipeline.experiments.run import Job
from pipeline.experiments.worker import Outcome
from pipeline.launch.launchers import Crash, Launcher
from pipeline.launch.search import Search
from pipeline.reports import comparison
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import BadInput, Stopped, StoreFailure
from pipeline.runtime.memo import Memo
from pipeline.runtime.text import counted, listed
from pipeline.tracking import lookup, runs, stored
from pipeline.tracking.records import ERROR, JOB, KIND, LAUNCH, PARENT, TRIALS, Record
from pipeline.tracking.store import Store
from pipeline.tracking.stored import Planned
from pipeline.tracking.uris import ping

TASK = "Sweep"


@dataclass(frozen=True)
class Report:
    sweep: Record
    plan: list[Planned]
    finished: dict[int, Record]  # by their place in the plan
    errors: dict[int, str]
    table: comparison.Table


def check(configs: Iterable[Config]) -> None:
    """Load each dataset once, so that a bad one is refused before any job starts."""
    distinct = {(c.dataset, c.features, c.report.separability): c for c in configs}
    memo = Memo()
    for done, config in enumerate(distinct.values()):
        progress.report("Checking the data", done, len(distinct))
        stages.load(config, memo)


def name_for(configs: Sequence[Config]) -> str:
    """What the names of the jobs have in common."""
    names = [config.run_name.split("-")[:-1] for config in configs]
    return "-".join([*(word for word in names[0] if all(word in name for name in names)), "sweep"])


def start(
    store: Store,
    launcher: Launcher,
    experiment_id: str,
    name: str,
    plan: Sequence[Planned] | Search,
    rerun_of: str | None = None,
) -> Report:
    tags = {KIND: "sweep"} | ({TRIALS: str(plan.trials)} if isinstance(plan, Search) else {})
    driver = _Driver(store, launcher, [] if isinstance(plan, Search) else list(plan))
    with driver.closing():
        with interrupts.deferred():
            driver.sweep = runs.create(store, experiment_id, name, tags, rerun_of)
            files = stored.plan_file(driver.plan) | stored.environment_file()
            store.write(driver.sweep.artifact_uri, files)
        if isinstance(plan, Search):
            driver.total = plan.trials
            plan.run(driver.extend)
        else:
            driver.run(range(len(plan)))
        return driver.finish()


def resume(store: Store, launcher: Launcher, sweep: Record) -> tuple[Report, int]:
    """Also gives the number of jobs that were run."""
    driver = _Driver(store, launcher, stored.plan(store, sweep))
    if not driver.plan:
        raise BadInput("That search was stopped before its first trial. Give its command again.")
    done = {index for index, run in lookup.jobs(store, sweep).items() if run.finished}
    missing = [index for index in range(len(driver.plan)) if index not in done]
    check(driver.plan[index].config for index in missing)
    with driver.closing():
        driver.sweep, driver.done = sweep, len(done)
        driver.new_launch()
        runs.reopen(store, sweep)
        driver.close_stragglers("KILLED")
        # The old launch can finish no job from here on, but it may just have.
        done = {index for index, run in lookup.jobs(store, sweep).items() if run.finished}
        missing = [index for index in missing if index not in done]
        driver.run(missing)
        return driver.finish(), len(missing)


class _Driver:
    sweep: Record

    def __init__(self, store: Store, launcher: Launcher, plan: list[Planned]) -> None:
        self.store, self.launcher, self.plan = store, launcher, plan
        self.memo = Memo()
        self.outcomes: dict[int, Outcome] = {}
        self.done, self.total, self.launch = 0, len(plan), ""

    @contextmanager
    def closing(self) -> Iterator[None]:
        """However the sweep breaks off, neither it nor a job stays RUNNING."""
        try:
            with self.store.guarded():
                yield
        except BaseException as error:
            if not hasattr(self, "sweep"):
                raise
            cause = KeyboardInterrupt() if interrupts.received else error
            with runs.last_try():
                if self.store.get(self.sweep.id).tags.get(LAUNCH, "") == self.launch:  # still ours
                    runs.abandon(self.store, self.sweep, cause)
                    self.close_stragglers("KILLED")
            if isinstance(cause, KeyboardInterrupt):
                raise Stopped(self.sweep.id) from None
            if isinstance(cause, StoreFailure):
                said = dict.fromkeys(o.error for o in self.outcomes.values() if o.error)
                saved = [error for error in said if "weights are saved" in error]
                way_out = f"When that is mended, go on with: perceptron resume {self.sweep.id[:8]}"
                raise StoreFailure("\n".join([*(saved or [str(cause)]), way_out])) from error
            raise

    def new_launch(self) -> None:
        self.launch = uuid.uuid4().hex
        runs.log(self.store, self.sweep, tags={LAUNCH: self.launch})

    def close_stragglers(self, status: str, error: str | None = None) -> list[int]:
        running = lookup.attempts(self.store, self.sweep, "attributes.status = 'RUNNING'")
        for run in running:
            runs.close(self.store, run, status, error)
        return [int(run.tags[JOB]) for run in running]

    def extend(self, configs: list[Config]) -> list[float | None]:
        """Add the jobs that a search proposes, and give their `val/accuracy`."""
        new = range(len(self.plan), len(self.plan) + len(configs))
        self.plan += map(Planned, configs)
        self.store.write(self.sweep.artifact_uri, stored.plan_file(self.plan))
        self.run(new)
        return [self.outcomes[index].val_accuracy for index in new]

    def run(self, indices: Sequence[int]) -> None:
        """Jobs on the same data go together, so that each process prepares it once."""
        data = [(planned.config.dataset, planned.config.features) for planned in self.plan]
        first = {key: index for index, key in reversed(list(enumerate(data)))}
        groups = deque([sorted(indices, key=lambda index: first[data[index]])])
        while groups:
            if group := groups.popleft():
                self.new_launch()
                if self.launcher.kind == "basic":
                    self._run_here(group)
                else:
                    groups += self._run_elsewhere(group)

    def _jobs(self, indices: Sequence[int], proofs: bool = False) -> list[Job]:
        planned = [self.plan[index] for index in indices]
        answers = (
            _shared_answers([job.config for job in planned]) if proofs else [None] * len(planned)
        )
        family = {KIND: "job", PARENT: self.sweep.id, LAUNCH: self.launch}
        return [
            Job(
                job.config,
                job.config.run_name,
                self.sweep.experiment_id,
                job.rerun_of,
                family | {JOB: str(index)},
                answer,
            )
            for index, job, answer in zip(indices, planned, answers, strict=True)
        ]

    def _run_here(self, indices: Sequence[int]) -> None:
        outer = progress.current() or (lambda *_: None)

        def inner(task: str, done: float, total: float | None) -> None:
            if task == "Training" and total:
                outer(TASK, self.done + 0.99 * done / total, self.total)

        for index, one in zip(indices, self._jobs(indices), strict=True):
            outer(TASK, self.done, self.total)
            with progress.listening(inner):
                self.outcomes[index] = worker.attempt(self.store, one, self.memo)
            self.done += 1
            if self.outcomes[index].store_failed:
                ping(self.store.uri)  # if it is gone, don't wait for it in every job

    def _run_elsewhere(self, indices: Sequence[int]) -> list[list[int]]:
        """Gives the groups of jobs that deserve another launch."""
        jobs, before = self._jobs(indices, proofs=True), self.done
        try:
            with self._counting():
                self.outcomes.update(zip(indices, self.launcher.launch(jobs), strict=True))
        except Crash as crash:
            interrupts.check()
            return self._after_crash(indices, str(crash))
        if any(self.outcomes[index].store_failed for index in indices):
            ping(self.store.uri)
        self.done = before + len(indices)
        return []

    def _after_crash(self, indices: Sequence[int], reason: str) -> list[list[int]]:
        """One dead worker takes the others down. Alone, their jobs show which was at fault."""
        launch = f"tags.`{LAUNCH}` = '{self.launch}'"
        self.new_launch()
        cut_off = self.close_stragglers("FAILED", f"A worker died, perhaps out of memory. {reason}")
        begun = {int(r.tags[JOB]): r for r in lookup.attempts(self.store, self.sweep, launch)}
        for index in indices:
            run = begun.get(index)
            error = run.tags.get(ERROR) if run else f"The launcher failed. {reason}"
            self.outcomes[index] = Outcome(error, run.metrics.get("val/accuracy") if run else None)
        waiting = [index for index in indices if index not in begun] if begun else []
        in_doubt = len(cut_off) > 1 and self.launcher.kind != "submitit_slurm"
        return [waiting, *([index] for index in cut_off if in_doubt)]

    @contextmanager
    def _counting(self) -> Iterator[None]:
        """Move the progress bar, if there is one, as jobs end in the store."""
        stop, before, ended = threading.Event(), self.done, set[str]()

        def count() -> None:
            while progress.current() and not stop.wait(1):
                lately = f"attributes.end_time > {int(time.time() - 10) * 1000}"
                ours = f"tags.`{LAUNCH}` = '{self.launch}'"
                with suppress(Exception):  # the jobs will tell of any trouble
                    ended.update(
                        r.id for r in lookup.attempts(self.store, self.sweep, ours, lately)
                    )
                    if not stop.is_set():
                        self.done = before + len(ended)
                        progress.report(TASK, self.done, self.total)

        progress.report(TASK, self.done, self.total)
        threading.Thread(target=contextvars.copy_context().run, args=[count], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def finish(self) -> Report:
        self.close_stragglers("FAILED", "Its worker could not close it.")
        latest = lookup.jobs(self.store, self.sweep)
        finished = {index: run for index, run in latest.items() if run.finished}
        errors = {
            index: self.outcomes.get(index, Outcome()).error or "It was stopped."
            for index in range(len(self.plan))
            if index not in finished
        }
        table = comparison.tabulate(finished.values())
        with_plots = any(planned.config.report.plots for planned in self.plan)
        progress.report("Summing up", 0, None)
        self.store.write(self.sweep.artifact_uri, summary.files(self.store, table, with_plots))
        counts = {"sweep/jobs": len(self.plan), "sweep/finished": len(finished)}
        runs.log(self.store, self.sweep, points=[(0, counts)])
        if errors:
            error = f"{counted(len(errors), 'job')} failed: {listed(set(errors.values()), 3)}"
            runs.close(self.store, self.sweep, "FAILED", error)
        else:
            runs.close(self.store, self.sweep)
        return Report(self.sweep, self.plan, finished, errors, table)


def _shared_answers(configs: Sequence[Config]) -> list[separability.Answer | None]:
    """Separability is decided here for data that several jobs share, not in each worker."""
    asked = [c for c in configs if c.report.separability]
    uses = Counter((config.dataset, config.features) for config in asked)
    answers = {}
    for key, config in {(c.dataset, c.features): c for c in asked}.items():
        if uses[key] > 1:
            answers[key] = stages.prove(config, Memo())
    return [
        answers.get((c.dataset, c.features)) if c.report.separability else None for c in configs
    ]
