"""Sends a sweep's jobs to its launcher. Which jobs finished is always read from the store."""

import contextvars
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial

from pipeline import stages
from pipeline.config import Config, tuning
from pipeline.config.data import DataConfig
from pipeline.config.tags import users_own
from pipeline.evaluation import separability
from pipeline.experiments import describing
from pipeline.experiments.run import Job
from pipeline.experiments.sweep import worker
from pipeline.experiments.sweep.storing import BackgroundStoring
from pipeline.experiments.sweep.worker import Outcome, Task
from pipeline.hydra_app.compose import Composer, sweeper
from pipeline.hydra_app.launch import launchers
from pipeline.hydra_app.launch.base import Crash, Site
from pipeline.hydra_app.launch.hooks import Hooks
from pipeline.reports.comparison import labels
from pipeline.runs.run_files import Planned
from pipeline.runs.stored_run import ERROR, JOB, KIND, LAUNCH, PARENT, TRIALS, VERIFIES, StoredRun
from pipeline.runtime import interrupts, progress, provenance
from pipeline.runtime.errors import Failure, Stopped, StoreFailure
from pipeline.runtime.memo import Memo
from pipeline.runtime.secrets import PASSWORD, given
from pipeline.store import lifecycle, lookup, uris
from pipeline.store.store import Store

TASK = "Sweep"  # the label of the progress bar


class Setup:
    """A sweep's launcher and hooks. They are made and checked before the store is changed."""

    def __init__(self, composer: Composer, uri: str, first: Config) -> None:
        """`first` is the config of any one job, as Hydra's settings may refer to a job's values."""
        # These are the choices that earlier jobs made for a file, by its unsplit config.
        self.earlier_choices: Mapping[DataConfig, Mapping[str, object]] = {}
        self.composer, self.first, self.memo = composer, first, Memo()
        self.project = provenance.project()  # a worker may not see the user's repository
        self.batch_size = sweeper.max_batch_size(composer)
        self.hooks = Hooks(composer, is_sweep=True)
        self.hooks.prepare(first)
        secrets = uris.variables_for_workers() | given()
        # The URI is sent with the tasks, which a launcher may write to disk. So a URI with a
        # password is sent with the secrets instead.
        self.uri: str | None = uri
        if PASSWORD.search(uri):
            self.uri, secrets["MLFLOW_TRACKING_URI"] = None, uri
        site = Site(
            uris.is_server(uri), secrets, self.hooks.sweep_folder(first), not self.hooks.prints
        )
        self.launcher = launchers.chosen(composer, site)

    def check(self, configs: Sequence[Config]) -> None:
        """Loads each dataset once, so that a bad one is refused before any job starts."""
        distinct = {(c.dataset, c.features, c.report.separability): c for c in configs}
        for learner in {config.train for config in configs}:
            tuning.check(learner)
        with self.job_variables():
            for done, config in enumerate(distinct.values()):
                progress.report("Checking the data", done, len(distinct))
                data = stages.load(planned := self.with_earlier_choices(config), self.memo)
                if stages.read(planned, self.memo).test:
                    self.composer.tell_of_own_test_part(config, data.name)

    def with_earlier_choices(self, config: Config) -> Config:
        """Returns the config that a planned job runs with."""
        choices = self.earlier_choices and self.earlier_choices.get(config.dataset.unsplit())
        if not choices:
            return config
        return config.model_copy(update={"dataset": config.dataset.with_choices(choices)})

    def job_variables(self) -> AbstractContextManager[None]:
        """Sets the jobs' variables while the driver reads data, if the jobs run on its machine."""
        return self.hooks.variables(self.first) if self.launcher.on_this_machine else nullcontext()


