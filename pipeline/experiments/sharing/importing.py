"""Adding an exported file to a store, once however often it is asked for."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config import Tracking, is_config_key
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import describing
from pipeline.experiments.reproduce import consistency, sweep_checks
from pipeline.experiments.sharing import archive, exporting, limits, links, redaction
from pipeline.experiments.sharing.archive import Archive
from pipeline.model import Model
from pipeline.reports.comparison import comparison
from pipeline.reports.text import description
from pipeline.runs import mlflow_model, run_files, stored_run, text_files
from pipeline.runs.run_files import PLAN, PREDICTIONS, WEIGHTS
from pipeline.runs.stored_run import (
    ABOUT_THE_SPLIT,
    DESCRIPTION,
    IMPORTING,
    PARENT,
    RERUN_OF,
    TRIALS,
    StoredRun,
)
from pipeline.runtime import interrupts, plugins, progress
from pipeline.runtime.errors import BadInput, describe
from pipeline.runtime.processes import this_process
from pipeline.runtime.text import listed, shortened
from pipeline.store import lifecycle, lookup
from pipeline.store.store import Store, open_store


@dataclass(frozen=True)
class Imported:
    run: StoredRun  # the run or the sweep, as it is in this store
    added: int  # how many runs were added, the sweep's parent among them
    added_data: bool  # the run was here already, but had come without its data


def import_file(path: Path, tracking: Tracking) -> Imported:
    """Nothing is written until all of the file is checked, and agrees with what is here."""
    with archive.reading(path) as file:
        head, *jobs = _checked_runs(file)
        with open_store(tracking, create=True) as store, store.lock("import"):
            # Without the lock, two imports of one file would each find that it is not here yet.
            done = _import(store, file)
    said, found = head.metrics.get("sweep/finished", 0), sum(job.finished for job in jobs)
    if found < said:  # some jobs were deleted before the export, or taken out of the file since
        progress.tell(
            f"{path.name} says that {said:,.0f} of its jobs finished, but it came with {found:,}."
        )
    return done


def _import(store: Store, file: Archive) -> Imported:
    imported, first = lookup.imported(store), file.load(file.ids[0])
    here = _already_here(store, file, imported)
    complete = {old: run for old, run in here.items() if IMPORTING not in run.tags}
    first_ids = links.to_first_ids(imported)
    for done, (old, run) in enumerate(complete.items()):
        progress.report("Comparing", done, len(complete))
        ours = exporting.as_exported(store.load(run), first_ids, is_head=old == first.id)
        _check_same(run, ours, file.load(old))
    head, missing = here.get(first.id), [old for old in file.ids if old not in complete]
    added_data = first.id in complete and _add_data(store, complete[first.id], first)
    if head and not missing:
        return Imported(head, 0, added_data)

    is_known_sweep = head and head.is_sweep
    experiment = (
        store.experiment_for_jobs(head) if head and is_known_sweep else store.experiment_id()
    )
    writer = _Writer(store, experiment, links.to_local_ids([*imported, *here.values()]))
    if not first.is_sweep:
        head = writer.add_run(first, head)
    elif head and first.id in complete:
        writer.add_jobs(file, missing, here)
    else:
        with writer.opened(first, head) as head:
            writer.add_jobs(file, missing[1:], here)
            writer.fill(head, first)
    _link_earlier_reruns(store, imported, set(missing), writer.local_ids)
    if head.is_sweep:  # its summary and its description are made again from the jobs that came
        describing.refreshed(store, store.get(head.id))
    return Imported(store.get(head.id), len(missing), added_data)


def _already_here(
    store: Store, file: Archive, imported: Sequence[StoredRun]
) -> dict[str, StoredRun]:
    """Returns the file's runs that the store has and has not deleted, by their ids in the file."""
    old = file.ids[0]
    candidates = [run for run in imported if links.first_id(run) == old]
    for head in filter(None, [lookup.by_id(store, old), *candidates]):
        sweep = lookup.by_id(store, head.tags[PARENT]) if PARENT in head.tags else None
        is_deleted = head.deleted or (PARENT in head.tags and (not sweep or sweep.deleted))
        if stored_run.KIND in head.tags and not is_deleted:
            jobs = {links.first_id(job): job for job in lookup.attempts(store, head)}
            return {old: head} | {job: jobs[job] for job in file.ids[1:] if job in jobs}
    return {}


