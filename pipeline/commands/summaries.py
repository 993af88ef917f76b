"""What the terminal says after a run or a sweep."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pipeline.commands import options, terminal
from pipeline.config import Config, Lesson
from pipeline.datasets.data import Dataset
from pipeline.evaluation.separability import TOLERANCE, Inseparable, Separable
from pipeline.reports import comparison
from pipeline.runtime.text import counted, listed, shortened
from pipeline.stages import Result
from pipeline.tracking.records import TRIALS, Record

if TYPE_CHECKING:
    from pipeline.experiments.sweeps import Report


def of_run(config: Config, result: Result, run: Record, place: str) -> None:
    scores, confusion = result.scored.metrics, result.scored.confusion
    test = (
        f"accuracy {scores['test/accuracy']:.4f} ({np.trace(confusion):,} of {confusion.sum():,}), "
        f"precision {scores['test/precision']:.4f}, recall {scores['test/recall']:.4f}, "
        f"F1 {scores['test/f1']:.4f}"
    )
    terminal.fields(
        {
            "Data": _data(result.data, result.model.direction.shape[1] - 1),
            "Training": _training(config, result),
            "Test": [test],
            "Separable?": _separability(config, result),
            "Run": [f"{run.id}  {run.name}"],
            "Plots" if config.report.plots else "Files": [place],
        }
    )


def _data(data: Dataset, features: int) -> list[str]:
    parts = {"training": data.train, "validation": data.val, "test": data.test}
    distinct = {id(part): part for part in parts.values() if part}.values()
    counts = np.bincount(np.concatenate([part.y for part in distinct]))
    sizes = ", ".join(f"{len(part):,} {name}" for name, part in parts.items() if part)
    classes = [f"{shortened(name)} ({n:,})" for name, n in zip(data.classes, counts, strict=True)]
    positive = f"; positive: {shortened(data.classes[0])}" if len(classes) == 2 else ""
    return [
        f"{data.name}: {counted(counts.sum(), 'row')} ({sizes}), {counted(features, 'feature')}",
        f"label: {shortened(data.encoding.label)}; classes: {listed(classes, 12)}{positive}",
        *data.notes,
    ]


def _training(config: Config, result: Result) -> list[str]:
    last, curve = result.training.last, result.training.curve
    length = counted(last.position, "iteration" if isinstance(config.train, Lesson) else "pass")
    ended = f" over {len(last.direction)} perceptrons" if len(last.direction) > 1 else ""
    ended += "; the last pass made none" if last.stop_reason == "converged" else ""
    shown = sorted({round(share * (len(curve) - 1)) for share in (0, 0.1, 0.3, 0.6, 1)})
    rise = " → ".join(f"{curve[at].metrics['train/accuracy']:.4f}" for at in shown)
    val = curve[-1].metrics.get("val/accuracy")
    return [
        f"{config.train.name}: {length}, {counted(last.seen, 'example')} seen, "
        f"{counted(last.updates, 'update')}{ended}",
        f"accuracy {rise}" + ("" if val is None else f"; on the validation part {val:.4f}"),
    ]


def _separability(config: Config, result: Result) -> list[str]:
    answer = result.answer
    if isinstance(answer, Separable):
        applies = (
            "" if not config.train.rate_matters else ", but from random weights or with a margin"
        )
        line = (
            "line" if config.features.degree == 1 else f"curve of degree {config.features.degree}"
        )
        widest = "The widest margin is" if answer.widest else "Its margin is at least"
        bound = (
            f"{answer.mistake_bound:,.0f}"
            if answer.mistake_bound < 1e15
            else f"{answer.mistake_bound:.3g}"
        )
        return [
            f"Yes: a separating {line} exists, checked on every training row. {widest} "
            f"{answer.margin:.4g}.",
            f"With enough passes, train=classic finds one within {bound} updates (Novikoff's "
            f"bound). This run made {result.training.last.updates:,}{applies}.",
        ]
    if isinstance(answer, Inseparable):
        return [
            "No: no amount of training will reach 100% on the training rows.",
            f"A mix of {len(answer.rows):,} of them lies in both classes' convex hulls, to within "
            f"{TOLERANCE:g} of each feature's spread: see separability.json.",
        ]
    if answer:
        return ["The numbers can't tell: neither proof held up. Better scaled columns may help."]
    if result.training.curve[-1].metrics["train/accuracy"] == 1:
        return []
    pair = "" if len(result.data.classes) == 2 else " for a pair of classes"
    return [f"Training ended below 100%. report.separability=true tells{pair} if 100% is possible."]


def of_sweep(report: "Report", place: str, words: Sequence[str]) -> int:
    """Gives the exit status."""
    sweep = report.sweep
    if report.table.rows:
        terminal.table(report.table.cells())
        terminal.say()
    for note in report.table.notes():
        terminal.say(note)
    if len(report.plan) < (trials := int(sweep.tags.get(TRIALS, 0))):
        terminal.say(f"The search ended after {len(report.plan):,} of its {trials:,} trials.")
    done = f"{len(report.finished):,} of {counted(len(report.plan), 'job')} finished"
    terminal.fields({"Sweep": [f"{sweep.id}  {sweep.name}: {done}"], "Files": [place]})
    if not report.errors:
        return 0
    settings = [planned.config.dotted() for planned in report.plan]
    keys = comparison.varying(settings)
    terminal.warn(f"{counted(len(report.errors), 'job')} failed:")
    for index, error in report.errors.items():
        label = comparison.label(
            {key: settings[index][key] for key in keys if key in settings[index]}
        )
        terminal.warn(f"  job {index} [{label}]: {error}")
    terminal.warn(f"To try them again: perceptron resume {sweep.id[:8]}{options.again(words)}")
    return 1