class Driver:
    """Runs jobs of one sweep in launches. A launch is one call of the launcher.

    The sweep's tag LAUNCH names the only launch whose jobs may finish. A command that resumes the
    sweep changes that tag, which stops the jobs of any older command, and that command too.
    """

    sweep: StoredRun  # the parent run, which is set as soon as it is created or claimed

    def __init__(self, store: Store, setup: Setup, plan: Sequence[Planned]) -> None:
        self.store, self.setup, self.plan = store, setup, list(plan)
        self.overrides: dict[int, Sequence[str]] = {}  # the overrides of jobs, where they are known
        self.outcomes: dict[int, Outcome] = {}
        self.done, self.total = 0, len(plan)  # the counts of jobs, for the progress bar
        self.launch = ""  # the id of this command's latest launch

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """Makes sure that neither the sweep nor a job stays RUNNING if the block raises."""
        try:
            with self.store.guarded():
                yield
        except BaseException as error:
            if not hasattr(self, "sweep"):
                raise
            cause = KeyboardInterrupt() if interrupts.received else error
            is_ours = True
            with lifecycle.last_try():
                if is_ours := self._is_ours():
                    lifecycle.abandon(self.store, self.sweep, cause)
                    self.close_running_jobs("KILLED")
                    describing.ended(self.store, self.sweep)
            if isinstance(cause, KeyboardInterrupt) and not is_ours and not interrupts.received:
                raise self._taken_over() from None
            if isinstance(cause, KeyboardInterrupt):
                raise Stopped(self.sweep.id) from None
            if isinstance(cause, StoreFailure):
                saved = [str(o.error) for o in self.outcomes.values() if o.rescued]
                way_out = (
                    f"When the store works again, go on with: perceptron resume {self.sweep.id[:8]}"
                )
                raise StoreFailure("\n".join([*(saved or [str(cause)]), way_out])) from error
            raise
        finally:
            self.setup.launcher.close()

    def _is_ours(self) -> bool:
        return self.store.get(self.sweep.id).tags.get(LAUNCH, "") == self.launch

    def _taken_over(self) -> Failure:
        return Failure(
            f"Another command has resumed sweep {self.sweep.id[:8]}, and runs the jobs that this "
            "one had left."
        )

    def check_not_taken_over(self) -> None:
        """Raises if another command has resumed the sweep since this one's latest launch."""
        if self.launch and not self._is_ours():
            raise self._taken_over()

    def new_launch(self) -> None:
        self.check_not_taken_over()
        self.launch = uuid.uuid4().hex
        lifecycle.log(self.store, self.sweep, tags={LAUNCH: self.launch})

    def close_running_jobs(self, status: str, error: str | None = None) -> list[int]:
        """Closes the jobs that are still RUNNING, and returns their positions in the plan."""
        running = lookup.attempts(self.store, self.sweep, status="RUNNING")
        for run in running:
            lifecycle.close(self.store, run, status, error)
        return [int(run.tags[JOB]) for run in running]

    @cached_property
    def _stored_names(self) -> dict[int, str]:
        """Returns the names of the stored jobs. A job keeps its name when the sweep grows."""
        return {index: run.name for index, run in lookup.jobs(self.store, self.sweep).items()}

    def run(self, indices: Sequence[int]) -> None:
        """Runs these jobs of the plan, ordered so that each process prepares a dataset once."""
        configs = [planned.config for planned in self.plan]
        proposed = self.overrides.values() if TRIALS in self.sweep.tags else ()
        searched = {word.partition("=")[0].lstrip("+") for words in proposed for word in words}
        names = dict(enumerate(labels.of_jobs(configs, searched))) | self._stored_names
        data = {i: (self.plan[i].config.dataset, self.plan[i].config.features) for i in indices}
        first = {key: index for index, key in reversed(data.items())}
        ordered = sorted(indices, key=lambda index: first[data[index]])
        size = self.setup.batch_size
        batches = deque(ordered[start : start + size] for start in range(0, len(ordered), size))
        while batches:
            batch = batches.popleft()
            self.new_launch()
            tasks = self._tasks(batch, names)
            if self.setup.launcher.in_this_process:
                self._run_here(tasks)
            else:
                batches += self._run_elsewhere(batch, tasks)
        self.check_not_taken_over()

    def _tasks(self, indices: Sequence[int], names: Mapping[int, str]) -> list[Task]:
        hooks = self.setup.hooks if self.setup.hooks.wanted else None
        overrides = self._overrides(indices) if hooks else {}
        common_tags = users_own(self.sweep.tags)
        common_tags |= {KIND: "job", PARENT: self.sweep.id, LAUNCH: self.launch}
        if VERIFIES in self.sweep.tags:
            common_tags[VERIFIES] = "true"
        command, project = self.setup.composer.flags.command, self.setup.project
        tasks, is_remote = [], not self.setup.launcher.on_this_machine
        for index in indices:
            config = self.setup.with_earlier_choices(self.plan[index].config)
            rerun_of = self.plan[index].rerun_of
            tags = common_tags | {JOB: str(index)}
            name, experiment_id = names[index], self.sweep.experiment_id
            job = Job(config, name, experiment_id, command, rerun_of, tags, project=project)
            tasks.append(Task(job, hooks, overrides.get(index, ()), is_remote))
        return tasks

    def _overrides(self, indices: Sequence[int]) -> dict[int, Sequence[str]]:
        """Returns each job's overrides. For a stored job, they are the values that vary."""
        if all(index in self.overrides for index in indices):
            return self.overrides
        values = [planned.config.dotted() for planned in self.plan]
        jobs = [[f"{key}={value}" for key, value in one.items()] for one in values]
        common = set(jobs[0]).intersection(*jobs)
        return {index: [word for word in jobs[index] if word not in common] for index in indices}

    def _run_here(self, tasks: list[Task]) -> None:
        """Runs jobs in this process. Each job's training moves the sweep's progress bar."""
        show = progress.current() or (lambda *_: None)

        def show_training(task: str, done: float, total: float | None) -> None:
            if task == progress.TRAINING and total:
                show(TASK, self.done + 0.99 * done / total, self.total)

        storing = BackgroundStoring()
        # A local store would compete with training for this process, so only a server gains.
        in_background = storing.start if self.store.server else None

        def work(task: Task) -> None:
            show(TASK, self.done, self.total)
            with progress.listening(show_training):
                outcome = worker.attempt(self.store, self.setup.memo, task, in_background)
            self.outcomes[int(task.job.tags[JOB])] = outcome
            self.done += 1
            if outcome.store_failed or storing.failures or task is tasks[-1]:
                failures = storing.collect()
                self.outcomes |= failures
                if any(one.store_failed for one in (outcome, *failures.values())):
                    self.store.ping()  # ends the sweep if the store has gone

        with storing:
            self.setup.launcher.launch(work, tasks)

    def _run_elsewhere(self, indices: Sequence[int], tasks: list[Task]) -> list[list[int]]:
        """Runs jobs in other processes, and returns the batches of jobs to launch again."""
        tasks, before = self._with_proofs(tasks), self.done
        try:
            with self._polling_progress():
                outcomes = self.setup.launcher.launch(partial(worker.work, self.setup.uri), tasks)
        except Crash as crash:
            interrupts.check()
            return self._after_crash(indices, str(crash))
        self.outcomes.update(zip(indices, outcomes, strict=True))
        for notice in dict.fromkeys(n for outcome in outcomes for n in outcome.notices):
            progress.tell(notice)
        if any(outcome.store_failed for outcome in outcomes):
            self.store.ping()
        self.done = before + len(indices)
        return []

    def _with_proofs(self, tasks: Sequence[Task]) -> list[Task]:
        """Decides separability once for data that several jobs share, and not in each worker."""
        asked = [task.job.config for task in tasks if task.job.config.report.separability]
        uses = Counter((config.dataset, config.features) for config in asked)
        proofs: dict[object, separability.Outcome] = {}
        with self.setup.job_variables():
            for key, config in {(c.dataset, c.features): c for c in asked}.items():
                if uses[key] > 1:
                    proofs[key] = stages.prove(config, self.setup.memo)
        found = []
        for task in tasks:
            config = task.job.config
            proof = proofs.get((config.dataset, config.features))
            job = replace(task.job, proof=proof if config.report.separability else None)
            found.append(replace(task, job=job))
        return found

    def _after_crash(self, indices: Sequence[int], reason: str) -> list[list[int]]:
        """Returns the batches of jobs to launch again after a worker has died.

        One dead worker may take the others down, so each job that was cut off is run alone.
        """
        launch = self.launch
        self.new_launch()
        cut_off = self.close_running_jobs(
            "FAILED", f"A worker died, perhaps out of memory. {reason}"
        )
        begun = {
            int(r.tags[JOB]): r for r in lookup.attempts(self.store, self.sweep, launch=launch)
        }
        for index in indices:
            run = begun.get(index)
            error = run.tags.get(ERROR) if run else f"The launcher failed. {reason}"
            self.outcomes[index] = Outcome(error, run.val_score if run and run.finished else None)
        waiting = [index for index in indices if index not in begun] if begun else []
        in_doubt = len(cut_off) > 1 and self.setup.launcher.shares_a_crash
        return ([waiting] if waiting else []) + [[index] for index in cut_off if in_doubt]

    @contextmanager
    def _polling_progress(self) -> Iterator[None]:
        """Moves the progress bar, if there is one, as jobs end in the store."""
        stop, before, ended = threading.Event(), self.done, set[str]()

        def count() -> None:
            while progress.current() and not stop.wait(1):
                lately = int(time.time() - 10) * 1000
                with suppress(Exception):  # the jobs will report any trouble
                    runs = lookup.attempts(
                        self.store, self.sweep, launch=self.launch, ended_after=lately
                    )
                    ended.update(run.id for run in runs)
                    if not stop.is_set():
                        self.done = before + len(ended)
                        progress.report(TASK, self.done, self.total)

        progress.report(TASK, self.done, self.total)
        threading.Thread(target=contextvars.copy_context().run, args=[count], daemon=True).start()
        try:
            yield
        finally:
            stop.set()
