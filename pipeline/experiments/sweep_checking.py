"""Is a sweep whole, and does its summary say what its jobs do? Each job is checked by itself."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence

from pipeline.config.data import AUTOMATIC, Reading
from pipeline.evaluation.predictions import Held
from pipeline.experiments import summary
from pipeline.model import FORMAT_VERSION
from pipeline.reports import comparison, labels
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, shortened
from pipeline.tracking import stored
from pipeline.tracking.records import JOB, Record
from pipeline.validation import validate

CSV, MARKDOWN = "summary.csv", "summary.md"
# A job stores these as it found them in its file, whatever the plan has.
SETTLED = {*AUTOMATIC, *Reading.model_fields, "guessed", "read_as", "test_read_as"} - {"scale"}

Line = Mapping[str, str]


def by_place(attempts: Sequence[Record]) -> dict[int, Record]:
    """Each job's finished run, or else its latest."""
    best_last = sorted(attempts, key=lambda run: (run.finished, run.started))
    return dict(sorted({int(run.tags[JOB]): run for run in best_last}.items()))


def differences(
    sweep: Record, attempts: Sequence[Record], files: Mapping[str, bytes], held: Mapping[str, Held]
) -> list[str]:
    """Raises BadInput if nothing differs, and yet there is less than was planned."""
    if sweep.stored_status not in ("FINISHED", "FAILED") or (
        not sweep.finished and "sweep/jobs" not in sweep.metrics
    ):
        raise BadInput(f"The sweep is {sweep.status}, so it may lack jobs.")
    plan, jobs = _plan(sweep, files), by_place(attempts)
    found = [*_counts(sweep, len(plan), attempts), *_planned(plan, jobs)]
    if not found:
        table = comparison.tabulate([comparison.Sweep(sweep, plan, jobs)], [], held, None)
        is_current = sweep.tags.get("format_version") == str(FORMAT_VERSION)
        found = list(_summary(files, summary.texts(table), is_current))
    if not found and len(jobs) < len(plan):
        raise BadInput(f"The sweep has no run for {counted(len(plan) - len(jobs), 'job')}.")
    return found


def _plan(sweep: Record, files: Mapping[str, bytes]) -> list[dict[str, str]]:
    stored.check_format(sweep.tags, "The sweep")
    try:
        return [validate(job["config"]).params() for job in json.loads(files[stored.PLAN])]
    except stored.DAMAGE as error:
        raise BadInput(f"Its {stored.PLAN} can't be used: {str(error).rstrip('.')}.") from None


def _counts(sweep: Record, planned: int, attempts: Sequence[Record]) -> Iterator[str]:
    finished = sum(run.finished for run in attempts)
    said_planned, said_finished = (sweep.metrics.get(f"sweep/{n}", 0) for n in ("jobs", "finished"))
    if said_planned != planned:
        yield f"it says that it had {said_planned:,.0f} jobs, but {stored.PLAN} has {planned:,}"
    if said_finished != finished:
        yield f"it says that {said_finished:,.0f} jobs finished, but it holds {finished:,}"
    elif sweep.finished and finished != planned:
        yield f"it is FINISHED, but holds {finished:,} of its {counted(planned, 'job')}"


def _planned(plan: Sequence[Line], jobs: Mapping[int, Record]) -> Iterator[str]:
    for place, job in jobs.items():
        if not 0 <= place < len(plan):
            yield f"job {job.id[:8]} is not in its {stored.PLAN}"
            continue
        keys = plan[place].keys() & job.params.keys()
        if changed := sorted(k for k in keys if not _as_planned(k, plan[place][k], job.params[k])):
            yield f"job {job.id[:8]} has another {listed(changed, 3)} than its {stored.PLAN}"


def _as_planned(key: str, planned: str, found: str) -> bool:
    if key in labels.PATHS:
        return labels.file_name(planned) == labels.file_name(found)
    section, name, *_ = *key.split("."), ""
    return planned == found or (section == "dataset" and (name in SETTLED or planned == "auto"))


def _summary(
    then: Mapping[str, bytes], now: Mapping[str, bytes], is_current: bool
) -> Iterator[str]:
    """An older format had fewer columns, and worded its verdict by another rule."""
    for name in (CSV, MARKDOWN):
        if name not in then:
            yield f"its {name} is missing"
            return
    old, new = _lines(then[CSV]), _lines(now[CSV])
    if len(old) != len(new):
        yield f"its {CSV} has {counted(len(old), 'row')}, but its jobs give {len(new):,}"
        return
    for number, (was, is_now) in enumerate(zip(old, new, strict=True), start=1):
        for column in (*is_now, *was) if is_current else (c for c in was if _is_fact(c, is_now)):
            a, b = was.get(column, "nothing"), is_now.get(column, "nothing")
            if not _agree(column, a, b):
                cell = f"{shortened(str(column))} in row {number:,} of its {CSV}"
                yield f"{cell} is {shortened(str(a))}, but its jobs give {shortened(b)}"
                return
    if then[MARKDOWN] != now[MARKDOWN] and (is_current or not _shows(then[MARKDOWN], old)):
        yield f"its {MARKDOWN} is not what its jobs give"


def _lines(content: bytes) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(content.decode(errors="replace")), restval=""))


def _is_fact(column: str, today: Line) -> bool:
    return column in today or column.endswith(("_mean", "_std"))


def _agree(column: str, then: str, now: str) -> bool:
    """Intervals and p-values come from the system's maths library."""
    if column in labels.PATHS:
        return labels.file_name(then) == labels.file_name(now)
    try:
        return then == now or math.isclose(float(then), float(now), rel_tol=1e-6, abs_tol=1e-12)
    except (ValueError, TypeError):
        return False


def _shows(markdown: bytes, lines: Sequence[Line]) -> bool:
    """Whether each row of its table has the means of that row of the CSV."""
    rows = [row for row in markdown.decode(errors="replace").splitlines() if row.startswith("|")]
    if len(rows[2:]) != len(lines):
        return False
    for row, line in zip(rows[2:], lines, strict=True):
        means = (value for column, value in line.items() if column.endswith("_mean") and value)
        cells = (cell.strip() for cell in row.split("|"))  # each is looked at once, in order
        if not all(any(c.startswith(f"{float(mean):.4f}") for c in cells) for mean in means):
            return False
    return True
