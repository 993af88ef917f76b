"""The settings of `hydra.sweeper`, other than those that define a search."""

from omegaconf import OmegaConf

from pipeline.hydra_app.compose import settings
from pipeline.hydra_app.compose.composer import Composer
from pipeline.hydra_app.compose.hydra_errors import explained
from pipeline.hydra_app.compose.masking import refusal
from pipeline.hydra_app.compose.ranges import MAX_JOBS
from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput

N_TRIALS = "hydra.sweeper.n_trials"


def max_batch_size(composer: Composer) -> int:
    """Returns how many jobs of a grid go to the launcher at a time."""
    if composer.is_search:
        return MAX_JOBS
    with explained():
        settings.only(composer.master, "hydra.sweeper", ["_target_", "params", "max_batch_size"])
        size = composer.master.hydra.sweeper.max_batch_size
    if size in (None, -1):
        return MAX_JOBS
    if size < 1:
        raise BadInput("hydra.sweeper.max_batch_size should be 1 or more, or null for all.")
    return int(size)


def study_name(composer: Composer) -> str | None:
    with explained():
        settings_text = OmegaConf.to_yaml(composer.master.hydra.sweeper)
        name: str | None = composer.master.hydra.sweeper.get("study_name")
    if name and secrets.masked(name, secrets.referenced_in(settings_text)) != name:
        raise refusal("hydra.sweeper.study_name")
    return name


def refuse_search(composer: Composer) -> None:
    """Refuses a sweeper for jobs that come from the store, as it would have nothing to choose."""
    if composer.is_search or composer.master.hydra.sweeper.get("params"):
        raise BadInput(
            "The jobs come from the store here, so there is no use for hydra/sweeper, "
            "hydra.sweeper.params or a recipe. Leave it out."
        )


def trials_wanted(composer: Composer) -> int | None:
    """Returns the typed number of trials for a stored search. No other setting can change."""
    keys = [o.key_or_group for o in composer.typed if o.key_or_group != "hydra/sweeper"]
    for key in keys:
        if key != N_TRIALS and key.startswith(("hydra.sweeper", "hydra/sweeper")):
            raise BadInput(f"A search goes on with its own {key}. Only {N_TRIALS} can change.")
    with explained():
        return int(composer.master.hydra.sweeper.n_trials) if N_TRIALS in keys else None
