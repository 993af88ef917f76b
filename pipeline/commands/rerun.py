"""`perceptron rerun`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence

from pipeline import compose
from pipeline.commands import options, running, terminal
from pipeline.experiments import reruns, single, sweeps
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed
from pipeline.tracking import lookup, stored
from pipeline.tracking.store import open_store


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    tracking = options.tracking(overrides, also=("",))
    composer = compose.Composer(compose.parse_flags(overrides, ["rerun", arguments.run]))
    # Here `tracking.experiment` says where the new run goes, not where to look.
    with open_store(tracking.model_copy(update={"experiment": None}), write=True) as store:
        old = lookup.find(store, arguments.run)
        jobs = list(lookup.jobs(store, old).values()) if old.is_sweep else []
        olds = [job for job in jobs if job.finished] if old.is_sweep else [old]
        if not olds:
            raise BadInput(
                f"No job of that sweep has finished. Try: perceptron resume {old.id[:8]}"
            )
        before = [stored.config(store, run) for run in olds]
        configs = composer.vary_all(before)
        varied = list(map(reruns.variations, before, configs))
        store.experiment = tracking.experiment
        experiment_id = (
            store.experiment_id() if store.experiment else store.usable(old.experiment_id)
        )
        name = tracking.name or reruns.name(old, configs[0], any(varied))
        if old.is_sweep:
            plan = [stored.Planned(c, run.id) for c, run in zip(configs, olds, strict=True)]
            with running.watched(overrides):
                report = sweeps.start(store, composer, plan, name, experiment_id, old.id)
            status = running.tell_sweep(report, overrides)
            news = report.finished
        else:
            with running.watched(overrides):
                done = single.start(store, composer, configs[0], name, experiment_id, old.id)
            status, news = running.tell_run(done), {0: store.get(done.record.id)}

        if any(varied):
            changes = listed(dict.fromkeys(change for job in varied for change in job))
            terminal.say(
                f"A variation of {old.id[:8]}, with {changes}: there is nothing to verify."
            )
            return status
        causes = defaultdict(list)
        for index, run in enumerate(olds):
            found = reruns.differences(store, run, news[index]) if index in news else ["it failed"]
            if found:
                causes[tuple(found)].append(run.id[:8])
    for found_in_all, ids in causes.items():
        terminal.say(f"differs from {listed(ids)}:")
        for cause in found_in_all:
            terminal.say(f"  {cause}")
    if old.is_sweep and not old.finished:
        terminal.warn(f"{old.id[:8]} is {old.status}, so only its finished jobs were run again.")
    if not causes:
        what = f" for {counted(len(olds), 'job')}" if old.is_sweep else ""
        terminal.say(f"identical: the data and the weights match {old.id[:8]} bit for bit{what}")
    return int(bool(causes))
