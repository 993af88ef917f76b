"""Checks of the `hydra` section. A setting that would have no effect is refused by name."""

from collections.abc import Collection, Sequence
from dataclasses import fields

from hydra.conf import HydraConf, JobConf, RunDir, SweepDir
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

SCHEMAS = {"hydra": HydraConf, "hydra.job": JobConf, "hydra.run": RunDir, "hydra.sweep": SweepDir}
FILLED_IN = (
    *("hydra.runtime", "hydra.overrides", "hydra.job.id", "hydra.job.num"),
    *("hydra.job.override_dirname", "hydra.job.config_name"),
)
FOR_SWEEPS = ("hydra/launcher", "hydra/sweeper", "hydra.launcher", "hydra.sweeper")
STORE_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID")


def check(master: DictConfig, typed: Sequence[Override], is_sweep: bool) -> None:
    for section, kind in SCHEMAS.items():
        groups = ["env"] if kind is HydraConf else []  # `hydra/env` leaves an empty section
        refuse_unknown_keys(master, section, [*groups, *(field.name for field in fields(kind))])
    for override in typed:
        key = override.key_or_group
        if override.is_hydra_override() and override.is_sweep_override():
            raise BadInput(f"{key} can't be swept. Give it one value.")
        if key.startswith(FILLED_IN):
            raise BadInput(f"{key} is filled in automatically for each job. Leave it out.")
        if not is_sweep and key.startswith(FOR_SWEEPS):
            raise BadInput(f"{key} is for sweeps, and this is a single run. Add -m for a sweep.")
        if key.startswith("hydra.sweep.") and not is_sweep and not has_output_folder(master, "run"):
            raise BadInput(f"{key} is for sweeps. Add -m, or set hydra.run.dir.")
        if key == "hydra.run.dir" and is_sweep and not has_output_folder(master, "sweep"):
            raise BadInput(f"{key} is for a single run. A sweep takes hydra.sweep.dir.")
    for name in STORE_VARIABLES:
        if name in master.hydra.job.env_set.keys() and name not in master.hydra.job.env_copy:  # noqa: SIM118
            raise BadInput(
                f"hydra.job.env_set.{name} comes too late: the store is chosen before a job "
                "starts. Set tracking.uri or tracking.experiment."
            )


def has_output_folder(master: DictConfig, kind: str) -> bool:
    """Whether `hydra.run.dir` or `hydra.sweep.dir` is set. The value is not resolved here."""
    node = master.hydra[kind]
    return OmegaConf.is_interpolation(node, "dir") or bool(node.dir)


def refuse_unknown_keys(master: DictConfig, section: str, known: Collection[str]) -> None:
    """Hydra itself would accept an unknown key that is given with a `+`, and then ignore it."""
    for key in OmegaConf.select(master, section):
        if key not in known:
            raise BadInput(
                f"There is no setting {section}.{shortened(str(key))}. --cfg hydra lists them."
            )
