"""What Hydra does around a job: callbacks, variables, logging and an output folder.

That needs the job's whole Hydra config, which costs more than a small run. So it is built only if
the user has asked for one of these.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus, configure_log
from hydra.errors import HydraException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from pipeline.config import Config
from pipeline.hydra_app.compose import Composer, job_config, settings
from pipeline.hydra_app.compose.conf import as_words, using_hydra
from pipeline.hydra_app.compose.hydra_internals import hydra_state
from pipeline.hydra_app.compose.overrides import apply
from pipeline.runtime import environ, progress
from pipeline.runtime.errors import BadInput, describe

log = logging.getLogger("pipeline")


@dataclass
class Output:
    """The hooks set `folder` for the job that they surround, and the job sets `value`."""

    folder: Path | None = None  # Hydra's output folder, if it is to get a copy of the run's files
    value: object = None  # what callbacks get as the job's return value


class Hooks:
    """One command's hooks. Workers are sent this object, with the callbacks that it holds."""

    def __init__(self, composer: Composer, is_sweep: bool) -> None:
        with using_hydra():
            settings.check(composer.master, composer.typed, is_sweep)
            self._master, hydra = composer.master, composer.master.hydra
            self._callbacks = [_callback(name, hydra.callbacks) for name in hydra.callbacks]
            self._tracking = {"tracking": composer.defaults([]).get("tracking", {})}
            for override in composer.typed:
                if override.key_or_group.startswith("tracking."):
                    apply(self._tracking, override)
            typed = [override.key_or_group for override in composer.typed]
            self._words = as_words(o for o in composer.typed if not o.is_hydra_override())
            self._is_sweep = is_sweep
            self.writes = bool(  # whether the user has asked for an output folder
                settings.has_output_folder(self._master, "sweep" if is_sweep else "run")
                or hydra.job.chdir
                or hydra.output_subdir not in (None, ".hydra")
                or (hydra.output_subdir and "hydra.output_subdir" in typed)
                or "hydra.sweep.subdir" in typed
                or "hydra.runtime.output_dir" in OmegaConf.to_yaml(hydra.job_logging)
            )
            logs = hydra.verbose or hydra.job_logging.get("root") or hydra.hydra_logging.get("root")
            self.prints = bool(self._callbacks or logs)  # whether a job may print by itself
            self.wanted = self.writes or self.prints or bool(hydra.job.env_set)

    def prepare(self, first: Config) -> None:
        """Refuses settings that do not resolve, and fixes `${now:…}` for all workers."""
        if self.wanted:
            with using_hydra():
                config = self._first_config(first)
                with job_config.current(config):
                    for part in ("job_logging", "hydra_logging", "job.env_set"):
                        OmegaConf.to_container(OmegaConf.select(config.hydra, part), resolve=True)
                OmegaConf.copy_cache(config, self._master)

    @contextmanager
    def variables(self, first: Config) -> Iterator[None]:
        """Sets the variables of `hydra.job.env_set`, while the driver checks a job's data."""
        values = {}
        if self._master.hydra.job.env_set:
            with using_hydra():
                config = self._first_config(first)
                with job_config.current(config):
                    values = dict(config.hydra.job.env_set)
        with environ.changed(values):
            yield

    def sweep_folder(self, first: Config) -> Path | None:
        return self._sweep_dir(self._first_config(first)) if self.writes else None

    @contextmanager
    def sweep(self, first: Config) -> Iterator[Output]:
        """Surrounds a whole sweep, whose `first` job gives the values that `${…}` reads."""
        if not self.wanted:
            yield Output()
            return
        config = self._first_config(first)
        folder, name = self._sweep_dir(config), config.hydra.job.config_name
        with hydra_state, job_config.current(config), self._output_folder(folder):
            if self.writes:
                OmegaConf.save(config, folder / "multirun.yaml")
            with _logging(config.hydra.hydra_logging, config.hydra.verbose):
                self._notify("on_multirun_start", config=config, config_name=name)
                log.info("The sweep starts")
                try:
                    yield Output(folder if self.writes else None)
                finally:
                    self._notify("on_multirun_end", config=config, config_name=name)

    @contextmanager
    def job(
        self,
        task: Callable[..., object],
        values: Config,
        words: Sequence[str] | None = None,
        number: int | None = None,
    ) -> Iterator[Output]:
        """Surrounds a job of a sweep, or a single run if there is no `number`."""
        if not self.wanted:
            yield Output()
            return
        config = self._config(values, self._words if words is None else words, number)
        hydra = config.hydra
        with hydra_state, job_config.current(config), ExitStack() as stack:
            folder = stack.enter_context(self._output_folder(Path(hydra.runtime.output_dir)))
            output, returned = Output(folder if self.writes else None), _job_return(config)
            if number is None:
                stack.enter_context(_logging(hydra.hydra_logging, False))
                names = {"config": config, "config_name": hydra.job.config_name}
                self._notify("on_run_start", **names)
                stack.callback(self._notify, "on_run_end", **names, job_return=returned)
            if hydra.job.chdir:
                stack.enter_context(chdir(folder))
            returned.working_dir = str(Path.cwd())
            stack.enter_context(_logging(hydra.job_logging, hydra.verbose))
            if self.writes and hydra.output_subdir is not None:
                _save(returned, folder / hydra.output_subdir)
            stack.enter_context(environ.changed(dict(hydra.job.env_set)))
            self._notify("on_job_start", config=config, task_function=task)
            log.info("%s starts: %s", values.run_name, " ".join(hydra.overrides.task))
            try:
                yield output
                returned.status, returned.return_value = JobStatus.COMPLETED, output.value
                log.info("%s has finished: %s", values.run_name, output.value)
            except BaseException as error:
                returned.status, returned.return_value = JobStatus.FAILED, error
                log.info("%s has failed: %s", values.run_name, describe(error))
                raise
            finally:
                self._notify("on_job_end", config=config, job_return=returned)

    def _config(self, values: Config, words: Sequence[str], number: int | None) -> DictConfig:
        with using_hydra():
            plain = job_config.literal(values.plain()) | self._tracking
            return job_config.job_config(self._master, plain, words, number)

    def _first_config(self, first: Config) -> DictConfig:
        return self._config(first, self._words, 0 if self._is_sweep else None)

    def _sweep_dir(self, config: DictConfig) -> Path:
        with using_hydra(), job_config.current(config):
            return Path(config.hydra.runtime.cwd, Path(config.hydra.sweep.dir).expanduser())

    @contextmanager
    def _output_folder(self, folder: Path) -> Iterator[Path]:
        """Makes the output folder. One that only callbacks needed is removed again if empty."""
        new = [path for path in (folder, *folder.parents) if not os.path.exists(path)]  # noqa: PTH110
        try:
            if self.writes or self._callbacks:
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            key = "hydra.sweep.dir" if self._is_sweep else "hydra.run.dir"
            raise BadInput(f"Can't make {folder}: {error.strerror}. Change {key}.") from None
        try:
            yield folder
        finally:
            with suppress(OSError):
                for path in [] if self.writes else new:
                    path.rmdir()

    def _notify(self, event: str, **arguments: Any) -> None:
        """Calls the callbacks in Hydra's order. As there, one that raises does not end the job."""
        for callback in self._callbacks[::-1] if event.endswith("_end") else self._callbacks:
            try:
                with _logging_enabled():
                    getattr(callback, event)(**arguments)
            except Exception as error:
                progress.tell(f"{type(callback).__name__}.{event} raised {describe(error)}")


