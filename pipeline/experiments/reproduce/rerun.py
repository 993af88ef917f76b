"""Running a stored run or sweep again: to verify it or, with other values, as a variation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.config import Config, Tracking
from pipeline.experiments import comparing, describing, single
from pipeline.experiments.reproduce import originals
from pipeline.experiments.sweep import sweeps
from pipeline.hydra_app import compose
from pipeline.runs.run_files import DATA, Planned
from pipeline.runs.stored_run import RERUN_OF, SPLIT, VERIFIED, VERIFIES, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.store import lifecycle, loading, lookup
from pipeline.store.store import Store


@dataclass(frozen=True)
class Rerun:
    original: StoredRun
    outcome: sweeps.FinishedSweep | single.FinishedRun
    changes: list[str]  # that make it a variation, which has nothing to verify
    causes: dict[str, list[str]] = field(default_factory=dict)  # by the id of each that differs
    left_out: int = 0  # jobs of the original that had no result to verify
    unchecked: list[str] = field(default_factory=list)  # what could not be compared


def rerun(store: Store, word: str, overrides: Sequence[str], tracking: Tracking) -> Rerun:
    """`tracking` says where the new run goes. By default that is beside the old one."""
    composer = compose.Composer(compose.parse_flags(overrides, ["rerun", word]))
    old = comparing.find(store, word)
    before = _jobs(store, old) if old.is_sweep else [Planned(loading.config(store, old), old.id)]
    configs = composer.vary_all([planned.config for planned in before])
    pairs = list(zip(before, configs, strict=True))
    changes = list(dict.fromkeys(c for job, new in pairs for c in _changes(job.config, new)))
    plan = [Planned(_with_guesses_open(job.config, new), job.rerun_of) for job, new in pairs]
    if changes:  # jobs that differed only in what was overridden are now the same
        distinct = {job.config.model_dump_json(): job for job in reversed(plan)}
        plan, original, tags = list(reversed(distinct.values())), old, {}
    else:
        firsts = [originals.first(store, store.get(str(job.rerun_of))) for job in plan]
        plan = [Planned(job.config, first.id) for job, first in zip(plan, firsts, strict=True)]
        original, tags = originals.first(store, old), {VERIFIES: "true"}

    store.experiment = tracking.experiment
    experiment_id = store.experiment_id() if store.experiment else store.usable(old.experiment_id)
    name = tracking.name or _name(old, configs[0], bool(changes))
    outcome: sweeps.FinishedSweep | single.FinishedRun
    if old.is_sweep:
        outcome = sweeps.start(store, composer, plan, name, experiment_id, original.id, tags)
        news = outcome.finished
    else:
        outcome = single.start(
            store, composer, plan[0].config, name, experiment_id, original.id, tags
        )
        news = {0: outcome.record}
    if changes:
        return Rerun(original, outcome, changes)
    unfinished = ["its rerun did not finish"]
    causes = {
        first.id: news[n].causes if n in news else unfinished for n, first in enumerate(firsts)
    }
    differing = {run: found for run, found in causes.items() if found}
    planned = len(loading.plan(store, original)) if old.is_sweep else 1
    unchecked = list(dict.fromkeys(text for new in news.values() for text in new.unchecked))
    for n, first in enumerate(firsts):
        if first.is_unverified and first.id not in differing:
            _mark_verified(store, first, news[n])
    if isinstance(outcome, sweeps.FinishedSweep) and original.is_unverified:
        if not differing:
            lifecycle.log(store, original, tags={VERIFIED: outcome.sweep.id})
        describing.refreshed(store, store.get(original.id))
    return Rerun(original, outcome, [], differing, max(0, planned - len(plan)), unchecked)


def _mark_verified(store: Store, imported: StoredRun, rerun: StoredRun) -> None:
    """The notes on its data were the sender's words, so the rerun's own take their place."""
    tags = {VERIFIED: rerun.id} | {tag: rerun.tags[tag] for tag in [SPLIT] if tag in rerun.tags}
    if DATA in store.file_names(imported):
        store.write(imported.artifact_uri, {DATA: store.read(rerun, DATA)})
    lifecycle.log(store, imported, tags=tags)
    describing.refreshed(store, store.get(imported.id))


def _jobs(store: Store, sweep: StoredRun) -> list[Planned]:
    """The finished ones and, if the sweep is itself a rerun, those that it failed to verify."""
    runs, jobs = lookup.jobs(store, sweep), []
    is_rerun = RERUN_OF in sweep.tags and VERIFIES in sweep.tags
    unverified = loading.plan(store, sweep) if is_rerun else []
    for place in sorted({*runs, *range(len(unverified))}):
        if place in runs and runs[place].finished:
            jobs.append(Planned(loading.config(store, runs[place]), runs[place].id))
        elif place < len(unverified) and unverified[place].rerun_of:
            jobs.append(unverified[place])
    if not jobs:
        raise BadInput(f"No job of that sweep has finished. Try: perceptron resume {sweep.id[:8]}")
    return jobs


def _changed(old: Config, new: Config) -> dict[str, str]:
    before = old.params()
    return {key: value for key, value in new.params().items() if before.get(key) != value}


def _changes(old: Config, new: Config) -> list[str]:
    """Those that make `new` another experiment."""
    changed = _changed(old, new).items()
    return [f"{key}={value}" for key, value in changed if originals.can_change_model(key)]


def _with_guesses_open(old: Config, new: Config) -> Config:
    """What was chosen for the old label or file does not bind the new one."""
    keys = [
        key.removeprefix("dataset.") for key in _changed(old, new) if key.startswith("dataset.")
    ]
    return new.model_copy(update={"dataset": new.dataset.after_changing(keys)})


def _name(old: StoredRun, config: Config, is_variation: bool) -> str:
    """Not the old run's name, which would then be ambiguous."""
    if is_variation:
        return f"{old.name}-variation" if old.is_sweep else f"{config.run_name}-variation"
    return f"{old.name.removesuffix('-rerun')}-rerun"
