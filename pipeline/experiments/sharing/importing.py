"""Adding an exported file to a store, once however often it is asked for."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from pipeline.config import Tracking
from pipeline.experiments import describing
from pipeline.experiments.sharing import archive, exporting, limits, links, redaction
from pipeline.experiments.sharing.archive import Archive
from pipeline.runs.stored_run import IMPORTED, KIND, PARENT, RERUN_OF, StoredRun
from pipeline.runtime import interrupts, progress
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened
from pipeline.store import copying, imported_data, lifecycle, lookup, sqlite
from pipeline.store.copying import IMPORTING, Whole
from pipeline.store.loading import PLAN, WEIGHTS
from pipeline.store.store import Store, open_store


@dataclass(frozen=True)
class Imported:
    run: StoredRun  # or the sweep, as it is in this store
    added: int  # runs, the sweep's own among them
    added_data: bool  # to a run that had come without it


def import_file(path: Path, tracking: Tracking) -> Imported:
    """Nothing is written until all of the file has been read, and agrees with what is here."""
    with archive.reading(path) as file:
        records: list[StoredRun] = []
        for run_id in file.ids:
            progress.report("Reading", len(records), len(file.ids))
            records.append(file.read(run_id).record)
        with open_store(tracking, create=True) as store, _alone(store):
            done = _import(store, file)
    head, *jobs = records
    said, found = head.metrics.get("sweep/finished", 0), sum(job.finished for job in jobs)
    if found < said:  # some were deleted before it was exported, or taken out since
        progress.tell(
            f"{path.name} says that {said:,.0f} of its jobs finished, but it came with {found:,}."
        )
    return done


def _alone(store: Store) -> AbstractContextManager[object]:
    """Two imports at once would each find nothing here."""
    if not store.database:
        return nullcontext()
    return FileLock(sqlite.artifact_root(store.database) / ".import.lock")


def _import(store: Store, file: Archive) -> Imported:
    imported, first = links.imported(store), file.read(file.ids[0])
    here = _already_here(store, file, imported)
    arrived = {old: run for old, run in here.items() if IMPORTING not in run.tags}
    outward, added_data = links.outward(imported), False
    for done, (old, run) in enumerate(arrived.items()):
        progress.report("Comparing", done, len(arrived))
        ours = exporting.travelling(copying.read(store, run), outward, is_head=old == file.ids[0])
        _check_same(run, ours, file.read(old))

    head = here.get(first.record.id)
    missing = [old for old in file.ids if old not in arrived]
    if head and first.record.id in arrived:
        added_data = _add_data(store, head, first)
        if not missing:
            return Imported(head, 0, added_data)

    inward = links.inward([*imported, *here.values()])
    if original := lookup.by_id(store, first.record.tags.get(RERUN_OF, first.record.id)):
        inward.add(original.id, original)  # which tells its experiment
    if head and head.is_sweep:
        experiment_id = store.usable(head.experiment_id)
    else:
        experiment_id = store.experiment_id()
    adding = _Adding(store, experiment_id, inward)
    if not first.record.is_sweep:
        head = adding.run(first, head)
    elif head and first.record.id in arrived:
        adding.jobs(file, missing, here)
    else:
        with adding.opened(first.record, head) as head:
            adding.jobs(file, missing[1:], here)
            adding.close(head, first)
    _mend_reruns(store, imported, set(missing), inward)
    if head.is_sweep:  # its description links to views of its jobs, which the experiment keeps
        with suppress(BadInput):  # its plan is damaged, which `verify` and `compare` will say
            describing.refreshed(store, store.get(head.id))
    return Imported(store.get(head.id), len(missing), added_data)


def _already_here(
    store: Store, file: Archive, imported: Sequence[StoredRun]
) -> dict[str, StoredRun]:
    """By their ids in the file. What was deleted is not here."""
    old = file.ids[0]
    candidates = [run for run in imported if links.first_id(run) == old]
    for head in filter(None, [lookup.by_id(store, old), *candidates]):
        sweep = lookup.by_id(store, head.tags[PARENT]) if PARENT in head.tags else None
        if KIND in head.tags and not head.deleted and not (sweep and sweep.deleted):
            jobs = {links.first_id(job): job for job in lookup.attempts(store, head)}
            return {old: head} | {job: jobs[job] for job in file.ids[1:] if job in jobs}
    return {}


def _check_same(run: StoredRun, ours: Whole, theirs: Whole) -> None:
    then, now = _facts(ours), _facts(theirs)
    # The data and the model may have come with only one of the two.
    optional = {name for name in then.keys() ^ now.keys() if name.startswith(imported_data.FOLDER)}
    names = (then.keys() | now.keys()) - optional
    changed = sorted(name for name in names if then.get(name) != now.get(name))
    models = [whole.contents.model for whole in (ours, theirs)]
    if len({model.get(WEIGHTS) for model in models if model}) > 1:
        changed.append("its MLflow model")
    if changed:
        raise BadInput(
            f"It has another version of {run.id[:8]} ({shortened(run.name)}), which is here "
            f"already: they differ in {listed(changed, 3)}. Nothing was added. Import it into "
            "another store with tracking.uri=…, or first delete the one here in the UI."
        )


def _facts(whole: Whole) -> dict[str, object]:
    """All but the name and the free text, which people edit in the UI."""
    run, contents = whole
    curves: dict[str, list[tuple[int, float]]] = {}
    for step, values in contents.points:
        for name, value in values.items():
            curves.setdefault(name, []).append((step, value))
    return {
        "its status": run.stored_status,
        "its start": run.started,
        **{key: value for key, value in run.params.items() if redaction.is_of_config(key)},
        **{f"the tag {key}": value for key, value in run.tags.items() if redaction.is_fact(key)},
        **{name: json.dumps(curve) for name, curve in curves.items()},  # as text, NaN equals NaN
        **{
            name: file
            for name, file in contents.files.items()
            if not limits.passes_for_a_model(name)
        },
    }


def _add_data(store: Store, head: StoredRun, whole: Whole) -> bool:
    data = imported_data.among(whole.contents.files)
    if not data or IMPORTED not in head.tags:
        return False
    lacking = data.keys() - copying.read(store, head).contents.files.keys()
    store.write(head.artifact_uri, {name: data[name] for name in lacking})
    return bool(lacking)


@dataclass(frozen=True)
class _Adding:
    store: Store
    experiment_id: str
    inward: links.Links

    def jobs(self, file: Archive, ids: Sequence[str], here: dict[str, StoredRun]) -> None:
        for done, old in enumerate(ids):
            progress.report("Importing", done, len(ids))
            self.run(file.read(old), here.get(old))

    def run(self, whole: Whole, broken_off: StoredRun | None) -> StoredRun:
        if broken_off:  # to fill it again would double its curves
            copying.discard(self.store, broken_off)
        with self.opened(whole.record, None) as run:
            self.close(run, whole)
        return run

    @contextmanager
    def opened(self, old: StoredRun, run: StoredRun | None) -> Iterator[StoredRun]:
        """A sweep that was broken off is taken up as `run`, since its jobs have its id."""
        try:
            with interrupts.deferred():
                tags = old.tags | self.inward.tags(old.tags, self.experiment_id)
                run = run or copying.begin(self.store, self.experiment_id, replace(old, tags=tags))
            self.inward.add(old.id, run)
            yield run
        except BaseException:
            if run:
                copying.abandon(self.store, run)
            raise

    def close(self, run: StoredRun, whole: Whole) -> None:
        copying.finish(self.store, run, self.inward.followed(whole, self.experiment_id))


def _mend_reruns(
    store: Store, earlier: Sequence[StoredRun], new: set[str], to: links.Links
) -> None:
    """Those that came before their originals now find them."""
    for run in earlier:
        if run.tags.get(RERUN_OF) in new and IMPORTING not in run.tags:
            if run.is_sweep:
                store.write(run.artifact_uri, {PLAN: to.file(store.read(run, PLAN))})
            lifecycle.log(store, run, tags=to.tags(run.tags, run.experiment_id))
