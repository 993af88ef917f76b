"""`hydra/launcher=joblib`: a pool of processes on this machine.

It is joblib's own executor, with the settings of Hydra's plugin. The plugin itself would load
Hydra in every worker, send its whole state with every task, and leave the pool running.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

from omegaconf import DictConfig

from pipeline.hydra_app.launch.base import ONE_THREAD, Crash, Launcher, Result, Site, Task
from pipeline.runtime import interrupts, processes
from pipeline.runtime.errors import BadInput, describe

MAX_BATCH = 16
FIXED_SETTINGS = {  # the plugin's other settings, each with the values that describe our pool
    "backend": (None, "loky"),
    "prefer": ("processes",),
    "verbose": (0,),
    "pre_dispatch": ("2*n_jobs",),
    "mmap_mode": ("r",),
}


class Joblib(Launcher):
    def __init__(self, master: DictConfig, site: Site) -> None:
        from joblib import cpu_count

        super().__init__(master, site)
        settings = dict(master.hydra.launcher)
        del settings["_target_"]
        count, size = settings.pop("n_jobs"), str(settings.pop("batch_size"))
        if not count:
            raise BadInput("hydra.launcher.n_jobs is 0. Give a number of workers, or -1 for all.")
        if size != "auto" and not (size.isdecimal() and int(size)):
            raise BadInput("hydra.launcher.batch_size should be auto, or a number of jobs.")
        for key, value in settings.items():
            if value not in FIXED_SETTINGS.get(key, (None,)):
                raise BadInput(
                    f"hydra.launcher.{key} can't be changed: jobs run in a pool of processes, "
                    "which takes n_jobs and batch_size."
                )
        self._workers: int = count if count > 0 else max(1, cpu_count() + 1 + count)
        self._size = None if size == "auto" else int(size)
        self._pool: Any = None

    def launch(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        from joblib.externals.loky import ProcessPoolExecutor

        try:
            # The workers start at the first task, and keep the stderr of that moment.
            with processes.silenced(self.site.quiet):
                if not self._pool:
                    unset = {k: v for k, v in ONE_THREAD.items() if k not in os.environ}
                    self._pool = ProcessPoolExecutor(
                        min(self._workers, len(tasks)),
                        initializer=processes.start_worker,
                        initargs=[os.getpid()],
                        env=unset | dict(self.site.secrets),
                    )
                batches = [
                    self._pool.submit(processes.run_batch, work, b) for b in self._batches(tasks)
                ]
            return [result for batch in batches for result in batch.result()]
        except BaseException as error:
            with interrupts.deferred():
                self._end(kill=True)
            if isinstance(error, Exception):
                raise Crash(describe(error)) from error
            raise

    def close(self) -> None:
        self._end(kill=False)

    def _end(self, kill: bool) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(kill_workers=kill)

    def _batches(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        """Groups adjacent tasks, which share data. Batches shrink so that workers end together."""
        batches, start = [], 0
        while start < len(tasks):
            share = (len(tasks) - start) // (2 * self._workers)
            size = self._size or max(1, min(MAX_BATCH, share))
            batches.append(tasks[start : start + size])
            start += size
        return batches