def _callback(name: str, callbacks: DictConfig) -> object:
    if not OmegaConf.is_dict(callbacks[name]) or "_target_" not in callbacks[name]:
        raise BadInput(f"hydra.callbacks.{name} needs a _target_, the path of its class.")
    try:
        return instantiate(callbacks[name])
    except HydraException as error:
        raise BadInput(
            f"hydra.callbacks.{name} can't be made from {callbacks[name]._target_}: "
            f"{describe(error.__cause__ or error).rstrip(':.')}. Check its name, its arguments "
            "and PYTHONPATH."
        ) from None


def _job_return(config: DictConfig) -> JobReturn:
    return JobReturn(
        overrides=list(config.hydra.overrides.task),
        cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
        hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
        task_name=config.hydra.job.name,
    )


def _save(job: JobReturn, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = {"config": job.cfg, "hydra": job.hydra_cfg, "overrides": job.overrides}
    for name, content in files.items():
        (folder / f"{name}.yaml").write_text(OmegaConf.to_yaml(content), encoding="utf-8")


@contextmanager
def _logging_enabled() -> Iterator[None]:
    """Turns logging on again. It is off while a store is open, to keep MLflow quiet."""
    before = logging.root.manager.disable
    logging.disable(logging.NOTSET)
    try:
        yield
    finally:
        logging.disable(before)


@contextmanager
def _logging(config: DictConfig, verbose: Any) -> Iterator[None]:
    """Applies one of Hydra's logging configs for a while. By default they are all off."""
    if not config.get("root") and not verbose:
        yield
        return
    before = {one: (one.level, one.handlers[:], one.disabled, one.propagate) for one in _loggers()}
    try:
        # With no settings Hydra adds a handler for stdout, so that `verbose` has somewhere to go.
        chosen: Any = config if config.get("root") else None
        logging.root.handlers = []
        try:
            configure_log(chosen, verbose)
        except (ValueError, AssertionError) as error:
            raise BadInput(
                f"Check hydra.verbose and Hydra's logging settings. {describe(error)}"
            ) from None
        with _logging_enabled():
            yield
    finally:
        for one in _loggers():
            if one in before:
                for handler in set(one.handlers) - set(before[one][1]):
                    handler.close()
                level, one.handlers, one.disabled, one.propagate = before[one]
                one.setLevel(level)


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(one for one in named if isinstance(one, logging.Logger))]
