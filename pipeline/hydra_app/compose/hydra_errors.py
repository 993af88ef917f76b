"""A context for every use of Hydra. It restores Hydra's globals, and rewords its errors."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from pipeline.hydra_app.compose.hydra_internals import hydra_state
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened

EXTRAS = {"optuna": "optuna", "ray": "ray", "submitit_slurm": "slurm", "submitit_local": "slurm"}
_ONE_AT_A_TIME = threading.RLock()  # Hydra's parser and singletons are not made for threads


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's errors into ours."""
    try:
        with _ONE_AT_A_TIME, hydra_state:
            yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and option in EXTRAS:
            raise BadInput(
                f"{group}={option} needs the {EXTRAS[option]} extra. In the project's folder, "
                f"run `python scripts/setup {EXTRAS[option]}` or "
                f'`pip install ".[{EXTRAS[option]}]"`.'
            ) from None
        choices = f" Choose from: {listed(error.options)}." if error.options else ""
        raise BadInput(
            f"There is no {group or 'config'} named {shortened(option)}.{choices}"
        ) from None
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark
        where = f"{at.name}, line {at.line + 1}" if at else "A config"
        raise BadInput(f"{where} is not valid YAML: {error.problem}. Correct it.") from None
    except (HydraException, OmegaConfBaseException) as error:
        if key := re.match(r"Could not override '(hydra\.(launcher|sweeper)\.[\w.]+)'", str(error)):
            raise BadInput(
                f"This {key[2]} has no {key[1]}. Choose one that does with hydra/{key[2]}=…, or "
                "see its keys with --cfg hydra."
            ) from None
        lines = [line for line in str(error).splitlines() if line and line[0] != " "]
        reason = " ".join(line for line in lines[:2] if not line.startswith("See "))
        detail = str(error.__cause__ or "").partition("\n")[0]
        raise BadInput(
            f"{reason}: {detail}" if reason.startswith("Error") else reason or detail
        ) from None
