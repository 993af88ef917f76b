"""Finds Perceptron Lab's runs in a store, which may also hold other programs' runs."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from pipeline.runs.stored_run import (
    IMPORTED,
    JOB,
    KIND,
    LAUNCH,
    PARENT,
    RERUN_OF,
    USER,
    VERIFIES,
    StoredRun,
    attempt_per_job,
)
from pipeline.runtime.errors import BadInput
from pipeline.runtime.processes import this_user
from pipeline.runtime.text import shortened
from pipeline.store.backend import Query
from pipeline.store.store import PAGE, Store
from pipeline.validation import can_change_model

MAX_LISTED = 10
SMALL_PAGE = 50  # the page size of a search that needs only its first few runs


def find(store: Store, word: str, for_model: bool = False) -> StoredRun:
    """Returns the run that a word names: its id, the start of its id, its name, or `last`."""
    if word == "last":
        if for_model:
            return _latest(store, "finished run outside a sweep", "run", "FINISHED")
        return _latest(store, "run")
    if re.fullmatch(r"[0-9a-f]{32}", word) and (run := _named_by_id(store, word)):
        return run
    named = Query(store.experiments(), name=word)
    found = store.search(named, SMALL_PAGE)
    # A short name such as `a` means the run of that name, though many ids start with it.
    is_name = len(word) < 8 and any(_visible(store, store.search(named, SMALL_PAGE)))
    if re.fullmatch(r"[0-9a-f]{1,31}", word.lower()) and not is_name:
        starting = Query(store.experiments(everywhere=True), id_prefix=word.lower())
        found = itertools.chain(found, store.search(starting, SMALL_PAGE))
    matches = list(itertools.islice(_visible(store, found), MAX_LISTED + 1))
    if not matches:
        inside = f" in {scope(store)}" if store.experiment else ""
        raise BadInput(f"There is no run {shortened(word)}{inside}. `perceptron runs` lists them.")
    if len(matches) > 1:
        raise _ambiguous(word, matches)
    return matches[0]


def scope(store: Store) -> str:
    """Returns "this store" or "the experiment NAME", for a message about a search."""
    return f"the experiment {shortened(store.experiment)}" if store.experiment else "this store"


def _ambiguous(word: str, matches: list[StoredRun]) -> BadInput:
    lines = [
        f"  {run.id}  {datetime.fromtimestamp(run.started / 1000):%Y-%m-%d %H:%M}  "
        f"{run.status}  {shortened(run.name)}"
        for run in matches[:MAX_LISTED]
    ]
    count = f"more than {MAX_LISTED}" if len(matches) > MAX_LISTED else len(matches)
    head = f"{shortened(word)} matches {count} runs. Give one of their ids:"
    return BadInput("\n".join([head, *lines]))


def _visible(store: Store, runs: Iterable[StoredRun]) -> Iterator[StoredRun]:
    """Yields each run once, but no job of a deleted sweep.

    The UI deletes a sweep without its jobs, and `mlflow gc` then removes the sweep altogether.
    """
    seen: set[str] = set()
    hidden: dict[str, bool] = {}
    for run in runs:
        parent = run.tags.get(PARENT, "")
        if parent and parent not in hidden:
            sweep = by_id(store, parent)
            hidden[parent] = not sweep or sweep.deleted
        if run.id not in seen and not hidden.get(parent):
            seen.add(run.id)
            yield run


def _latest(
    store: Store, what: str, kind: str | None = None, status: str | None = None
) -> StoredRun:
    """Returns the user's latest run outside a sweep. `what` names it in the error message."""
    tags = {USER: this_user()} | ({KIND: kind} if kind else {})
    query = Query(store.experiments(), tags, with_jobs=False, status=status)
    if run := next(store.search(query, 5), None):
        return run
    raise BadInput(
        f"You have no {what} in {scope(store)} yet. `perceptron runs` lists what it has."
    )


def latest_sweep(store: Store) -> StoredRun:
    return _latest(store, "sweep", "sweep")


def recent(store: Store, with_jobs: bool = False, page: int = PAGE) -> Iterator[StoredRun]:
    return _visible(store, store.search(Query(store.experiments(), with_jobs=with_jobs), page))


