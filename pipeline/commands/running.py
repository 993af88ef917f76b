"""Running things with a progress bar, and saying how they went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pipeline import stages
from pipeline.commands import options, summaries, terminal
from pipeline.compose import Composer, Request
from pipeline.config import Config, Tracking
from pipeline.runtime.errors import Stopped
from pipeline.runtime.memo import Memo

if TYPE_CHECKING:
    from pipeline.tracking.records import Record
    from pipeline.tracking.store import Store


@contextmanager
def watched(words: Sequence[str]) -> Iterator[None]:
    """Show progress, and after an interrupt the way on."""
    try:
        with terminal.progress_bar():
            yield
    except Stopped as stop:
        command = f"perceptron resume {stop.run_id[:8]}{options.again(words)}"
        raise KeyboardInterrupt(f"To finish it: {command}") from None


def single(config: Config, tracking: Tracking, words: Sequence[str]) -> int:
    with terminal.progress_bar():
        memo = Memo()
        stages.load(config, memo)  # bad data is refused before there is a store
        from pipeline.tracking.store import open_store

    with open_store(tracking, create=True) as store:
        one(
            store, config, tracking.name or config.run_name, store.experiment_id(), words, memo=memo
        )
    return 0


def one(
    store: "Store",
    config: Config,
    name: str,
    experiment_id: str,
    words: Sequence[str],
    rerun_of: str | None = None,
    memo: Memo | None = None,
) -> "Record":
    from pipeline.experiments import run as job

    with watched(words):
        record, result = job.run(
            store, job.Job(config, name, experiment_id, rerun_of), memo or Memo()
        )
    summaries.of_run(config, result, record, store.place(record))
    return record


def sweep(composer: Composer, request: Request, words: Sequence[str]) -> int:
    with terminal.progress_bar():
        from pipeline.experiments import sweeps as driver
        from pipeline.launch.launchers import Launcher
        from pipeline.launch.search import Search
        from pipeline.tracking.store import open_store
        from pipeline.tracking.stored import Planned
        from pipeline.tracking.uris import uri_for

        launcher = Launcher(composer.master, uri_for(request.tracking))
        plan = Search(composer) if request.is_search else list(map(Planned, request.configs))
        driver.check(request.configs)
    name = f"{request.recipe}-sweep" if request.recipe else driver.name_for(request.configs)
    with open_store(request.tracking, create=True) as store:
        experiment_id = store.experiment_id()
        with watched(words):
            report = driver.start(
                store, launcher, experiment_id, request.tracking.name or name, plan
            )
        return summaries.of_sweep(report, store.place(report.sweep), words)