def _check_same(run: StoredRun, ours: StoredRun, theirs: StoredRun) -> None:
    then, now = _facts(ours), _facts(theirs)
    # The data may have come with only one of the two.
    optional = {name for name in then.keys() ^ now.keys() if name.startswith(run_files.PACKED)}
    names = (then.keys() | now.keys()) - optional
    if changed := sorted(name for name in names if then.get(name) != now.get(name)):
        raise BadInput(
            f"It has another version of {run.id[:8]} ({shortened(run.name)}), which is here "
            f"already: they differ in {listed(changed, 3)}. Nothing was added. Import it into "
            "another store with tracking.uri=…, or first delete the one here in the UI."
        )


def _facts(run: StoredRun) -> dict[str, object]:
    """Returns all of a run but what people edit in the UI, and what this store makes again."""

    def is_made_again(name: str) -> bool:
        is_summary = run.is_sweep and (name.startswith("summary.") or name.endswith(".png"))
        return is_summary or name in (run_files.DATA, run_files.PROOF, *text_files.ALL)

    tags = [key for key in run.tags if redaction.is_fact(key) and key not in ABOUT_THE_SPLIT]
    files = [n for n in run.files if not (is_made_again(n) or limits.is_mlflow_model_file(n))]
    return {
        "its status": run.stored_status,
        "its start": run.started,
        **{key: value for key, value in run.params.items() if is_config_key(key)},
        **{f"the tag {key}": run.tags[key] for key in tags},
        **{name: json.dumps(curve) for name, curve in run.curves.items()},  # so NaN equals NaN
        **{name: run.files[name] for name in files},
    }


def _add_data(store: Store, here: StoredRun, from_file: StoredRun) -> bool:
    data = run_files.packed_among(from_file.files)
    if not data or not here.is_imported:
        return False
    lacking = data.keys() - set(store.file_names(here))
    store.write(here.artifact_uri, {name: data[name] for name in lacking})
    return bool(lacking)


@dataclass(frozen=True)
class _Writer:
    store: Store
    experiment_id: str
    local_ids: links.IdMap

    def add_jobs(self, file: Archive, ids: Sequence[str], here: dict[str, StoredRun]) -> None:
        for done, old in enumerate(ids):
            progress.report("Importing", done, len(ids))
            self.add_run(file.load(old), here.get(old))

    def add_run(self, old: StoredRun, incomplete: StoredRun | None) -> StoredRun:
        if incomplete:  # filling it again would double its curves
            self.store.delete(incomplete)
        with self.opened(old, None) as run:
            self.fill(run, old)
        return run

    @contextmanager
    def opened(self, old: StoredRun, run: StoredRun | None) -> Iterator[StoredRun]:
        """Gives an empty run that stands for `old`, and that ends KILLED if the block breaks off.

        An incomplete sweep is taken up again as `run`, because its jobs already have its id.
        """
        tags = self.local_ids.applied_to(old).tags
        tags.pop(DESCRIPTION, None)
        tags |= {stored_run.IMPORTED: old.id, IMPORTING: "true", stored_run.PROCESS: this_process()}
        try:
            with interrupts.deferred():
                run = run or lifecycle.create(
                    self.store, self.experiment_id, old.name, tags, None, old.started
                )
            self.local_ids.add(old.id, run.id)
            yield run
        except BaseException:
            with lifecycle.last_try():
                if run and IMPORTING in self.store.get(run.id).tags:
                    lifecycle.close(self.store, run, "KILLED")
            raise

    def fill(self, run: StoredRun, old: StoredRun) -> None:
        """The run's status is written once all else is stored."""
        new = replace(self.local_ids.applied_to(old), model=_rebuilt_model(old))
        note = description.as_senders_note(new.tags.pop(DESCRIPTION, ""))
        new |= StoredRun(tags={DESCRIPTION: note} if note else {})
        if not old.is_sweep:
            here = replace(run | new, stored_status=old.stored_status)
            new |= StoredRun(tags=describing.of_run(here))
        if run.metrics:  # an import that broke off left these, and MLflow would store them twice
            rest = {name: curve for name, curve in new.curves.items() if name not in run.metrics}
            new = replace(new, curves=rest)
        if old.tested_on_training:  # the Models page must not rank it, though it may lack the tag
            run |= StoredRun(tags={stored_run.TESTED_ON: "training"})
        lifecycle.fill(self.store, run, new)
        lifecycle.close(self.store, run, old.stored_status, ended=old.ended)
        self.store.untag(run, IMPORTING)


