"""The stored run that a rerun is compared with."""

from pipeline.config.keys import Meaning
from pipeline.runs.stored_run import RERUN_OF, VERIFIES, StoredRun
from pipeline.store import lookup
from pipeline.store.store import Store
from pipeline.validation import has_meaning


def can_change_model(key: str) -> bool:
    """A path can't, if the data behind it is the same, and a rerun checks that it is."""
    return not has_meaning(key, Meaning.DISPLAY | Meaning.PATH)


def first(store: Store, run: StoredRun) -> StoredRun:
    """Follows reruns of reruns back to the first run.

    Otherwise a second try would confirm the very change that the first try had found.
    """
    chain = [run]
    while (earlier := _repeated(store, chain[-1])) and earlier.id not in (r.id for r in chain):
        chain.append(earlier)
    return next((r for r in reversed(chain) if r.finished or r.is_sweep), chain[-1])


def _repeated(store: Store, run: StoredRun) -> StoredRun | None:
    """The run that this one set out to repeat. A variation repeats none."""
    if RERUN_OF not in run.tags or run.is_imported:  # an imported run's tag is only a claim
        return None
    earlier = lookup.by_id(store, run.tags[RERUN_OF])
    if not earlier or VERIFIES in run.tags:
        return earlier
    if run.format.marks_verifying_reruns:
        return None
    changed = {key for key, _ in run.params.items() ^ earlier.params.items()}
    return None if any(map(can_change_model, changed)) else earlier
