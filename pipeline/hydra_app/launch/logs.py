"""Hydra's logging settings, in force for a while. By default they are all off."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.core.utils import configure_log
from omegaconf import DictConfig, OmegaConf

from pipeline.runtime.errors import BadInput, describe


def are_wanted(hydra: DictConfig) -> bool:
    return bool(hydra.verbose or hydra.job_logging.get("root") or hydra.hydra_logging.get("root"))


def need_folder(settings: DictConfig) -> bool:
    return "hydra.runtime.output_dir" in OmegaConf.to_yaml(settings)


@contextmanager
def enabled() -> Iterator[None]:
    """All logging is off while a store is open, to keep MLflow quiet."""
    before = logging.root.manager.disable
    logging.disable(logging.NOTSET)
    try:
        yield
    finally:
        logging.disable(before)


@contextmanager
def configured(settings: DictConfig, verbose: Any) -> Iterator[None]:
    if not settings.get("root") and not verbose:
        yield
        return
    before = {one: (one.level, one.handlers[:], one.disabled, one.propagate) for one in _loggers()}
    try:
        # With no settings Hydra adds a handler for stdout, so that `verbose` has somewhere to go.
        chosen: Any = settings if settings.get("root") else None
        logging.root.handlers = []
        try:
            configure_log(chosen, verbose)
        except (ValueError, AssertionError) as error:
            raise BadInput(
                f"Check hydra.verbose and Hydra's logging settings. {describe(error)}"
            ) from None
        with enabled():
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
