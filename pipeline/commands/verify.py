"""`perceptron verify`, which reruns exported files or whole stores, and prints the verdicts."""

import math
import textwrap
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len, set_cell_size

from pipeline.commands import terminal
from pipeline.experiments.reproduce import verify
from pipeline.experiments.reproduce.recheck import ON_PREDICTIONS
from pipeline.experiments.reproduce.verify import DIFFERS, UNCHECKED, UNEXPECTED, Finding
from pipeline.reports.comparison import labels
from pipeline.runs import stored_secrets
from pipeline.runs.stored_run import PARENT, USER, StoredRun
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import counted, listed, printable, shortened

WIDTH = 100
SHOWN_REASONS = 4  # the most reasons that a table shows for a verdict. CSV and JSON have all
HEADER = ("from", "run", "user", "name", "data", "learner", "test rows", "score", "verdict")
# While the table is too wide, these columns are cut to these widths in turn. With 0, a column
# moves to a line below each row.
CUTS = (("name", 0), ("user", 0), ("run", 0), ("data", 24), ("learner", 14), ("from", 4))

Line = dict[str, Any]  # a row of the CSV or the JSON


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    options = _options(arguments, overrides)
    findings: list[Finding] = []
    try:
        with terminal.progress_bar():
            for finding in verify.verify(arguments.paths, options):
                findings.append(finding)
    finally:  # the rows so far are shown after Ctrl-C too
        if findings:
            _show(findings, arguments.format)
    verdicts = Counter(finding.verdict for finding in findings)
    if len(findings) > 1:
        terminal.warn(", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()))
    if DIFFERS in verdicts or UNEXPECTED in verdicts:
        return 1
    return BadInput.exit_status if UNCHECKED in verdicts or not findings else 0


def _options(arguments: Namespace, overrides: Sequence[str]) -> verify.Options:
    if overrides:
        raise BadInput(
            f"There is no file {shortened(overrides[0], 80)}, and `verify` takes no key=value: "
            "it reruns each run unchanged. To require a value, write --expect KEY=VALUE."
        )
    if arguments.run_plugins and plugins.current():
        raise BadInput("Give either --plugin, for one file, or --run-plugins, for each run's own.")
    if arguments.time_limit is not None and not arguments.time_limit > 0:
        raise BadInput("--time-limit should be a number of seconds above 0.")
    return verify.Options(arguments.expect, arguments.run_plugins, arguments.time_limit)


def _show(findings: Sequence[Finding], form: str) -> None:
    copies = zip(findings, verify.same_runs(findings), verify.originals(findings), strict=True)
    lines = [_as_line(*found) for found in copies]
    if form == "table":
        _print_table(findings, lines)
    else:
        terminal.data(_with_params(findings, lines), form)
    for sentence in _copy_warnings(lines):
        for text in _wrapped(sentence, ""):
            (print if form == "table" else terminal.warn)(text)


def _as_line(finding: Finding, same_run_as: list[str], rerun_of: list[str]) -> Line:
    run = finding.run or StoredRun()
    score, rows = (
        value if value is not None and math.isfinite(value) else None
        for value in (finding.score, run.metrics.get("data/test_rows"))
    )
    return {
        "source": finding.source,
        "id": run.id or None,
        "sweep": run.tags.get(PARENT),
        "user": run.tags.get(USER),
        "name": run.name or None,
        "score": score,
        "tested_on": None if score is None else finding.tested_on,
        "verdict": finding.verdict,
        "reason": "; ".join(finding.reasons),
        "data": labels.of_dataset(run.params) if "dataset.name" in run.params else None,
        "data_digest": finding.rows_sha256[:8] or None,
        "data_sha256": run.tags.get("data_sha256"),
        "learner": labels.of_learner(run.params) or None,
        "test_rows": None if rows is None else int(rows),
        "same_run_as": "; ".join(same_run_as) or None,
        "rerun_of_run_in": "; ".join(rerun_of) or None,
    }


def _with_params(findings: Sequence[Finding], lines: Sequence[Line]) -> list[Line]:
    """Every line gets every run's keys. A user's own param can't take the place of a verdict."""
    params = [stored_secrets.masked_params(one.run) if one.run else {} for one in findings]
    keys = sorted({key for one in params for key in one})
    return [
        line | {f"param:{key}" if key in line else key: one.get(key) for key in keys}
        for line, one in zip(lines, params, strict=True)
    ]


def _copy_warnings(lines: Sequence[Line]) -> Iterator[str]:
    """Yields one sentence for each group of sources, however many runs they share."""
    shared = defaultdict(set)
    repeated: dict[tuple[str, str], None] = {}
    for line in lines:
        if line["same_run_as"]:
            sources = tuple(sorted({line["source"], *line["same_run_as"].split("; ")}))
            shared[sources].add((line["source"], line["id"]))
        if line["rerun_of_run_in"]:
            repeated[line["source"], line["rerun_of_run_in"]] = None
    for sources, runs in shared.items():
        count = len(runs) // len(sources)
        what = "run" if count <= 1 else counted(count, "run")
        yield f"The very same {what} in: {listed(sources, len(sources), 500)}"
    for source, original in repeated:
        yield f"{source} holds a rerun of a run in {original}"


def _print_table(findings: Sequence[Finding], lines: Sequence[Line]) -> None:
    """Prints a row for each finding, with its reasons below it."""
    folders = {Path(finding.source).parent for finding in findings}
    cells = [_cells(line, is_one_folder=len(folders) == 1) for line in lines]
    widths = {name: max(cell_len(row[name]) for row in [{name: name}, *cells]) for name in HEADER}
    for name, most in CUTS:
        if (excess := sum(width + 2 for width in widths.values() if width) - 2 - WIDTH) > 0:
            widths[name] = min(widths[name], most and max(most, widths[name] - excess))

    def print_row(row: dict[str, str]) -> None:
        if cell_len(row["from"]) > widths["from"]:  # whose row it is must never be cut
            print(row["from"])
            row = row | {"from": ""}
        texts = (_fitted(row[name], width, name) for name, width in widths.items() if width)
        print("  ".join(texts).rstrip())

    print_row({name: name for name in HEADER})
    print_row({name: "─" * width for name, width in widths.items()})
    for finding, row in zip(findings, cells, strict=True):
        print_row(row)
        if moved := [f"{name} {row[name]}" for name in HEADER if row[name] and not widths[name]]:
            print(*_wrapped(shortened(", ".join(moved), 200), "  "), sep="\n")
        reasons = [reason for reason in finding.reasons if reason != ON_PREDICTIONS]
        if len(reasons) > SHOWN_REASONS + 1:
            reasons[SHOWN_REASONS:] = [f"and {len(reasons) - SHOWN_REASONS} more"]
        for reason in reasons:
            print(*_wrapped(shortened(reason, 500), "    "), sep="\n")
    print()
    if inexact := {line["learner"]: None for line in lines if ON_PREDICTIONS in line["reason"]}:
        print(*_wrapped(f"A run of {listed(inexact, 5, 30)} is {ON_PREDICTIONS}.", ""), sep="\n")


def _cells(line: Line, is_one_folder: bool) -> dict[str, str]:
    texts = [
        (Path(line["source"]).name if is_one_folder else "") or line["source"],
        (line["id"] or "")[:8],
        shortened(line["user"] or ""),
        line["name"] or "",
        f"{line['data'] or ''} {line['data_digest'] or ''}".strip(),
        line["learner"] or "",
        "" if line["test_rows"] is None else shortened(f"{line['test_rows']:,}", 11),
        "" if line["score"] is None else shortened(f"{line['tested_on']} {line['score']:.4f}", 15),
        line["verdict"],
    ]
    return dict(zip(HEADER, map(printable, texts), strict=True))


def _fitted(text: str, width: int, column: str) -> str:
    """Pads or cuts a cell to its column's width. The digest at the end of `data` stays whole."""
    if cell_len(text) > width:
        kept = text[-9:] if column == "data" else ""
        text = set_cell_size(text, width - 1 - cell_len(kept)) + "…" + kept
    return text.rjust(width) if column == "test rows" else set_cell_size(text, width)


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
    )
