"""Optuna proposes the jobs, and learns from their `val/accuracy`."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext

from pipeline.compose import Composer, hydra_state
from pipeline.config import Config
from pipeline.runtime.errors import BadInput, describe

Try = Callable[[list[Config]], list[float | None]]


class Search:
    def __init__(self, composer: Composer) -> None:
        self.composer, config = composer, copy.deepcopy(composer.master)
        self.fixed, self.ranges = composer.search_space()
        settings = config.hydra.sweeper
        if "OptunaSweeper" not in settings._target_:
            raise BadInput("Choose basic or optuna for hydra/sweeper.")
        if not self.ranges or min(settings.n_trials, settings.n_jobs) < 1:
            raise BadInput(
                "A search needs a trial or more, and a range such as 'train.margin=interval(0,5)'."
            )
        self.trials = int(settings.n_trials)
        settings.direction, settings.max_failure_rate = "maximize", 1.0
        settings.params = settings.storage = None
        if settings.sampler.get("seed", 0) is None:  # the same search proposes the same jobs
            settings.sampler.seed = 0
        try:
            from hydra_plugins.hydra_optuna_sweeper._impl import create_params_from_overrides

            create_params_from_overrides(self.ranges)
        except (ValueError, AssertionError) as error:
            raise BadInput(f"Optuna can't search these ranges. {describe(error)}") from None
        self.config = config

    def run(self, attempt: Try) -> None:
        context = HydraContext(self.composer.loader, Callbacks(None))
        with hydra_state(), tempfile.TemporaryDirectory() as folder:
            self.config.hydra.sweep.dir, self._attempt = folder, attempt
            sweeper: Any = Plugins.instance().instantiate_sweeper(
                hydra_context=context, task_function=print, config=self.config
            )
            sweeper.sweeper.launcher, self._any_finished = self, False
            try:
                sweeper.sweep(self.ranges)
            except ValueError as error:  # it asks for the best trial, even if all have failed
                if self._any_finished or isinstance(error, BadInput):
                    raise

    def launch(self, proposals: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        """What the sweeper asks of its launcher."""
        configs = [self.composer.job([*self.fixed, *words])[0] for words in proposals]
        returns = []
        for accuracy in self._attempt(configs):
            self._any_finished |= accuracy is not None
            returns.append(JobReturn(status=JobStatus.COMPLETED, _return_value=accuracy))
        return returns
