"""`perceptron resume`."""

from argparse import Namespace
from collections.abc import Sequence

from pipeline import compose
from pipeline.commands import options, running, summaries, terminal
from pipeline.experiments import sweeps as driver
from pipeline.launch.launchers import Launcher
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, shortened
from pipeline.tracking import lookup, runs, stored
from pipeline.tracking.records import PARENT, PROCESS, USER, this_user
from pipeline.tracking.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(overrides, also=("hydra",))
    composer = compose.Composer(compose.parse_flags(overrides))
    with open_store(tracking, write=True) as store:
        run = lookup.find(store, arguments.run)
        if PARENT in run.tags:
            run = store.get(run.tags[PARENT])
        if run.finished:
            terminal.say(f"{run.id[:8]} has finished: there is nothing to resume.")
            return 0
        if run.status == "RUNNING" and not arguments.force:
            host, pid = [*run.tags.get(PROCESS, "").split(), "?", "?"][:2]
            raise BadInput(
                f"{run.id[:8]} is still running, in process {pid} on {host}. If that is gone, "
                "add --force."
            )
        if run.tags.get(USER) != this_user() and not arguments.force:
            raise BadInput(
                f"{run.id[:8]} belongs to {shortened(run.tags.get(USER, 'someone else'))}. Make "
                "your own with `perceptron rerun`, or add --force."
            )
        experiment_id = store.usable(run.experiment_id)
        if not run.is_sweep:  # it keeps no checkpoints, and starts over
            config = stored.config(store, run)
            if run.stored_status == "RUNNING":
                runs.close(store, run, "KILLED")
            running.one(store, config, run.name, experiment_id, overrides, run.id)
            return 0
        launcher = Launcher(composer.master, store.uri)
        with running.watched(overrides):
            report, count = driver.resume(store, launcher, run)
        terminal.warn(f"Ran {counted(count, 'job')} that had not finished.")
        return summaries.of_sweep(report, store.place(run), overrides)
