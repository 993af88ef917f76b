"""Hydra's launchers, given jobs that are already composed and checked."""

import base64
import copy
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.compose import hydra_state
from pipeline.experiments.run import Job
from pipeline.experiments.worker import Outcome, work
from pipeline.runtime import environ, processes
from pipeline.runtime.errors import PASSWORD, BadInput, describe
from pipeline.tracking.uris import is_server

KINDS = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "RayLauncher": "ray",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
}
MAX_SLURM_ARRAY = 1000  # Slurm's default limit
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
RAY_INIT = {"object_store_memory": None, "include_dashboard": False, "log_to_driver": False}


class Crash(Exception):
    """The launcher broke off, as it does when a worker process dies."""


class Launcher:
    def __init__(self, master: DictConfig, uri: str) -> None:
        """Refuses, before anything starts, what could not work."""
        self.config, self.uri = copy.deepcopy(master), uri
        hydra = self.config.hydra
        target = hydra.launcher._target_.rpartition(".")[2]
        if target not in KINDS:
            raise BadInput(f"Choose one of these for hydra/launcher: {', '.join(KINDS.values())}.")
        self.kind, self.shared = KINDS[target], Path(hydra.sweep.dir).absolute()
        is_remote = self.kind == "submitit_slurm"
        with open_dict(hydra):
            hydra.output_subdir, hydra.job.chdir = None, False
            if self.kind == "ray":
                hydra.launcher.ray.init = {**RAY_INIT, **hydra.launcher.ray.init}
                is_remote = hydra.launcher.ray.init.address != "local"
        if is_remote and not is_server(uri):
            raise BadInput(
                f"hydra/launcher={self.kind} sends jobs to other machines, which can't write to "
                "this one's store. Start `mlflow server` and add tracking.uri=http://HOST:5000, "
                "or use hydra/launcher=joblib for this machine's cores."
            )
        if self.kind == "submitit_slurm" and not shutil.which("sbatch"):
            raise BadInput(
                "There is no sbatch here. Give the command on the Slurm cluster, or try it out "
                "with hydra/launcher=submitit_local."
            )
        if self.kind == "joblib" and not hydra.launcher.n_jobs:
            raise BadInput("hydra.launcher.n_jobs is 0. Give a number of workers, or -1 for all.")

    def launch(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Each of Hydra's jobs carries a batch of ours, pickled into its one override."""
        # submitit writes its jobs to disk, so its workers take a password from the environment.
        uri = None if PASSWORD.search(self.uri) and self.kind != "ray" else self.uri
        driver = os.getpid() if self.kind in ("joblib", "submitit_local") else None
        batches = self._batches(len(jobs))
        packed = [pickle.dumps((uri, driver, [jobs[i] for i in batch])) for batch in batches]
        context: Any = HydraContext(_Loader(), Callbacks(None))  # type: ignore[arg-type]
        with (
            hydra_state(),
            environ.changed({"RAY_USAGE_STATS_ENABLED": "0"}, ONE_THREAD),
            self._folder(),
            processes.silenced(),
            processes.ended_on_error(),
        ):
            try:
                launcher = Plugins.instance().instantiate_launcher(context, _task, self.config)
                returns = launcher.launch([[base64.b64encode(p).decode()] for p in packed], 0)
                outcomes = {
                    index: outcome
                    for batch, returned in zip(batches, returns, strict=True)
                    for index, outcome in zip(batch, returned.return_value, strict=True)
                }
            except SystemExit:  # Ray's answer to SIGTERM
                raise KeyboardInterrupt from None
            except Exception as error:
                self._wait_for_slurm()
                raise Crash(describe(error)) from error
        return [outcomes[index] for index in range(len(jobs))]

    def _batches(self, count: int) -> list[range]:
        from joblib import cpu_count, effective_n_jobs

        if self.kind == "joblib":
            # Handing over a job costs as much as a small run. So batches are large at first, and
            # small at the end, for all workers to finish together.
            workers, start, batches = effective_n_jobs(self.config.hydra.launcher.n_jobs), 0, []
            while start < count:
                size = max(1, min(16, (count - start) // (2 * workers)))
                batches.append(range(start, start := start + size))
            return batches
        # submitit_local starts all of its jobs at once.
        limits = {"submitit_local": cpu_count(), "submitit_slurm": MAX_SLURM_ARRAY}
        parts = min(count, limits.get(self.kind, count))
        return [range(first, count, parts) for first in range(parts)]

    @contextmanager
    def _folder(self) -> Iterator[None]:
        """Only submitit writes files. Slurm's are kept after a crash, for their logs."""
        sweep = self.config.hydra.sweep
        if self.kind == "submitit_slurm":
            self.shared.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(dir=self.shared))
            sweep.dir = str(self.folder).replace("${", r"\${")
            yield
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.shared.rmdir()
        else:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                sweep.dir = folder if self.kind == "submitit_local" else "."
                yield

    def _wait_for_slurm(self) -> None:
        """The launcher gives up at the first task that fails, while the others go on."""
        if self.kind == "submitit_slurm":
            from submitit import SlurmJob

            for file in self.folder.rglob("*_submitted.pkl"):
                SlurmJob(file.parent, file.name.removesuffix("_submitted.pkl")).wait()


class _Loader:
    """Stands in for Hydra's config loader, which would compose every job again."""

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        config = OmegaConf.masked_copy(master, "hydra")
        with open_dict(config):
            config.batch = overrides[0]
        return config


def _task(config: DictConfig) -> list[Outcome]:
    uri, driver, jobs = pickle.loads(base64.b64decode(config.batch))
    if driver and driver != os.getpid():
        processes.end_with(driver)
    return [work(uri, job) for job in jobs]
