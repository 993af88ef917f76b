"""The base of all launchers. A launcher calls a function on each task, here or in workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from omegaconf import DictConfig

from pipeline.hydra_app.compose import settings

Task = TypeVar("Task")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Crash(Exception):
    """The launcher itself failed, as it does when a worker process dies."""


@dataclass(frozen=True)
class Site:
    """What a launcher must know besides its own settings."""

    store_is_server: bool
    secrets: Mapping[str, str]  # variables for the workers, which must never reach a disk
    folder: Path | None = None  # the user's `hydra.sweep.dir`
    quiet: bool = True  # drop what workers print to stderr; errors come back as values


class Launcher(ABC):
    """Runs tasks. Its constructor refuses settings that can't work, before any job starts."""

    in_this_process = False
    on_this_machine = True
    shares_a_crash = True  # whether one dead worker also ends the other workers' jobs

    def __init__(self, master: DictConfig, site: Site) -> None:
        self.master, self.site = master, site

    @abstractmethod
    def launch(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Returns the results in the order of the tasks. It may be called several times."""

    def close(self) -> None:  # noqa: B027
        """Ends the workers that were kept between launches."""


class Basic(Launcher):
    """Runs the tasks one after another."""

    in_this_process = True

    def __init__(self, master: DictConfig, site: Site) -> None:
        super().__init__(master, site)
        settings.refuse_unknown_keys(master, "hydra.launcher", ["_target_"])

    def launch(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return [work(task) for task in tasks]
