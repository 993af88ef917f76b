"""Finding our runs among whatever a store holds."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from mlflow.exceptions import MlflowException

from pipeline.runs.stored_run import IMPORTED, JOB, KIND, PARENT, USER, StoredRun, counting_attempts
from pipeline.runtime.errors import BadInput
from pipeline.runtime.processes import this_user
from pipeline.runtime.text import shortened
from pipeline.store.store import PAGE, Store

IS_OURS = f"tags.`{KIND}` != ''"
NOT_A_JOB = f"tags.`{KIND}` != 'job'"
MAX_LISTED = 10
FEW = 50  # runs to a page, where the first few are likely to do


def find(store: Store, word: str, for_model: bool = False) -> StoredRun:
    """By id, the start of one, name or `last`."""
    if word == "last":
        if for_model:
            only = (f"tags.`{KIND}` = 'run'", "attributes.status = 'FINISHED'")
            return latest(store, "finished run outside a sweep", *only)
        return latest(store, "run", NOT_A_JOB)
    if re.fullmatch(r"[0-9a-f]{32}", word) and (run := _named_by_id(store, word)):
        return run
    named = store.search(experiments(store), [IS_OURS, _like("attributes.run_name", word)], FEW)
    found: Iterator[StoredRun] = (run for run in named if run.name == word)
    if re.fullmatch(r"[0-9a-f]{1,31}", word.lower()):
        start = f"attributes.run_id LIKE '{word.lower()}%'"
        starting = store.search(experiments(store, everywhere=True), [IS_OURS, start], FEW)
        found = itertools.chain(found, starting)
    matches = list(itertools.islice(_shown(store, found), MAX_LISTED + 1))
    if not matches:
        inside = f" in {scope(store)}" if store.experiment else ""
        raise BadInput(f"There is no run {shortened(word)}{inside}. `perceptron runs` lists them.")
    if len(matches) > 1:
        raise _ambiguous(word, matches)
    return matches[0]


def scope(store: Store) -> str:
    """Where a search looks."""
    return f"the experiment {shortened(store.experiment)}" if store.experiment else "this store"


def _ambiguous(word: str, matches: list[StoredRun]) -> BadInput:
    lines = [
        f"  {run.id}  {datetime.fromtimestamp(run.started / 1000):%Y-%m-%d %H:%M}  "
        f"{run.status}  {shortened(run.name)}"
        for run in matches[:MAX_LISTED]
    ]
    count = f"more than {MAX_LISTED}" if len(matches) > MAX_LISTED else len(matches)
    head = f"{shortened(word)} fits {count} runs. Give one of their ids:"
    return BadInput("\n".join([head, *lines]))


def _shown(store: Store, runs: Iterable[StoredRun]) -> Iterator[StoredRun]:
    """Each run once, and none of a deleted sweep: the UI deletes a sweep without its jobs."""
    seen: set[str] = set()
    hidden: dict[str, bool] = {}
    for run in runs:
        parent = run.tags.get(PARENT, "")
        if parent and parent not in hidden:
            sweep = by_id(store, parent)
            hidden[parent] = bool(sweep and sweep.deleted)
        if run.id not in seen and not hidden.get(parent):
            seen.add(run.id)
            yield run


def latest(store: Store, what: str, *conditions: str) -> StoredRun:
    user = this_user()
    for run in store.search(experiments(store), [*conditions, _like(f"tags.`{USER}`", user)], 5):
        if run.tags[USER] == user:
            return run
    raise BadInput(
        f"You have no {what} in {scope(store)} yet. `perceptron runs` lists what it has."
    )


def latest_sweep(store: Store) -> StoredRun:
    return latest(store, "sweep", f"tags.`{KIND}` = 'sweep'")


def recent(store: Store, with_jobs: bool = False, page: int = PAGE) -> Iterator[StoredRun]:
    wanted = IS_OURS if with_jobs else NOT_A_JOB
    return _shown(store, store.search(experiments(store), [wanted], page))


def attempts(store: Store, sweep: StoredRun, *conditions: str) -> list[StoredRun]:
    """All of a sweep's children, the latest first. A resumed job has several."""
    return list(store.search([sweep.experiment_id], [*_family(sweep), *conditions]))


def jobs(store: Store, sweep: StoredRun) -> dict[int, StoredRun]:
    """By its place in the plan, each job's finished run, or else its latest."""
    return counting_attempts(attempts(store, sweep))


def imported(store: Store) -> list[StoredRun]:
    """The imported runs of all experiments, the oldest first."""
    everywhere = experiments(store, everywhere=True)
    return list(store.search(everywhere, [f"tags.`{IMPORTED}` != ''"]))[::-1]


def deleted_jobs(store: Store, sweep: StoredRun) -> set[int]:
    """The places in the plan whose runs were deleted, and that have no finished run left."""
    deleted = store.search([sweep.experiment_id], _family(sweep), deleted=True)
    places = {int(run.tags[JOB]) for run in deleted}
    if not places:
        return places
    return places - {place for place, run in jobs(store, sweep).items() if run.finished}


def thinned(store: Store, runs: Sequence[StoredRun]) -> dict[str, int]:
    """Of the sweeps among them that have lost jobs, how many finished ones are left."""
    sweeps = {run.id: run for run in runs if run.is_sweep}
    places = sorted({sweep.experiment_id for sweep in sweeps.values()})
    deleted = store.search(places, [f"tags.`{KIND}` = 'job'"], deleted=True) if places else []
    return {
        parent: sum(job.finished for job in jobs(store, sweeps[parent]).values())
        for parent in sweeps.keys() & {run.tags.get(PARENT, "") for run in deleted}
    }


def _family(sweep: StoredRun) -> list[str]:
    return [f"tags.`{PARENT}` = '{sweep.id}'", f"tags.`{KIND}` = 'job'"]


def by_id(store: Store, run_id: str) -> StoredRun | None:
    try:
        return store.get(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def _named_by_id(store: Store, run_id: str) -> StoredRun | None:
    run = by_id(store, run_id)
    if not run:
        return None
    if KIND not in run.tags:
        raise BadInput(f"Run {run_id} is not Perceptron Lab's. `perceptron runs` lists ours.")
    sweep = by_id(store, run.tags[PARENT]) if PARENT in run.tags else None
    for one in (run, sweep):
        if one and one.deleted:
            raise BadInput(
                f"{'Sweep' if one.is_sweep else 'Run'} {one.id[:8]} was deleted. Bring it back "
                f"in the UI, or with: mlflow runs restore --run-id {one.id}"
            )
    return run


def experiments(store: Store, everywhere: bool = False) -> list[str]:
    """The one that the user named, or else all."""
    page = store.client.search_experiments()
    found = list(page)
    while page.token:
        page = store.client.search_experiments(page_token=page.token)
        found += page
    return [e.experiment_id for e in found if everywhere or store.experiment in (None, e.name)]


def _like(field: str, text: str) -> str:
    """MLflow's filters can't hold any text safely. This matches a little more than `text`."""
    return f"{field} LIKE '{re.sub(r'[^A-Za-z0-9-]+', '%', text)}'"
