"""The stored run that a rerun is held to, and the tags that say how it fared."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.experiments.reproduce.run_checks import Claim
from pipeline.model import FORMAT_VERSION
from pipeline.runs.contents import PREDICTIONS, Contents
from pipeline.runs.stored_run import CAUSES, RERUN_OF, VERDICT, VERIFIES, StoredRun
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened
from pipeline.store import loading, lookup
from pipeline.store.store import Store

# These can't change the weights. A path can't either, if the data behind it is the same.
HARMLESS = ("report.", "train.log_every", "dataset.path", "dataset.test_path")
MAX_CAUSES = 20


def first(store: Store, run: StoredRun) -> StoredRun:
    """Back through reruns of reruns, or a second try would bless what the first found changed."""
    chain = [run]
    while (earlier := _repeated(store, chain[-1])) and earlier.id not in (r.id for r in chain):
        chain.append(earlier)
    return next((r for r in reversed(chain) if r.finished or r.is_sweep), chain[-1])


def _repeated(store: Store, run: StoredRun) -> StoredRun | None:
    """The run that this one set out to repeat. A variation repeats none."""
    earlier = lookup.by_id(store, run.tags[RERUN_OF]) if RERUN_OF in run.tags else None
    if not earlier or VERIFIES in run.tags:
        return earlier
    if run.tags.get("format_version") == str(FORMAT_VERSION):
        return None
    changed = {key for key, _ in run.params.items() ^ earlier.params.items()}
    return earlier if all(key.startswith(HARMLESS) for key in changed) else None


def claim(store: Store, run: StoredRun) -> Claim:
    return Claim(run, loading.config(store, run), contents(store, run))


def contents(store: Store, run: StoredRun) -> Contents:
    """As much of it as is checked."""
    files, model = {}, None
    for name in (loading.WEIGHTS, loading.ENVIRONMENT, PREDICTIONS):
        with suppress(BadInput):  # it is missing, which the check will say
            files[name] = store.read(run, name)
    if place := lookup.model_place(store, run):
        model = {loading.WEIGHTS: b""}
        with suppress(BadInput):
            model[loading.WEIGHTS] = store.read(replace(run, artifact_uri=place), loading.WEIGHTS)
    return Contents(points=store.curves(run.id), files=files, model=model)


def verdict(causes: Sequence[str]) -> dict[str, str]:
    """As tags, within MLflow's limit on their length."""
    if not causes:
        return {VERDICT: "identical"}
    kept = [shortened(cause, 240) for cause in causes]
    if len(kept) > MAX_CAUSES:
        kept[MAX_CAUSES // 2 : -MAX_CAUSES // 2] = [f"and {len(kept) - MAX_CAUSES} more"]
    return {VERDICT: "differs", CAUSES: json.dumps(kept, ensure_ascii=False)}


def causes(run: StoredRun | None) -> list[str]:
    """Of a rerun, as they were stored. Empty only if it is identical."""
    if not run or not run.finished:
        return ["its rerun did not finish"]
    if run.tags.get(VERDICT) == "identical":
        return []
    return list(json.loads(run.tags.get(CAUSES, '["it has no result to compare with"]')))


def of_sweep(reruns: Iterable[StoredRun | None]) -> dict[str, str]:
    return verdict(list(dict.fromkeys(cause for run in reruns for cause in causes(run))))
