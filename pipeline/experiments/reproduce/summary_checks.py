"""Do the files that sum up a sweep say what its jobs do?"""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import yaml

from pipeline.evaluation.predictions import StoredPredictions
from pipeline.experiments import comparing
from pipeline.model import FORMAT_VERSION
from pipeline.reports.comparison import comparison, labels
from pipeline.reports.comparison.rows import Row
from pipeline.runs.stored_run import StoredRun
from pipeline.runtime import provenance
from pipeline.runtime.text import counted, for_spreadsheet, shortened
from pipeline.store.loading import ENVIRONMENT

CSV, MARKDOWN, OF_SEARCH = "summary.csv", "summary.md", "optimization_results.yaml"
CLAIMS = rb"\d\.\d{4}|Best: [^\]]*"  # the scores, and the winners
Line = Mapping[str, str]


def differences(
    sweep: comparison.SweepJobs, files: Mapping[str, bytes], held: Mapping[str, StoredPredictions]
) -> Iterator[str]:
    for name in (CSV, MARKDOWN):
        if name not in files:
            yield f"its {name} is missing"
            return
    stored = _lines(files[CSV])
    is_current = sweep.run.tags.get("format_version") == str(FORMAT_VERSION)
    if is_current or not stored or "best" in stored[0]:  # a resume writes today's in any sweep
        today = comparing.texts(comparison.tabulate([sweep], [], held, None))
        expected = _lines(today[CSV])
        text_agrees = _says_the_same(files, today[MARKDOWN]) or not (is_current or stored)
    else:
        expected = _by_its_own_columns(list(stored[0]), list(sweep.finished.values()))
        text_agrees = _shows(files[MARKDOWN], expected)
    if cause := _first_difference(stored, expected):
        yield cause
    elif not text_agrees:
        yield f"its {MARKDOWN} is not what its jobs give"
    if OF_SEARCH in files and not _names_the_leader(files[OF_SEARCH], sweep):
        yield f"its {OF_SEARCH} is not of its leading trial"


def _says_the_same(files: Mapping[str, bytes], today: bytes) -> bool:
    """Word for word if this code wrote it. Other code may have put the same in other words."""
    ours = provenance.environment()["code_sha256"].encode()
    if ours in files.get(ENVIRONMENT, ours):
        return files[MARKDOWN] == today
    return re.findall(CLAIMS, files[MARKDOWN]) == re.findall(CLAIMS, today)


def _lines(content: bytes) -> list[Line]:
    text = io.StringIO(content.decode(errors="replace"))
    return list(csv.DictReader(text, restkey="a further cell", restval=""))


def _first_difference(stored: Sequence[Line], expected: Sequence[Line]) -> str | None:
    if len(stored) != len(expected):
        return f"its {CSV} has {counted(len(stored), 'row')}, but its jobs give {len(expected):,}"
    for number, (old, new) in enumerate(zip(stored, expected, strict=True), start=1):
        for column in (*new, *old):
            then, now = str(old.get(column, "nothing")), new.get(column, "nothing")
            if not _agree(column, then, now):
                cell = f"{shortened(column)} in row {number:,} of its {CSV}"
                return f"{cell} is {shortened(then)}, but its jobs give {shortened(now)}"
    return None


def _agree(column: str, then: str, now: str) -> bool:
    """Intervals and p-values come from the system's maths library."""
    if column in labels.PATHS:
        return labels.file_name(then) == labels.file_name(now)
    try:
        return then == now or math.isclose(float(then), float(now), rel_tol=1e-6, abs_tol=1e-12)
    except ValueError:
        return False


def _by_its_own_columns(columns: list[str], jobs: Sequence[StoredRun]) -> list[Line]:
    """An older format pooled jobs by another rule, but its first columns tell which it pooled."""
    keys = columns[: columns.index("examples_seen")] if "examples_seen" in columns else []
    groups: dict[tuple[str, ...], dict[object, StoredRun]] = defaultdict(dict)
    for job in jobs:
        repeat = job.params.get("seed"), job.tags.get("weights_sha256")
        groups[tuple(_setting(job, key) for key in keys)].setdefault(repeat, job)
    lines: list[Line] = []
    for settings, group in groups.items():
        row = Row({}, list(group.values()))
        facts = {"examples_seen": row.mean("train/examples_seen"), "n": len(row.runs)}
        line: dict[str, object] = {**dict(zip(keys, settings, strict=True)), **facts}
        for column in (column for column in columns if column not in line):
            mean, std = row.spread(column.removesuffix("_mean").removesuffix("_std")) or (
                None,
                None,
            )
            line[column] = std if column.endswith("_std") else mean
        lines.append({name: "" if value is None else str(value) for name, value in line.items()})
    return lines


def _setting(job: StoredRun, key: str) -> str:
    if key == "data":
        return job.tags.get("data_sha256", "")[:8]
    value = job.params.get(key, "")
    return labels.file_name(value) if key in labels.PATHS else for_spreadsheet(value)


def _shows(markdown: bytes, lines: Sequence[Line]) -> bool:
    """Whether each row of its table has the means of that line."""
    rows = [row for row in markdown.decode(errors="replace").splitlines() if row.startswith("|")]
    if len(rows[2:]) != len(lines):
        return False
    for row, line in zip(rows[2:], lines, strict=True):
        means = (value for column, value in line.items() if column.endswith("_mean") and value)
        cells = (cell.strip() for cell in row.split("|"))  # each is looked at once, in order
        if not all(any(c.startswith(f"{float(mean):.4f}") for c in cells) for mean in means):
            return False
    return True


def _names_the_leader(content: bytes, sweep: comparison.SweepJobs) -> bool:
    """By its score, and by those of its values that are numbers: words have several spellings."""
    scores = {n: job.val_score for n, job in sweep.finished.items() if job.val_score is not None}
    try:
        said, leader = yaml.safe_load(content), max(scores, key=scores.__getitem__)
        params = sweep.finished[leader].params
        numbers = {k: v for k, v in said["best_params"].items() if type(v) in (int, float)}
        same = all(_agree(k, str(v), params[k]) for k, v in numbers.items() if k in params)
        return same and bool(said["best_value"] == scores[leader])
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
        return False
