"""The summary of a sweep, which the terminal, the MLflow UI and the report all show.

A report may name several sweeps and runs. They get one summary together, made in the same way.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison, SweepJobs
from pipeline.reports.comparison.rows import Row
from pipeline.reports.comparison.verdicts import Ranking
from pipeline.reports.text import run_summary
from pipeline.reports.text.run_summary import Status
from pipeline.runs.stored_run import ERROR, RERUN_OF, TRIALS, StoredRun
from pipeline.runtime.text import counted, listed, shortened

MAX_DATASETS = 4  # with more datasets than this, only the table has their scores


@dataclass(frozen=True)
class SweepSummary:
    """Every text is plain, and each list holds whole sentences."""

    runs: Sequence[StoredRun]  # the sweep, or all the sweeps and runs that were named
    statuses: list[Status]  # one for each of the runs
    table: Comparison
    question: str
    verdicts: list[str]  # the answer in one sentence, and then a line for each dataset
    test_scores: list[str]
    notes: list[str]  # the numbers behind the verdicts, advice, and caveats such as missing jobs
    searches: list[str]
    failures: list[str]
    commands: list[str]  # in the order in which they were typed

    def leading_runs(self) -> dict[str, StoredRun]:
        """Returns the leading run on each of the first datasets, under a key such as ` on xor`."""
        found: dict[str, StoredRun] = {}
        for ranking in self.table.rankings:
            if ranking.leader and len(found) < MAX_DATASETS:
                where = f" on {self.table.dataset(ranking)}" if self.table.rankings[1:] else ""
                found[where] = ranking.leader.leading_run(ranking.metric)
        return found


def of(
    runs: Sequence[StoredRun], table: Comparison, originals: Mapping[str, SweepJobs]
) -> SweepSummary:
    """`table` compares the `runs`. `originals` has, by a rerun's id, the sweep that it repeats."""
    sweeps = {sweep.run.id: sweep for sweep in table.sweeps}
    notes, searches, failures, runs_and_jobs = table.caveats(), [], [], list(runs)
    for sweep in table.sweeps:
        runs_and_jobs += sweep.jobs.values()  # a job has the command that grew or resumed its sweep
        failures += _failures(sweep.jobs.values())
    for run in runs:
        if run.id in sweeps and (trials := int(run.tags.get(TRIALS, 0))):
            finished, started = len(sweeps[run.id].finished), len(sweeps[run.id].plan)
            searches.append(
                f"{run.id[:8]} is a search, with {finished:,} of its {trials:,} trials finished. "
                "The highest of many scores is partly luck, so expect less on new data."
            )
            if started < trials and run.status != "RUNNING":
                notes.append(f"The search ended after {started:,} of its {trials:,} trials.")
    test_scores = _test_scores(table)
    return SweepSummary(
        runs=runs,
        statuses=[_status(run, sweeps.get(run.id), originals.get(run.id)) for run in runs],
        table=table,
        question=_question(table) if table.rows else "There is no result",
        verdicts=table.verdicts(),
        test_scores=test_scores,
        notes=[*table.details(), *(n for n in notes if not any(n in line for line in test_scores))],
        searches=searches,
        failures=failures,
        commands=run_summary.typed_commands(sorted(runs_and_jobs, key=lambda run: run.started)),
    )


def _status(run: StoredRun, sweep: SweepJobs | None, original: SweepJobs | None) -> Status:
    """Returns the status of a run. That of a sweep also tells of its failed and omitted jobs."""
    if not sweep:
        return run_summary.status(run)
    status = run_summary.status(run, sweep.finished.values())
    if run.status == "FAILED" and _failures(sweep.jobs.values()):
        problem = f"Not every job of sweep {run.id[:8]} has finished: see the failures."
        status = replace(status, problem=problem)
    omitted = _not_run_again(sweep, original) if original else []
    return replace(status, rerun_details=[*status.rerun_details, *omitted])


