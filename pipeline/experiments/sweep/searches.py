"""Runs a search in rounds: Optuna proposes some trials, and is told their validation scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipeline.config import Config
from pipeline.experiments.sweep.driver import Driver
from pipeline.hydra_app.compose import Composer
from pipeline.hydra_app.compose.composer import identity
from pipeline.hydra_app.launch import search as searching
from pipeline.hydra_app.launch.search import Proposal, Search
from pipeline.reports.charts.search import History
from pipeline.runs import run_files
from pipeline.runs.run_files import Planned
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime.errors import BadInput, describe
from pipeline.store.store import Store

FILE = "search.json"


class Trials:
    """The trials of a search. A trial is a job whose values Optuna has proposed."""

    def __init__(self, search: Search) -> None:
        from pipeline.hydra_app.launch.study import Study  # Optuna is an extra

        self.search, self._study = search, Study(search)
        # For a stored search: the config of one trial for each choice of config groups.
        self._templates: dict[str, Config] | None = None

    @classmethod
    def load(
        cls, store: Store, sweep: StoredRun, plan: Sequence[Planned], count: int | None
    ) -> "Trials | None":
        """Returns a stored search, extended to `count` trials, or None if it stored no ranges."""
        if FILE not in store.file_names(sweep):
            return None
        try:
            search = Search.from_bytes(store.read(sweep, FILE))
        except ValueError as error:
            reason = describe(error)
            raise BadInput(f"The {FILE} of run {sweep.id[:8]} can't be used. {reason}") from None
        if count is not None and count < len(plan):
            raise BadInput(
                f"hydra.sweeper.n_trials counts all trials, and {sweep.id[:8]} has {len(plan):,} "
                "already. Give a larger number."
            )
        wanted = search.trials if count is None else count
        # The proposals are written before the plan, so there may be more of them.
        trials = cls(replace(search, trials=wanted, proposals=search.proposals[: len(plan)]))
        pairs = zip(search.proposals, plan, strict=False)
        trials._templates = {search.choice(proposal): job.config for proposal, job in pairs}
        return trials

    def check_replay(self, composer: Composer, plan: Sequence[Planned]) -> None:
        """Refuses to propose more, unless the stored proposals give the stored configs again."""
        for number, proposal in enumerate(self.search.proposals):
            if identity(self.config(composer, proposal, number)) != identity(plan[number].config):
                raise BadInput(
                    "This search can't propose more: one of its values refers to another by ${…}. "
                    "Start a new search with a larger hydra.sweeper.n_trials."
                )

    def config(self, composer: Composer, proposal: Proposal, number: int) -> Config:
        if self._templates is None:
            return searching.composed(composer, self.search, proposal, number)
        like = self._templates.get(self.search.choice(proposal))
        return searching.replayed(composer, self.search, proposal, like)

    def sample_config(self, composer: Composer) -> Config:
        """Returns the config with the first value of each range, to check the setup with."""
        return self.config(composer, {one.key: one.first for one in self.search.dimensions}, 0)

    def search_file(self) -> dict[str, bytes]:
        return {FILE: self.search.to_bytes()}

    def run(self, driver: Driver, finished: Mapping[int, StoredRun]) -> None:
        """Runs the remaining trials. Optuna is first told the scores of those in the plan."""
        search = self.search
        driver.total = search.trials
        for start in range(0, search.trials, search.batch):
            numbers = range(start, min(start + search.batch, search.trials))
            new = [number for number in numbers if number >= len(driver.plan)]
            for number in numbers:
                proposal = self._study.ask(
                    number, None if number in new else search.proposals[number]
                )
                if number in new:
                    search.proposals.append(proposal)
                    driver.plan.append(
                        Planned(self.config(driver.setup.composer, proposal, number))
                    )
                    driver.overrides[number] = search.words(proposal)
            if new:
                driver.check_not_taken_over()
                files = self.search_file() | run_files.plan_file(driver.plan)
                driver.store.write(driver.sweep.artifact_uri, files)
                driver.run(new)
            for number in numbers:
                ended = finished.get(number) or driver.outcomes.get(number)
                self._study.tell(number, ended.val_score if ended else None)
            failures = sum(bool(driver.outcomes[number].error) for number in new)
            if failures > search.max_failure_rate * len(numbers):
                return

    def history(self, finished: Mapping[int, StoredRun]) -> History | None:
        """Returns the scores of the trials, or None if no trial has a score."""
        scored = {number: run for number, run in finished.items() if run.val_score is not None}
        if not scored:
            return None
        return History(
            metric=" or ".join(sorted({f"val/{run.metric}" for run in scored.values()})),
            scores={number: run.val_score or 0.0 for number, run in scored.items()},
            words={number: self.search.words(self.search.proposals[number]) for number in scored},
            importance=self._study.importance(),
        )
