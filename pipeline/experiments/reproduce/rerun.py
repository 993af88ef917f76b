"""Running a stored run or sweep again: to verify it or, with other values, as a variation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.config import Config, Tracking
from pipeline.experiments import describing, single
from pipeline.experiments.reproduce import job_groups, run_checks
from pipeline.experiments.reproduce.job_groups import DIFFERS, IDENTICAL, JobGroups, JobPair
from pipeline.experiments.sweep import sweeps
from pipeline.hydra_app import compose
from pipeline.runs import text_files
from pipeline.runs.run_files import DATA, PROOF, Planned
from pipeline.runs.stored_run import ABOUT_THE_SPLIT, RERUN_OF, SPLIT, VERIFIED, VERIFIES, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.store import lifecycle, loading, lookup
from pipeline.store.store import Store
from pipeline.validation import can_change_model

TEST_PATH = "dataset.test_path"
NOT_FINISHED = ("did not finish this time", "did not finish this time")


@dataclass(frozen=True)
class Rerun:
    original: StoredRun
    outcome: sweeps.FinishedSweep | single.FinishedRun
    changes: list[str]  # the overrides that make it a variation, which has nothing to verify
    jobs: JobGroups | None = None  # each original beside its rerun. None for a variation
    left_out: int = 0  # how many jobs of the original had no result to verify
    unchecked: list[str] = field(default_factory=list)  # what could not be compared


def rerun(
    store: Store, old: StoredRun, reference: str, overrides: Sequence[str], tracking: Tracking
) -> Rerun:
    """Runs `old` again. `reference` is the word by which the user named it.

    `tracking` says where the new run goes. By default that is beside the old one.
    """
    composer = compose.Composer(compose.parse_flags(overrides, ["rerun", reference]))
    before = _jobs(store, old) if old.is_sweep else [Planned(loading.config(store, old), old.id)]
    configs = composer.vary_all([planned.config for planned in before])
    pairs = list(zip(before, configs, strict=True))
    changes = list(dict.fromkeys(c for job, new in pairs for c in _changes(job.config, new)))
    plan = [Planned(_with_guesses_reset(job.config, new), job.rerun_of) for job, new in pairs]
    if changes:  # jobs that differed only in what was overridden are now the same
        distinct = {job.config.model_dump_json(): job for job in reversed(plan)}
        plan, original, tags = list(reversed(distinct.values())), old, {}
    else:
        firsts = [lookup.first_original(store, store.get(str(job.rerun_of))) for job in plan]
        plan = [Planned(job.config, first.id) for job, first in zip(plan, firsts, strict=True)]
        original, tags = lookup.first_original(store, old), {VERIFIES: "true"}

    store.experiment = tracking.experiment
    experiment_id = store.experiment_id() if store.experiment else store.usable(old.experiment_id)
    name = tracking.name or _name(old, configs[0], bool(changes))
    outcome: sweeps.FinishedSweep | single.FinishedRun
    if old.is_sweep:
        outcome = sweeps.start(store, composer, plan, name, experiment_id, original.id, tags)
        finished = outcome.finished
    else:
        config = plan[0].config
        outcome = single.start(store, composer, config, name, experiment_id, original.id, tags)
        finished = {0: outcome.record}
    if changes:
        return Rerun(original, outcome, changes)

    # A job whose rerun did not finish gets an empty run, whose `causes` say so.
    reruns = [(first, finished.get(n, StoredRun())) for n, first in enumerate(firsts)]
    _mark_verified(store, reruns)
    if isinstance(outcome, sweeps.FinishedSweep) and original.is_unverified:
        jobs = lookup.jobs(store, original).values()
        confirmed = sum(job.finished and not job.is_unverified for job in jobs)
        present = sum(job.finished for job in jobs)
        claimed = original.metrics.get("sweep/finished", 0)
        if confirmed == max(present, claimed):
            lifecycle.log(store, original, tags={VERIFIED: outcome.sweep.id})
        describing.refreshed(store, store.get(original.id))
    planned = len(loading.plan(store, original)) if old.is_sweep else 1
    return Rerun(
        original,
        outcome,
        changes=[],
        jobs=_job_groups(plan, reruns),
        left_out=max(0, planned - len(plan)),
        unchecked=list(dict.fromkeys(text for _, new in reruns for text in new.unchecked)),
    )


def _job_groups(
    plan: Sequence[Planned], reruns: Sequence[tuple[StoredRun, StoredRun]]
) -> JobGroups:
    pairs = []
    for job, (old, new) in zip(plan, reruns, strict=True):
        state = NOT_FINISHED if not new.finished else DIFFERS if new.causes else IDENTICAL
        settings = job_groups.settings_of(job.config, old)
        pairs.append(JobPair(settings, old, new, state, next(iter(new.causes), "")))
    return JobGroups(pairs, job_groups.swept_keys([pair.settings for pair in pairs]))


def _mark_verified(store: Store, reruns: Sequence[tuple[StoredRun, StoredRun]]) -> None:
    """Marks each imported run whose rerun has confirmed all of its results.

    The notes on its data, split and proof were the sender's words, so the rerun's take their place.
    """
    for imported, new in reruns:
        unchecked = (imported.metrics.keys() & new.unchecked) - run_checks.PCA.keys()
        if not imported.is_unverified or new.causes or unchecked:
            continue
        notes = {DATA, PROOF, *text_files.ALL}.intersection(
            store.file_names(imported), store.file_names(new)
        )
        store.write(imported.artifact_uri, {name: store.read(new, name) for name in notes})
        split = {tag: new.tags[tag] for tag in ABOUT_THE_SPLIT if tag in new.tags}
        lifecycle.log(store, imported, tags={SPLIT: "", **split, VERIFIED: new.id})
        describing.refreshed(store, store.get(imported.id))


def _jobs(store: Store, sweep: StoredRun) -> list[Planned]:
    """Returns the finished jobs and, if the sweep is a rerun, those that it failed to verify."""
    runs, jobs = lookup.jobs(store, sweep), []
    is_rerun = RERUN_OF in sweep.tags and VERIFIES in sweep.tags and not sweep.is_imported
    unverified = loading.plan(store, sweep) if is_rerun else []
    for position in sorted({*runs, *range(len(unverified))}):
        if position in runs and runs[position].finished:
            jobs.append(Planned(loading.config(store, runs[position]), runs[position].id))
        elif position < len(unverified) and unverified[position].rerun_of:
            jobs.append(unverified[position])
    if not jobs:
        raise BadInput(f"No job of that sweep has finished. Try: perceptron resume {sweep.id[:8]}")
    return jobs


def _changed_params(old: Config, new: Config) -> list[str]:
    """Returns the keys with a new value, and the arguments and tuned keys that are gone."""
    before, now = old.params(), new.params()
    gone = [key for key in before if key not in now and (".tune." in key or ".params." in key)]
    return gone + [key for key, value in now.items() if before.get(key) != value]


def _changes(old: Config, new: Config) -> list[str]:
    """Returns the changes that make `new` another experiment, as overrides."""
    before, now = old.params(), new.params()
    # A new path may lead to the same data, but a file that is added or taken away changes the data.
    changed = [
        key
        for key in _changed_params(old, new)
        if can_change_model(key) or (key == TEST_PATH and "null" in (before.get(key), now[key]))
    ]
    return [f"{key}={now[key]}" if key in now else f"~{key}" for key in changed]


def _with_guesses_reset(old: Config, new: Config) -> Config:
    """Returns `new`, with the old run's guesses reset if the label or the file has changed."""
    changed = [key for key in _changed_params(old, new) if key.startswith("dataset.")]
    dataset = new.dataset.after_changing(key.removeprefix("dataset.") for key in changed)
    return new.model_copy(update={"dataset": dataset})


def _name(old: StoredRun, config: Config, is_variation: bool) -> str:
    """A rerun gets a name of its own, or the old run's name would fit two runs."""
    if is_variation:
        return f"{old.name}-variation" if old.is_sweep else f"{config.run_name}-variation"
    return f"{old.name.removesuffix('-rerun')}-rerun"
