"""From `hydra/launcher` to the class that does its work."""

from pipeline.compose import Composer
from pipeline.compose.guards import explained
from pipeline.launch.base import Basic, Launcher, Site
from pipeline.launch.cores import Joblib
from pipeline.launch.plugins import Ray, Slurm, SubmititLocal
from pipeline.runtime.errors import BadInput

LAUNCHERS: dict[str, type[Launcher]] = {  # by the name of Hydra's class
    "BasicLauncher": Basic,
    "JoblibLauncher": Joblib,
    "RayLauncher": Ray,
    "LocalLauncher": SubmititLocal,
    "SlurmLauncher": Slurm,
}


def chosen(composer: Composer, site: Site) -> Launcher:
    with explained():
        name = composer.master.hydra.launcher._target_.rpartition(".")[2]
        if name not in LAUNCHERS:
            raise BadInput(
                "Choose one of these for hydra/launcher: basic, joblib, ray, submitit_local, "
                "submitit_slurm."
            )
        return LAUNCHERS[name](composer.master, site)
