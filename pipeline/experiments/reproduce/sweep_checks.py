"""Is a sweep whole, and does its summary say what its jobs do? Each job is checked by itself."""

import csv
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from pipeline.config import as_params
from pipeline.config.file import File
from pipeline.config.keys import Meaning
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments.reproduce import consistency
from pipeline.reports.comparison import comparison, labels
from pipeline.reports.comparison.comparison import SweepJobs
from pipeline.reports.comparison.rows import Row, is_by_position
from pipeline.runs import formats, run_files
from pipeline.runs.run_files import PLAN, SEARCH_RESULTS, SUMMARY_CSV, SUMMARY_MARKDOWN
from pipeline.runs.stored_run import StoredRun, attempt_per_job
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, for_spreadsheet, listed, shortened
from pipeline.validation import has_meaning, validate

CHECKED_FILES = (PLAN, SUMMARY_CSV, SUMMARY_MARKDOWN, SEARCH_RESULTS)
Line = Mapping[str, str]  # a line of `summary.csv`, by column


def differences(
    sweep: StoredRun, attempts: Sequence[StoredRun], predictions: Mapping[str, StoredPredictions]
) -> list[str]:
    """Returns where a sweep disagrees with its jobs. Raises BadInput if it only lacks some."""
    has_ended = sweep.finished or (
        sweep.stored_status == "FAILED" and "sweep/jobs" in sweep.metrics
    )
    if not has_ended:
        raise BadInput(f"The sweep is {sweep.status}, so it may lack jobs.")
    jobs = sweep_jobs(sweep, attempts)
    found = [*consistency.contradictions(sweep), *_counts(jobs, attempts), *unplanned(jobs)]
    found = found or list(_summary(jobs, predictions))
    if not found and (lacking := len(jobs.plan) - len(jobs.jobs)):
        raise BadInput(f"The sweep has no run for {counted(lacking, 'job')}.")
    return found


def sweep_jobs(sweep: StoredRun, attempts: Sequence[StoredRun]) -> SweepJobs:
    """`sweep` must be loaded with its plan."""
    with run_files.reading(sweep, PLAN) as content:
        plan = [_planned_params(**job) for job in json.loads(content)]
    return SweepJobs(sweep, plan, attempt_per_job(attempts))


def _planned_params(config: Any, rerun_of: str | None) -> dict[str, str]:
    """Validation hides secrets, which old jobs' params have. So arguments are taken as stored."""
    arguments = {k: v for k, v in as_params(config).items() if k.startswith("train.params.")}
    return validate(config).params() | arguments


def _counts(sweep: SweepJobs, attempts: Sequence[StoredRun]) -> Iterator[str]:
    planned, finished = len(sweep.plan), sum(run.finished for run in attempts)
    said_planned = sweep.run.metrics.get("sweep/jobs", 0)
    said_finished = sweep.run.metrics.get("sweep/finished", 0)
    if said_planned != planned:
        yield f"it says that it had {said_planned:,.0f} jobs, but {PLAN} has {planned:,}"
    if said_finished != finished:
        yield f"it says that {said_finished:,.0f} jobs finished, but it holds {finished:,}"
    elif sweep.run.finished and finished != planned:
        yield f"it is FINISHED, but holds {finished:,} of its {counted(planned, 'job')}"


def unplanned(sweep: SweepJobs) -> Iterator[str]:
    """Yields a line for each job whose config is not the one that the plan has for it."""
    for position, job in sweep.jobs.items():
        if position >= len(sweep.plan):
            yield f"job {job.id[:8]} is not in its {PLAN}"
            continue
        planned = sweep.plan[position]
        keys = planned.keys() & job.params.keys()
        if changed := sorted(k for k in keys if not _is_as_planned(k, planned, job)):
            yield f"job {job.id[:8]} has another {listed(changed, 3)} than its {PLAN}"


def _is_as_planned(key: str, planned: Mapping[str, str], job: StoredRun) -> bool:
    """A job records how it read its file, and its own choice where the plan left one open.

    If its format recorded no choices, the opposite can hold: a plan that grew has them filled in.
    """
    found = job.params[key]
    if has_meaning(key, Meaning.RECORDED) or _agree(key, planned[key], found):
        return True
    if planned[key] == "auto" and key in labels.keys_by_data(planned):
        return key in labels.automatic_keys(job.params)
    name = key.removeprefix("dataset.")
    was_guessed = name in json.loads(planned.get("dataset.guessed", "[]"))
    asked = planned[key] if job.format.records_file_choices else found
    is_open = asked in ("null", "auto") and name in File.model_fields
    if key == "dataset.left_out" and is_by_position(planned[key]):  # the job has their names
        return True
    return was_guessed or (is_open and has_meaning(key, Meaning.GUESSED | Meaning.PREPARES))