def _in_a_sentence(settings: Mapping[str, str]) -> str:
    """Returns a dataset's name. The names `sample` and `data` need more words in a sentence."""
    name = labels.of_dataset(settings)
    if settings.get("dataset.source") == "sample":
        return f"the MNIST {name}"
    return "the data" if name == "data" else name


def _question(table: Comparison) -> str:
    names = [_in_a_sentence(ranking.rows[0].settings) for ranking in table.rankings]
    datasets = list(dict.fromkeys(re.sub(r"^sample(?= |$)", "the MNIST sample", n) for n in names))
    data = counted(len(datasets), "dataset") if datasets[MAX_DATASETS:] else _joined(datasets)
    if len(table.rows) > len(table.rankings):
        return f"Which {_what_varies(table.config_keys)} does best on {data}?"
    learner, *others = {labels.of_learner(row.settings) for row in table.rows}
    if others:
        return f"How well do these runs do on {data}?"
    return f"How well does {learner} do on {data}?"


def _what_varies(keys: Sequence[str]) -> str:
    names = list(dict.fromkeys("learner" if key in labels.LEARNER_NAMES else key for key in keys))
    if not 0 < len(names) <= 3 or "run" in names:
        return "config"
    return f"choice of {_joined(names)}" if names[1:] else names[0]


def _joined(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]


def _test_scores(table: Comparison) -> list[str]:
    """Returns the test score of each config that leads, or that is alone on its dataset."""
    sentences = []
    for ranking in table.rankings if len(table.rankings) <= MAX_DATASETS else ():
        row = ranking.rows[0] if len(ranking.rows) == 1 else ranking.leader
        if row and row.spread(f"test/{ranking.metric}"):
            sentences.append(" ".join([_test_score(table, ranking, row), *table.test_notes(row)]))
    return sentences


def _test_score(table: Comparison, ranking: Ranking, row: Row) -> str:
    name, title = f"test/{ranking.metric}", labels.of_metric(ranking.metric)
    who = table.config(row) if len(table.rows) > 1 else labels.of_learner(row.settings)
    where = f" of {table.dataset(ranking)}" if table.rankings[1:] else ""
    spread, digits = row.spread(name), table.digits
    assert spread
    score = f"{title} {spread.text(digits)}"
    if len(row.runs) > 1:
        score += f" over {counted(sum(name in run.metrics for run in row.runs), 'run')}"
    if row.tested_on_training:
        return f"No rows{where} were held out for a test. On the training rows, {who} has {score}."
    for run in row.runs:
        if ranking.metric in run_summary.undefined_metrics(run, table.predictions.get(run.id)):
            return (
                f"On the test rows{where}, the {title} of {who} is undefined in run {run.id[:8]}."
            )
    if interval := table.interval(row, name):
        score += f" (95% interval {interval[0]:.{digits}f} to {interval[1]:.{digits}f})"
    return f"On the test rows{where}, {who} has {score}."


def _failures(jobs: Iterable[StoredRun]) -> list[str]:
    """Returns each error once, with the names of the jobs that had it."""
    names = defaultdict(list)
    for job in jobs:
        if job.stored_status == "FAILED":
            names[shortened(job.tags.get(ERROR, "It failed."), 300)].append(job.name)
    return [f"{listed(failed, 4)}: {error}" for error, failed in names.items()]


def _not_run_again(rerun: SweepJobs, original: SweepJobs) -> list[str]:
    """Says which jobs a rerun left out for having no result, which may flatter a config."""
    repeated = {job.id for job in original.finished.values() if job.started <= rerun.run.started}
    repeated |= {job.tags[RERUN_OF] for job in rerun.jobs.values() if RERUN_OF in job.tags}
    if (count := len(original.plan) - max(len(repeated), len(rerun.plan))) <= 0:
        return []
    return [
        f"Not run again: {count:,} of the {counted(len(original.plan), 'job')} of "
        f"{original.run.id[:8]}, which had no result. The table leaves them out.",
        *(f"Failed in the original: {line}" for line in _failures(original.jobs.values())),
    ]
