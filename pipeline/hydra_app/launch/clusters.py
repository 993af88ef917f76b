"""Ray and submitit, through Hydra's plugins. Each of their jobs carries a batch of our tasks."""

import base64
import copy
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.hydra_app.compose.hydra_internals import hydra_state
from pipeline.hydra_app.compose.quoting import escaped
from pipeline.hydra_app.launch.base import ONE_THREAD, Crash, Launcher, Result, Site, Task
from pipeline.runtime import environ, interrupts, processes
from pipeline.runtime.errors import BadInput, describe

MAX_SLURM_ARRAY = 1000  # Slurm's default limit
BATCH = "hydra.batch="  # the plugins log every override that does not start with `hydra.`


class _PluginLauncher(Launcher):
    """A launcher that hands batches of tasks to one of Hydra's launcher plugins."""

    def __init__(self, master: DictConfig, site: Site) -> None:
        super().__init__(master, site)
        self.config = copy.deepcopy(master)
        hydra = self.config.hydra
        with open_dict(hydra):  # our hooks do all this, for each job and not for each batch
            hydra.output_subdir, hydra.job.chdir, hydra.job.env_set = None, False, {}
            hydra.sweep.dir = hydra.sweep.subdir = "."
            hydra.job_logging = hydra.hydra_logging = {"root": None}
            hydra.verbose = False

    def launch(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        count = self._batch_count(len(tasks))
        packed = [base64.b64encode(pickle.dumps(tasks[first::count])) for first in range(count)]
        stand_ins: Any = (_BatchLoader(), Callback())
        context = HydraContext(*stand_ins)
        with (
            hydra_state,
            environ.changed(self._variables(), ONE_THREAD),
            self._folder(),
            processes.silenced(self.site.quiet),
            processes.ended_on_error(),
        ):
            try:
                task = self._task(work)
                launcher = Plugins.instance().instantiate_launcher(context, task, self.config)
                returns = launcher.launch([[BATCH + batch.decode()] for batch in packed], 0)
                batches = [returned.return_value for returned in returns]
            except SystemExit:  # Ray raises this on SIGTERM
                raise KeyboardInterrupt from None
            except Exception as error:
                self._after_crash()
                raise Crash(describe(error)) from error
        return [batches[index % count][index // count] for index in range(len(tasks))]

    def _require_server(self, name: str) -> None:
        self.on_this_machine = False
        if not self.site.store_is_server:
            raise BadInput(
                f"hydra/launcher={name} sends jobs to other machines, which can't write to "
                "this one's store. Start `mlflow server --host 0.0.0.0 --allowed-hosts HOST:5000` "
                "in this folder and add tracking.uri=http://HOST:5000, or use "
                "hydra/launcher=joblib for this machine's cores."
            )

    def _batch_count(self, count: int) -> int:
        """Returns the number of batches into which `count` tasks are divided."""
        return count

    def _task(self, work: Callable[[Any], Any]) -> Callable[[DictConfig], Any]:
        """Returns the task function that Hydra's plugin calls for each batch."""
        return partial(_run_batch, work, {}, None)

    def _variables(self) -> Mapping[str, str]:
        """Returns the variables that workers inherit. Secrets go here, as tasks go to disk."""
        return self.site.secrets

    def _folder(self) -> AbstractContextManager[object]:
        """Provides a folder for the plugin's own files during a launch, if it needs one."""
        return nullcontext()

    def _after_crash(self) -> None:
        """Runs after the plugin has failed, and before the failure is reported."""


class Ray(_PluginLauncher):
    def __init__(self, master: DictConfig, site: Site) -> None:
        super().__init__(master, site)
        ray = self.config.hydra.launcher.ray
        usual = {"object_store_memory": None, "include_dashboard": False}
        with open_dict(ray):
            ray.init = {**usual, "log_to_driver": not site.quiet, **ray.init}
        if ray.init.address != "local":
            self._require_server("ray")
        self._connection: ExitStack | None = None  # closes Ray, if we started it

    def launch(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        with environ.changed(self._variables()):
            import ray

        if not self._connection and not ray.is_initialized():  # a caller's connection stays open
            self._connection = ExitStack()
            self._connection.callback(setattr, sys, "excepthook", sys.excepthook)
            self._connection.enter_context(interrupts.restored())
            self._connection.callback(ray.shutdown)
        return super().launch(work, tasks)

    def close(self) -> None:
        if self._connection:
            with processes.silenced(self.site.quiet):
                self._connection.close()

    def _task(self, work: Callable[[Any], Any]) -> Callable[[DictConfig], Any]:
        """Puts the secrets in the task, as Ray's workers inherit no variables from us."""
        return partial(_run_batch, work, dict(self.site.secrets), None)

    def _variables(self) -> Mapping[str, str]:
        return {"RAY_USAGE_STATS_ENABLED": "0"}


class SubmititLocal(_PluginLauncher):
    def _batch_count(self, count: int) -> int:
        from joblib import cpu_count

        return min(count, int(cpu_count()))  # submitit starts all the batches at once

    def _task(self, work: Callable[[Any], Any]) -> Callable[[DictConfig], Any]:
        return partial(_run_batch, work, {}, os.getpid())

    @contextmanager
    def _folder(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            self.config.hydra.sweep.dir = escaped(str(self.site.folder or folder))
            yield


class Slurm(_PluginLauncher):
    shares_a_crash = False

    def __init__(self, master: DictConfig, site: Site) -> None:
        super().__init__(master, site)
        self._require_server("submitit_slurm")
        if not shutil.which("sbatch"):
            raise BadInput(
                "Slurm's sbatch was not found. Run this command on the cluster, or try it out "
                "with hydra/launcher=submitit_local."
            )

    def _batch_count(self, count: int) -> int:
        return min(count, MAX_SLURM_ARRAY)

    @contextmanager
    def _folder(self) -> Iterator[None]:
        """Makes submitit's folder. It is kept after a crash, or if the user asked for output."""
        shared = (self.site.folder or Path.cwd()) / ".submitit"
        shared.mkdir(parents=True, exist_ok=True)
        self._files = Path(tempfile.mkdtemp(dir=shared))
        self.config.hydra.sweep.dir = escaped(str(self._files))
        yield
        if self.site.quiet:
            shutil.rmtree(self._files, ignore_errors=True)
            with suppress(OSError):
                shared.rmdir()

    def _after_crash(self) -> None:
        """Waits for the other tasks, as Hydra's plugin gives up at the first that fails."""
        from submitit import SlurmJob

        for file in self._files.rglob("*_submitted.pkl"):
            SlurmJob(file.parent, file.name.removesuffix("_submitted.pkl")).wait()


class _BatchLoader:
    """Stands in for Hydra's config loader, which would compose every job again."""

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        config = OmegaConf.masked_copy(master, "hydra")
        with open_dict(config):
            config.batch = overrides[0].removeprefix(BATCH)
        return config


def _run_batch(
    work: Callable[[Any], Any], variables: dict[str, str], driver: int | None, config: DictConfig
) -> list[Any]:
    if driver:
        processes.end_with(driver)
    with environ.changed(variables):
        return [work(task) for task in pickle.loads(base64.b64decode(config.batch))]
