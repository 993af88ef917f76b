"""The table of launchers: for each choice of `hydra/launcher`, our class that does its work."""

from pipeline.hydra_app.compose import Composer
from pipeline.hydra_app.compose.conf import using_hydra
from pipeline.hydra_app.launch.base import Basic, Launcher, Site
from pipeline.hydra_app.launch.clusters import Ray, Slurm, SubmititLocal
from pipeline.hydra_app.launch.process_pool import Joblib
from pipeline.runtime.errors import BadInput

LAUNCHERS: dict[str, type[Launcher]] = {  # by the name of Hydra's class
    "BasicLauncher": Basic,
    "JoblibLauncher": Joblib,
    "RayLauncher": Ray,
    "LocalLauncher": SubmititLocal,
    "SlurmLauncher": Slurm,
}


def chosen(composer: Composer, site: Site) -> Launcher:
    with using_hydra():
        name = composer.master.hydra.launcher._target_.rpartition(".")[2]
        if name not in LAUNCHERS:
            raise BadInput(
                "Choose one of these for hydra/launcher: basic, joblib, ray, submitit_local, "
                "submitit_slurm."
            )
        return LAUNCHERS[name](composer.master, site)
