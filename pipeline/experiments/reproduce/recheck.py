"""Runs a stored run again in memory and compares the two, as `verify` does for each run."""

from collections.abc import Iterable

from pipeline.config import Config
from pipeline.config.keys import Section
from pipeline.experiments.reproduce import consistency, recompute, run_checks
from pipeline.runs import contents
from pipeline.runs.stored_run import ROWS, StoredRun
from pipeline.runtime.memo import Memo

ON_PREDICTIONS = (
    "judged on its predictions, as only built-in learners without features.steps give "
    "bit-identical weights"
)


class Outcome(Section):
    """What a check found. It is plain data, because it may come from another process."""

    causes: list[str]  # empty only if the runs are identical
    remarks: list[str]  # what must be said beside `identical`
    tested_on: str  # as in `StoredRun.tested_on`
    rows_sha256: str


def check(old: StoredRun, config: Config, memo: Memo) -> Outcome:
    """`old` is loaded with `run_checks.CHECKED_FILES`, and `config` names where its data is."""
    proves = config.report.separability or bool(run_checks.PROOF.keys() & old.metrics)
    config = recompute.without_reports(config, separability=proves)
    result = recompute.from_config(config, memo)
    new = contents.at_start(config, result.data) | contents.at_end(config, result)
    verdict = run_checks.compare(old, new, config, result)
    # The docs say that `verify` draws no plots, so it does not list their PCA variances.
    unchecked = [text for text in verdict.unchecked if text not in run_checks.PCA]
    remarks = [] if config.is_exact else [ON_PREDICTIONS]
    remarks += not_checked([*unchecked, *consistency.unchecked_claims(old)])
    remarks += new.leak_warnings  # an old run may not have counted the rows that leak
    return Outcome(
        causes=verdict.causes, remarks=remarks, tested_on=new.tested_on, rows_sha256=new.tags[ROWS]
    )


def not_checked(things: Iterable[str]) -> list[str]:
    return [f"not checked: {thing}" for thing in things]