def _summary(sweep: SweepJobs, predictions: Mapping[str, StoredPredictions]) -> Iterator[str]:
    files = sweep.run.files
    if missing := [name for name in (SUMMARY_CSV, SUMMARY_MARKDOWN) if name not in files]:
        yield f"its {missing[0]} is missing"
        return
    text = io.StringIO(files[SUMMARY_CSV].decode(errors="replace"))
    lines: list[Line] = list(csv.DictReader(text, restval=""))
    columns = list(lines[0]) if lines else []
    written_as = _format_of_summary(sweep.run.format, columns)
    if any(None in line for line in lines):
        yield f"its {SUMMARY_CSV} has a row with more cells than columns"
        return
    if lines and (lacking := sorted(written_as.summary_columns - set(columns))):
        yield f"its {SUMMARY_CSV} lacks the column {listed(lacking)}"
        return
    table = None
    if written_as.statistical_rule == formats.CURRENT.statistical_rule:
        table = comparison.tabulate([sweep], [], predictions)
        expected = list(zip(table.rows, table.plain(), strict=True))
    else:
        expected = [(row, {}) for row in _pooled_as_in(columns, list(sweep.finished.values()))]
        of_the_rule = written_as.summary_columns - {"examples_seen", "n"}
        columns = [column for column in columns if column not in of_the_rule]
    if not table or written_as.interval_rule != formats.CURRENT.interval_rule:
        columns = [column for column in columns if not column.endswith(("_low", "_high"))]
    if len(lines) != len(expected):
        rows = counted(len(lines), "row")
        yield f"its {SUMMARY_CSV} has {rows}, but its jobs give {len(expected):,}"
        return
    for number, (line, (row, cells)) in enumerate(zip(lines, expected, strict=True), start=1):
        for column in columns:
            if not _agree(column, then := line[column], now := _cell(column, row, cells)):
                cell = f"{shortened(column)} in row {number:,} of its {SUMMARY_CSV}"
                yield f"{cell} is {shortened(then)}, but its jobs give {shortened(now)}"
                return
    markdown = files[SUMMARY_MARKDOWN].decode(errors="replace")
    if not _shows_scores(markdown, lines) or (table and not table.wording.is_true_to(markdown)):
        yield f"its {SUMMARY_MARKDOWN} is not what its jobs give"
    if SEARCH_RESULTS in files and not _names_leading_trial(files[SEARCH_RESULTS], sweep):
        yield f"its {SEARCH_RESULTS} does not describe its leading trial"


def _format_of_summary(own: formats.Format, columns: Sequence[str]) -> formats.Format:
    """Returns the sweep's format, or that of a later release that has rewritten its summary."""
    later = [row for row in formats.FORMATS.values() if row.number > own.number]
    present = [row for row in later if row.summary_columns <= set(columns)]
    return max([own, *present], key=lambda row: len(row.summary_columns))


def _pooled_as_in(columns: list[str], jobs: Sequence[StoredRun]) -> list[Row]:
    """Under another statistical rule, the summary's first columns tell which jobs share a row."""
    keys = columns[: columns.index("examples_seen")] if columns else []
    groups: dict[tuple[tuple[str, str], ...], dict[object, StoredRun]] = defaultdict(dict)
    for job in jobs:
        known = job.params | {"data": job.tags.get("data_sha256", "")[:8]}
        repeat = job.params.get("seed"), job.tags.get("weights_sha256")
        settings = labels.with_file_names({key: known.get(key, "") for key in keys})
        groups[tuple(settings.items())].setdefault(repeat, job)
    return [Row(dict(settings), list(group.values())) for settings, group in groups.items()]


def _cell(column: str, row: Row, computed: Mapping[str, object]) -> str:
    """Returns what a row's jobs give for a column, which today's summary may no longer have."""
    metric, _, statistic = column.rpartition("_")
    known = {"n": len(row.runs), "examples_seen": row.mean("train/examples_seen")}
    value: object
    if column in (cells := {**known, **row.settings, **computed}):
        value = cells[column]
    elif statistic in ("mean", "std"):
        value = getattr(row.spread(metric), statistic, None)
    else:
        value = (row.spread(column) or [None])[0]
    return "" if value is None else for_spreadsheet(str(value))


def _agree(column: str, then: str, now: str) -> bool:
    """Intervals and p-values come from the system's maths library, so their last digits vary."""
    if column in labels.PATHS:
        return labels.file_name(then) == labels.file_name(now)
    try:
        return then == now or math.isclose(float(then), float(now), rel_tol=1e-6, abs_tol=1e-12)
    except ValueError:
        return False


def _shows_scores(markdown: str, lines: Sequence[Line]) -> bool:
    """Returns whether each score in the Markdown's table is in the matching line of the CSV."""
    body = [row for row in markdown.splitlines() if row.startswith("|")][2:]
    shown = [re.findall(r"\| \**(-?\d+\.\d{4})\b", row) for row in body]
    means = [
        [_rounded(line[c]) for c in line if (c.endswith("_mean") or "." in c)] for line in lines
    ]
    has_line_for_each = len(body) == len(lines) and "| n |" in markdown
    if not has_line_for_each:  # its table has datasets against configs
        means = [[mean for line in means for mean in line]] * len(body)
    is_true = all(set(scores) <= set(true) for scores, true in zip(shown, means, strict=True))
    return is_true and any(shown) == bool(lines)


def _rounded(cell: str) -> str:
    try:
        return f"{float(cell):.4f}"
    except ValueError:
        return cell


def _names_leading_trial(content: bytes, sweep: SweepJobs) -> bool:
    """Compares only the score and the numeric params, as other values have several spellings."""
    scores = {n: job.val_score for n, job in sweep.finished.items() if job.val_score is not None}
    try:
        said, leader = yaml.safe_load(content), max(scores, key=scores.__getitem__)
        params = sweep.finished[leader].params
        numbers = {k: v for k, v in said["best_params"].items() if type(v) in (int, float)}
        same = all(_agree(k, str(v), params[k]) for k, v in numbers.items() if k in params)
        return same and bool(said["best_value"] == scores[leader])
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        return False
