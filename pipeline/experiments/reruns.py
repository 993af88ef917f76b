"""Did a rerun come out the same? And if not, what changed?"""

from pipeline.config import Config
from pipeline.runtime import provenance
from pipeline.tracking import stored
from pipeline.tracking.records import Record
from pipeline.tracking.store import Store

# These can't change the weights. A path can't either, if the data behind it is the same.
HARMLESS = ("report.", "train.log_every", "dataset.path", "dataset.test_path")


def variations(old: Config, new: Config) -> list[str]:
    """The changes that make `new` another experiment, so that there is nothing to verify."""
    before, now = old.dotted(), new.dotted()
    changed = [key for key in now if before.get(key) != now[key] and not key.startswith(HARMLESS)]
    return [f"{key}={now[key]}" for key in changed]


def name(old: Record, config: Config, is_variation: bool) -> str:
    """Not the old run's name, which would then be ambiguous."""
    if is_variation:
        return f"{old.name}-variation" if old.is_sweep else f"{config.run_name}-variation"
    return f"{old.name.removesuffix('-rerun')}-rerun"


def differences(store: Store, old: Record, new: Record) -> list[str]:
    """Empty if the data and the weights match bit for bit."""
    if not old.finished:
        return [f"the old run is {old.status}, and has no result to compare with"]
    found = [
        f"the {what} changed (digest {old.tags.get(tag, '')[:8]}, now {new.tags[tag][:8]})"
        for what, tag in (("data", "data_sha256"), ("weights", "weights_sha256"))
        if old.tags.get(tag) != new.tags[tag]
    ]
    if found:
        changes = provenance.changes(stored.environment(store, old), stored.environment(store, new))
        found += changes or ["the code, the packages and the platform are the same"]
    return found