def _rebuilt_model(run: StoredRun) -> dict[str, bytes] | None:
    """MLflow runs the code in a model that it loads. So only the file's weights are used."""
    if not run.model or not run.finished:
        return None
    plugin = plugins.current() if run.plugin_of_model else None
    if run.plugin_of_model and not (plugin and plugin.sha256 == run.plugin_of_model):
        progress.tell(
            f"Run {run.id[:8]} is imported without its MLflow model, which would run its plugin. "
            "To keep the model, name that file with --plugin when you first import the run."
        )
        return None
    return mlflow_model.files(Model.from_bytes(run.files[WEIGHTS]), run.files[WEIGHTS], plugin)


def _link_earlier_reruns(
    store: Store, earlier: Sequence[StoredRun], new_ids: set[str], local_ids: links.IdMap
) -> None:
    """Reruns that were imported before their originals now get the originals' ids in this store."""
    for run in earlier:
        if run.tags.get(RERUN_OF) in new_ids and IMPORTING not in run.tags:
            files = {PLAN: store.read(run, PLAN)} if run.is_sweep else {}
            linked = local_ids.applied_to(replace(run, files=files))
            store.write(run.artifact_uri, linked.files)
            lifecycle.log(store, run, tags={RERUN_OF: linked.tags[RERUN_OF]})
            describing.refreshed(store, store.get(run.id))


def _checked_runs(file: Archive) -> list[StoredRun]:
    """Returns the runs without their files. Raises BadInput if any is damaged or was edited."""
    try:
        return _read_and_check(file)
    except BadInput:
        raise
    except Exception as error:  # a damaged value can break any of the code that reads it
        interrupts.check()
        raise BadInput(f"It is damaged ({describe(error)}). Ask for it again.") from None


def _read_and_check(file: Archive) -> list[StoredRun]:
    runs: list[StoredRun] = []
    predictions = {}
    for run_id in file.ids:
        progress.report("Checking", len(runs), len(file.ids))
        run = file.load(run_id)
        if run.finished:
            _refuse(run, consistency.contradictions(run))
            if PREDICTIONS in run.files:
                predictions[run.id] = StoredPredictions.from_bytes(run.files[PREDICTIONS])
        describing.of_run(run)  # this raises an error if a value is damaged
        runs.append(replace(run, curves={}, files=run.files if run.is_sweep else {}, model=None))
    head, *jobs = runs
    # Whatever `compare` will ask of these runs is asked now, while a failure costs nothing.
    if head.is_sweep:
        sweep = sweep_checks.sweep_jobs(head, jobs)
        _refuse(head, list(sweep_checks.unplanned(sweep)))
        int(head.tags.get(TRIALS, 0))
        table = comparison.tabulate([sweep], [], predictions)
    else:
        table = comparison.tabulate([], [head] if head.finished else [], predictions)
    table.plain()
    table.notes()
    return runs


def _refuse(run: StoredRun, problems: list[str]) -> None:
    if problems:
        said = listed(problems, 2, 200)
        raise BadInput(f"Run {run.id[:8]} is damaged or was edited: {said}. Ask for it again.")
