"""Gathering what a report shows. Tables and charts are made anew: jobs may have been deleted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import yaml

from pipeline.experiments import comparing
from pipeline.reports import charts
from pipeline.reports.charts.search import History
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.html import page
from pipeline.reports.html.page import Featured, Page
from pipeline.reports.text import answers, tables
from pipeline.runs import run_files
from pipeline.runs.stored_run import RERUN_OF, TRIALS, StoredRun
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput
from pipeline.store import loading, lookup
from pipeline.store.store import Store

MAX_FEATURED = 4  # datasets whose leading runs are shown
MAX_FILES = 5_000_000  # bytes, of all the runs shown. In a page they take a third more


def report(store: Store, runs: Sequence[StoredRun], metric: str | None = None) -> Page:
    table = comparing.compare(store, runs, metric)
    families = {run.id: lookup.jobs(store, run) for run in runs if run.is_sweep}
    jobs = [job for family in families.values() for job in family.values()]
    is_one_run = len(runs) == 1 and not families
    progress.report("Drawing", 0, None)

    # Among several runs, "this rerun" would not say which.
    verdicts = [] if runs[1:] else answers.of_rerun(runs[0], runs[0].causes)
    verdicts += [*table.verdicts(), *answers.test_scores(table)]
    verdicts += [line for run in runs for line in answers.trouble(run)]
    notes = [] if is_one_run else [note for note in table.notes() if note not in verdicts]
    failures, plots = [], {} if is_one_run else charts.draw(table, store.history)
    for sweep in (run for run in runs if run.is_sweep):
        finished = {n: job for n, job in families[sweep.id].items() if job.finished}
        failures += answers.failures(sweep, families[sweep.id].values())
        notes += answers.of_search(sweep, len(finished))
        if TRIALS in sweep.tags and not runs[1:]:
            plots |= _search_plot(store, sweep, finished)
    chosen = [("The run", runs[0])] if is_one_run else list(_leading(table))
    return Page(
        runs=runs,
        question=answers.question(table) if table.rows else "There is no result",
        verdicts=verdicts or [_no_verdict(table)],
        notes=notes,
        failures=failures,
        featured=[_featured(store, *one, MAX_FILES // len(chosen)) for one in chosen],
        commands=_commands(store, runs, jobs),
        made_with=list(dict.fromkeys(line for run in runs for line in _made_with(store, run))),
        grid=tables.grid(table, short=True) if table.rows and not is_one_run else [],
        plots=plots,
    )


def _no_verdict(table: Comparison) -> str:
    if not table.rows:
        return "No finished job is left."
    return "No configs compete here, so none is named best. The scores are below."


def _leading(table: Comparison) -> Iterator[tuple[str, StoredRun]]:
    """Under their headings. Where nothing leads, one run still shows what a run looks like."""
    contests = [contest for contest in table.contests if contest.leader]
    for contest in contests[:MAX_FEATURED]:
        assert contest.leader
        where = f" on {table.dataset(contest)}" if table.contests[1:] else ""
        yield f"The leading run{where}", contest.leader.leading_run(contest.metric)
    if table.rows and not contests:
        yield "The first run, as an example", table.rows[0].runs[0]


def _featured(store: Store, heading: str, run: StoredRun, room: int) -> Featured:
    there = set(store.file_names(run))
    replay = page.REPLAY if page.REPLAY in there else page.OLD_REPLAY
    files, left_out = {}, []
    for name in (name for name in (*charts.captions(), replay) if name in there):
        content = store.read(run, name)
        if len(content) > room:
            left_out.append(name)
        else:
            files[name] = content
            room -= len(content)
    return Featured(heading, run, files, left_out)


def _search_plot(
    store: Store, sweep: StoredRun, finished: Mapping[int, StoredRun]
) -> dict[str, bytes]:
    """By the score that the search went by. What mattered holds only for all of its trials."""
    scores = {n: job.val_score for n, job in finished.items() if job.val_score is not None}
    if not scores:
        return {}
    importance = {}
    if len(finished) == sweep.metrics.get("sweep/finished"):
        with suppress(BadInput, yaml.YAMLError, *run_files.DAMAGE):
            results = yaml.safe_load(store.read(sweep, "optimization_results.yaml"))
            importance = {str(k): float(v) for k, v in dict(results["importance"]).items()}
    name = " or ".join(sorted({f"val/{finished[n].metric}" for n in scores}))
    course = History(name, scores, dict.fromkeys(scores, ()), importance)
    return {"search.png": course.files(with_plots=True)["search.png"]}


def _commands(store: Store, runs: Sequence[StoredRun], jobs: Sequence[StoredRun]) -> list[str]:
    """In their order: those of the originals of reruns, and those that grew a sweep, too."""
    earlier = [lookup.by_id(store, run.tags[RERUN_OF]) for run in runs if RERUN_OF in run.tags]
    typed = [run for run in (*earlier, *runs, *jobs) if run and run.tags.get("command")]
    typed.sort(key=lambda run: run.started)
    return list(dict.fromkeys(run.tags["command"] for run in typed))


def _made_with(store: Store, run: StoredRun) -> list[str]:
    try:
        found = loading.environment(store, run)
    except BadInput:  # it was stopped at its very start
        return []
    commit = f" at commit {str(found['commit'])[:8]}" if found.get("commit") else ""
    edits = " with edits" if found.get("dirty") else ""
    return [
        f"It was run with Perceptron Lab {found.get('version')}{commit}{edits}, on Python "
        f"{found.get('python')} and {found.get('platform')}."
    ]
