"""The Hydra config of one job. `${hydra:…}`, callbacks and output folders need it."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from pipeline.hydra_app.compose.quoting import escaped
from pipeline.hydra_app.compose.settings import has_output_folder
from pipeline.runtime.secrets import without_secret

# Hydra's own default folders, used if a setting needs a folder and the user has named none.
DEFAULT_FOLDERS = {
    "run": "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}",
    "sweep": "multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}",
}


def job_config(
    master: DictConfig, plain: Mapping[str, Any], words: Sequence[str], number: int | None
) -> DictConfig:
    """Returns a job's Hydra config. `number` is its place in a sweep, or None for a single run."""
    config, words = OmegaConf.masked_copy(master, "hydra"), list(map(without_secret, words))
    OmegaConf.copy_cache(master, config)  # so that `${now:…}` is one moment for all jobs
    hydra, job = config.hydra, config.hydra.job
    with open_dict(config):
        config.update(copy.deepcopy(plain))
        hydra.overrides.task = [literal(word) for word in words]
        for key, _, value in (word.lstrip("+").partition("=") for word in words):
            if key in hydra.runtime.choices:
                hydra.runtime.choices[key] = value
    hydra.mode = RunMode.RUN if number is None else RunMode.MULTIRUN
    form = job.config.override_dirname
    named = [word for word in words if word.lstrip("+~").partition("=")[0] not in form.exclude_keys]
    job.override_dirname = literal(form.item_sep.join(sorted(named)).replace("=", form.kv_sep))
    if number is not None:
        job.id, job.num = str(number), number
    kind = "run" if number is None else "sweep"
    if not has_output_folder(config, kind):
        hydra[kind].dir = DEFAULT_FOLDERS[kind]
    with current(config):
        inside = "" if number is None else hydra.sweep.subdir
        folder = Path(hydra.runtime.cwd, Path(hydra[kind].dir).expanduser(), inside)
    hydra.runtime.output_dir = literal(str(folder))
    OmegaConf.copy_cache(config, master)
    return config


@contextmanager
def current(config: DictConfig) -> Iterator[None]:
    """Makes the config the one that `HydraConfig.get()` and `${hydra:…}` read."""
    holder = HydraConfig.instance()
    before = holder.cfg
    holder.set_config(config)
    try:
        yield
    finally:
        holder.cfg = before
        OmegaConf.set_readonly(config.hydra, False)


def literal(value: Any) -> Any:
    """Returns the value with `${` escaped, so that OmegaConf will not interpolate it."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return escaped(value) if isinstance(value, str) else value
