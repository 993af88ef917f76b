"""Finds the run that a word on the command line names, such as `last` or `last:best`."""

import re
from typing import TYPE_CHECKING

from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import progress, shell
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import listed, shortened
from pipeline.store import lookup
from pipeline.store.store import Store

if TYPE_CHECKING:
    from pipeline.reports.comparison.comparison import Comparison
    from pipeline.reports.comparison.verdicts import Ranking


def find(store: Store, word: str, for_model: bool = False) -> StoredRun:
    """Returns the run that is named by an id, the start of one, a name, `last`, or `SWEEP:best`.

    `SWEEP:best:DATASET` is the leader on one of several datasets.
    """
    if not (match := re.fullmatch(r"(.+?):best(?::(.+))?", word, re.DOTALL)):
        return lookup.find(store, word, for_model)
    sweep = lookup.latest_sweep(store) if match[1] == "last" else lookup.find(store, match[1])
    if not sweep.is_sweep:
        raise BadInput(f"{sweep.id[:8]} is not a sweep. Leave out `:best`.")
    return _leader(store, sweep, match[2], f"{match[1]}:best")


def _leader(store: Store, sweep: StoredRun, dataset: str | None, best: str) -> StoredRun:
    """Returns the job that leads on the dataset. `best` is `SWEEP:best` as the user typed it."""
    from pipeline.experiments import comparing  # the statistics are slow to import
    from pipeline.reports.comparison import labels

    table = comparing.compare(store, [sweep])
    if not table.rankings:
        raise BadInput(f"{sweep.id[:8]} has no finished job, so no job leads.")
    ranking = _on_dataset(table, dataset, best)
    if not ranking.leader:
        raise BadInput(ranking.no_winner_reason)
    if ranking.tied:
        tied = labels.first_few(map(table.config, ranking.tied))
        progress.tell(
            f"{table.config(ranking.leader)} ties with {tied}, and is taken as the first."
        )
    elif len(ranking.rows) > 1 and not ranking.winner:
        progress.tell(f"{table.config(ranking.leader)} leads, but is not a clear winner.")
    if any(row.is_unverified for row in ranking.rows):
        progress.tell(
            f"{sweep.id[:8]} was imported and is not verified, so its leader is chosen by the "
            f"sender's unverified scores. To verify them: perceptron rerun {sweep.id[:8]}"
        )
    # The table's own copy of the job has today's params, and callers need the stored ones.
    leading = ranking.leader.leading_run(ranking.metric)
    return next(job for job in table.sweeps[0].finished.values() if job.id == leading.id)


def _on_dataset(table: "Comparison", word: str | None, best: str) -> "Ranking":
    """Returns the ranking on the dataset that has this name, or this word in its name."""
    names = {ranking: table.dataset(ranking) for ranking in table.rankings}

    def is_called(name: str) -> bool:
        parts = [part for one in name.split() for part in (one, one.partition("=")[2])]
        stems = [part.partition(".")[0] for part in name.split()]
        return word in (*parts, *stems, *(piece for s in stems for piece in re.split("[-_]", s)))

    found = [ranking for ranking, name in names.items() if word in (None, name)]
    found = found or [ranking for ranking, name in names.items() if is_called(name)]
    if len(found) == 1:
        return found[0]
    problem = "has several datasets" if found else "has no dataset"
    called = f" called {shortened(word)}" if word else ""
    with_leader_first = sorted(found or names, key=lambda ranking: not ranking.leader)
    choices = [names[ranking] for ranking in with_leader_first]
    raise BadInput(
        f"{table.sweeps[0].run.id[:8]} {problem}{called}. Name one, as in "
        f"{shell.quoted(f'{best}:{choices[0]}')}. Choose from: {listed(choices)}."
    )