def attempts(
    store: Store,
    sweep: StoredRun,
    status: str | None = None,
    launch: str | None = None,
    ended_after: int | None = None,
    deleted: bool = False,
) -> list[StoredRun]:
    """Returns the runs of a sweep's jobs, the latest first. A job that was resumed has several."""
    tags = {PARENT: sweep.id, KIND: "job"} | ({LAUNCH: launch} if launch else {})
    query = Query(
        [sweep.experiment_id], tags, status=status, ended_after=ended_after, deleted=deleted
    )
    return list(store.search(query))


def jobs(store: Store, sweep: StoredRun) -> dict[int, StoredRun]:
    """Returns each job's finished run, or else its latest, by the job's position in the plan."""
    return attempt_per_job(attempts(store, sweep))


def imported(store: Store) -> list[StoredRun]:
    """Returns the imported runs of all experiments, the oldest first."""
    return list(store.search(Query(store.experiments(everywhere=True), has_tag=IMPORTED)))[::-1]


def deleted_jobs(store: Store, sweep: StoredRun) -> set[int]:
    """Returns the positions of the jobs whose runs were deleted, and that have no finished run.

    After `mlflow gc` a deleted run is gone. The counts that the sweep stored at its end then tell
    whether the jobs without a run had finished.
    """
    left = jobs(store, sweep)
    finished = {position for position, run in left.items() if run.finished}
    deleted = {int(run.tags[JOB]) for run in attempts(store, sweep, deleted=True)}
    absent = set(range(int(sweep.metrics.get("sweep/jobs", 0)))) - left.keys()
    if sweep.finished or sweep.metrics.get("sweep/finished", 0) - len(finished) >= len(absent):
        deleted |= absent
    return deleted - finished


def remaining_jobs(store: Store, runs: Sequence[StoredRun]) -> dict[str, int]:
    """Returns how many finished jobs are left, for each sweep that lost some after its end."""
    ended = [run for run in runs if run.is_sweep and "sweep/finished" in run.metrics]
    left = store.backend.count_finished_jobs(ended) if ended else {}
    return {run.id: left[run.id] for run in ended if left[run.id] < run.metrics["sweep/finished"]}


def by_id(store: Store, run_id: str) -> StoredRun | None:
    return store.backend.get(run_id)


def _named_by_id(store: Store, run_id: str) -> StoredRun | None:
    """Returns the run with this id, if any. Refuses a deleted run, and another program's."""
    run = by_id(store, run_id)
    if not run:
        return None
    if KIND not in run.tags:
        raise BadInput(
            f"Run {run_id} is not Perceptron Lab's. `perceptron runs` lists those that are."
        )
    sweep = by_id(store, run.tags[PARENT]) if PARENT in run.tags else None
    if PARENT in run.tags and not sweep:
        raise BadInput(f"Run {run_id[:8]} is a job of a sweep that was deleted for good.")
    for one in (run, sweep):
        if one and one.deleted:
            raise BadInput(
                f"{'Sweep' if one.is_sweep else 'Run'} {one.id[:8]} was deleted. Bring it back "
                f"in the UI, or with: mlflow runs restore --run-id {one.id}"
            )
    return run


def first_original(store: Store, run: StoredRun) -> StoredRun:
    """Follows reruns of reruns back to the first run.

    A rerun of a rerun is compared with that first run. If it were compared with a rerun that
    differed, it would be called identical.
    """
    chain = [run]
    while (earlier := _repeated(store, chain[-1])) and earlier.id not in (r.id for r in chain):
        chain.append(earlier)
    return next((r for r in reversed(chain) if r.finished or r.is_sweep), chain[-1])


def _repeated(store: Store, run: StoredRun) -> StoredRun | None:
    """Returns the run that this one set out to repeat. A variation repeats none."""
    if RERUN_OF not in run.tags or run.is_imported:  # an imported run's tag is only a claim
        return None
    earlier = by_id(store, run.tags[RERUN_OF])
    if not earlier or VERIFIES in run.tags:
        return earlier
    if run.format.marks_verifying_reruns:
        return None
    changed = {key for key, _ in run.params.items() ^ earlier.params.items()}
    return None if any(map(can_change_model, changed)) else earlier
