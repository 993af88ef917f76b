"""A single run, outside any sweep: checks the data, opens the store, and hands over to `run.py`.

The store and `run.py` are slow to import, so they are imported only once the data has loaded.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pipeline import stages
from pipeline.config import Config
from pipeline.evaluation.result import Result
from pipeline.hydra_app.compose import Composer, Request, overrides
from pipeline.hydra_app.launch.hooks import Hooks
from pipeline.runtime.memo import Memo
from pipeline.validation import validate_tracking

if TYPE_CHECKING:
    from pipeline.runs.stored_run import StoredRun
    from pipeline.store.store import Store


@dataclass(frozen=True)
class FinishedRun:
    config: Config
    record: "StoredRun"  # what the store now holds
    result: Result  # what the stages computed, with the model
    place: str  # the folder or the URL of the run's files


def run_request(composer: Composer, request: Request) -> FinishedRun:
    """Makes the run that a command asks for. The store is created if it does not exist."""
    [config] = request.configs
    hooks, memo = _prepare(composer, config)

    from pipeline.experiments.run import Job, run_with_hooks
    from pipeline.store.store import open_store

    with open_store(request.tracking, create=True) as store:
        name, tags = request.tracking.name or config.run_name, request.tracking.tags
        job = Job(config, name, store.experiment_id(), composer.flags.command, tags=tags)
        record, result = run_with_hooks(store, job, memo, hooks)
        return FinishedRun(config, record, result, store.place(record))


def start(
    store: "Store",
    composer: Composer,
    config: Config,
    name: str,
    experiment_id: str,
    rerun_of: str,
    tags: Mapping[str, str],
) -> FinishedRun:
    """Makes a run for `rerun` or `resume`, which have a config and an open store already."""
    from pipeline.experiments.run import Job, run_with_hooks

    hooks, memo = _prepare(composer, config)
    tags = {**tags, **typed_tags(composer)}
    job = Job(config, name, experiment_id, composer.flags.command, rerun_of, tags)
    record, result = run_with_hooks(store, job, memo, hooks)
    return FinishedRun(config, record, result, store.place(record))


def typed_tags(composer: Composer) -> dict[str, str]:
    """Returns the `tracking.tags` that were typed after `rerun` or `resume`."""
    plain: dict[str, Any] = {"tracking": {}}
    for override in composer.typed:
        if override.key_or_group.startswith("tracking.tags"):
            overrides.apply(plain, override, literal=True)
    return validate_tracking(plain["tracking"]).tags


def _prepare(composer: Composer, config: Config) -> tuple[Hooks, Memo]:
    """Checks Hydra's settings and loads the data, so that bad input leaves nothing behind.

    Returns the hooks (Hydra's callbacks, logging and output folder, if the user asked for any) and
    a memo that holds the loaded data, so that the run does not load it again.
    """
    hooks, memo = Hooks(composer, is_sweep=False), Memo()
    hooks.prepare(config)
    with hooks.variables(config):
        data = stages.load(config, memo)
        if stages.read(config, memo).test:
            composer.tell_of_own_test_part(config, data.name)
    return hooks, memo
