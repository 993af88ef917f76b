"""`perceptron verify`, which reruns exported files or whole stores, and prints the verdicts."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.commands import terminal
from pipeline.experiments.reproduce import verify
from pipeline.experiments.reproduce.verify import DIFFERS, UNCHECKED, Finding
from pipeline.runs.stored_run import PARENT, USER
from pipeline.runtime.errors import BadInput
from pipeline.runtime.text import shortened

SHOWN_REASONS = 3  # the most reasons that a table shows for a verdict. CSV and JSON have all


def main(arguments: Namespace, overrides: Sequence[str]) -> int:
    if overrides:
        raise BadInput(
            f"There is no file {shortened(overrides[0], 80)}, and `verify` takes no key=value: "
            "it reruns the files and folders that it is given, as they are."
        )
    findings: list[Finding] = []
    try:
        with terminal.progress_bar():
            for finding in verify.verify(arguments.paths):
                findings.append(finding)
    finally:  # the rows so far are shown after Ctrl-C too
        _show(findings, arguments.format)
    verdicts = Counter(finding.verdict for finding in findings)
    if len(findings) > 1:
        terminal.warn(", ".join(f"{verdict}: {count:,}" for verdict, count in verdicts.items()))
    if DIFFERS in verdicts:
        return 1
    return BadInput.exit_status if UNCHECKED in verdicts or not findings else 0


def _show(findings: list[Finding], form: str) -> None:
    if form != "table":
        terminal.data(list(map(_as_dict, findings)), form)
    elif findings:
        header = ["from", "run", "user", "name", "score", "verdict"]
        terminal.table([header, *map(_cells, findings)])


def _as_dict(finding: Finding) -> dict[str, Any]:
    run, score = finding.run, finding.score
    if score is not None and not math.isfinite(score):
        score = None
    return {
        "source": finding.source,
        "id": run.id if run else None,
        "sweep": run.tags.get(PARENT) if run else None,
        "user": run.tags.get(USER) if run else None,
        "name": run.name if run else None,
        "score": score,
        "tested_on": None if score is None else finding.tested_on,
        "verdict": finding.verdict,
        "reason": "; ".join(finding.reasons),
    }


def _cells(finding: Finding) -> list[str]:
    line, reasons = _as_dict(finding), list(finding.reasons)
    if len(reasons) > SHOWN_REASONS:
        reasons[SHOWN_REASONS:] = [f"and {len(reasons) - SHOWN_REASONS} more"]
    return [
        finding.source,
        (line["id"] or "")[:8],
        shortened(line["user"] or ""),
        shortened(line["name"] or "", 80),
        "" if line["score"] is None else f"{line['tested_on']} {line['score']:.4f}",
        f"{finding.verdict}: {'; '.join(reasons)}" if reasons else finding.verdict,
    ]
