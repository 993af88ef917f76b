"""A sweep's launcher and Hydra settings, which are checked before any job starts."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from pipeline import stages
from pipeline.config import Config
from pipeline.hydra_app.compose import Composer, sweeper
from pipeline.hydra_app.launch import launchers
from pipeline.hydra_app.launch.base import Site
from pipeline.hydra_app.launch.hooks import Hooks
from pipeline.runtime import progress
from pipeline.runtime.memo import Memo
from pipeline.runtime.secrets import PASSWORD, given
from pipeline.store import credentials
from pipeline.store.uris import is_server


class Setup:
    def __init__(self, composer: Composer, uri: str, first: Config) -> None:
        """`first` is a job of the sweep, for those of Hydra's settings that refer to one."""
        self.composer, self.first, self.memo = composer, first, Memo()
        self.at_a_time = sweeper.max_batch_size(composer)
        self.hooks = Hooks(composer, is_sweep=True)
        self.hooks.prepare(first)
        secrets = credentials.of_driver() | given()
        self.uri: str | None = uri  # it goes into tasks, which a launcher may write to disk
        if PASSWORD.search(uri):
            self.uri, secrets["MLFLOW_TRACKING_URI"] = None, uri
        site = Site(is_server(uri), secrets, self.hooks.sweep_folder(first), not self.hooks.prints)
        self.launcher = launchers.chosen(composer, site)

    def check(self, configs: Sequence[Config]) -> None:
        """Loads each dataset once, so that a bad one is refused before any job starts."""
        distinct = {(c.dataset, c.features, c.report.separability): c for c in configs}
        for learner in {config.train for config in configs}:
            learner.check()
        with self.checking():
            for done, config in enumerate(distinct.values()):
                progress.report("Checking the data", done, len(distinct))
                stages.load(config, self.memo)

    def checking(self) -> AbstractContextManager[None]:
        """Sets the jobs' variables while the driver reads data, if the jobs run on its machine."""
        return self.hooks.variables(self.first) if self.launcher.on_this_machine else nullcontext()
