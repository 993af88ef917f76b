"""The words that describe a run: what was read, how it trained, and how well it did."""

import numpy as np

from pipeline.config import Config
from pipeline.evaluation import metrics
from pipeline.evaluation.result import Result
from pipeline.evaluation.separability import TOLERANCE, Inseparable, Separable
from pipeline.learners.linear.rule import Rule
from pipeline.runtime import plugins
from pipeline.runtime.text import counted, listed, shortened


def sections(config: Config, result: Result) -> dict[str, list[str]]:
    """Lines of plain text under their headings."""
    found = {
        "Data": _data(result),
        "Training": _training(config, result),
        "Validation": _validation(config, result),
        "Test": _test(result),
        "Separable?": _separability(config, result),
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _data(result: Result) -> list[str]:
    data = result.data
    sizes, labels = [f"{len(data.train):,} training"], [result.rows.part.y]
    if data.val:
        sizes.append(f"{len(data.val):,} validation")
    if not data.tested_on_training:
        sizes.append(f"{len(data.test):,} test")
        if result.rows.test:
            labels.append(result.rows.test.y)
    counts = np.bincount(np.concatenate(labels), minlength=len(data.classes))
    classes = [f"{shortened(name)} ({n:,})" for name, n in zip(data.classes, counts, strict=True)]
    positive = f"; positive: {shortened(data.classes[0])}" if len(classes) == 2 else ""
    features = counted(result.examples.train.x.shape[1], "feature")
    return [
        f"{data.name}: {counted(counts.sum(), 'row')} ({', '.join(sizes)}), {features}",
        f"label: {shortened(data.encoding.label)}; classes: {listed(classes, 12)}{positive}",
        *data.notes,
    ]


def _training(config: Config, result: Result) -> list[str]:
    last, curve = result.training.last, result.training.curve
    length = counted(last.position, "pass" if config.train.counter == "epoch" else "iteration")
    work = f"{config.train.title}: {length}, {counted(last.seen, 'example')} seen"
    if last.stop_reason == "fitted":
        work = f"{config.train.title}: fitted on {counted(last.seen, 'row')}"
    if last.updates is not None:
        work += f", {counted(last.updates, 'update')}"
    if isinstance(config.train, Rule) and len(result.data.classes) > 2:
        work += f" over {len(result.data.classes)} perceptrons"
    if last.stop_reason == "converged":
        work += "; the last pass made none"
    if support := last.predictor.support():
        work += f"; it keeps {counted(len(support.x), 'support vector')}"
    shown = sorted({round(share * (len(curve) - 1)) for share in (0, 0.1, 0.3, 0.6, 1)})
    rise = " → ".join(f"{curve[at].metrics['train/accuracy']:.4f}" for at in shown)
    lines, plugin = [work, f"accuracy {rise}"], plugins.current()
    if plugin and not config.train.plugin:
        lines.append(f"{plugin.path} was not used. Add train=sklearn train.estimator=YOUR_CLASS.")
    return lines


def _validation(config: Config, result: Result) -> list[str]:
    scores, data = result.scored.metrics, config.dataset
    if "val/accuracy" not in scores or result.data.validated_on_training:
        return []
    line = f"accuracy {scores['val/accuracy']:.4f}, balanced {scores['val/balanced_accuracy']:.4f}"
    if data.folds:
        line += f": the mean over {data.folds * data.repeats} folds of the training part"
    return [line]


def _test(result: Result) -> list[str]:
    scores, confusion = result.scored.metrics, result.scored.confusion
    accuracy = (
        f"accuracy {scores['test/accuracy']:.4f} ({np.trace(confusion):,} of {confusion.sum():,})"
    )
    if result.data.tested_on_training and result.rows.test:
        return [f"None: the training file has every test row's features. On those, {accuracy}."]
    if result.data.tested_on_training:
        return [f"None: no rows were held out. On the training rows themselves, {accuracy}."]
    if shared := result.data.leaked:
        accuracy = f"Not clean, with {counted(shared, 'row')} of the training file: {accuracy}"
    rows = metrics.independent_rows(result.scored.predictions["test"].group)
    low, high = metrics.interval(scores["test/accuracy"], rows)
    names = {"balanced_accuracy": "balanced accuracy", "precision": "precision", "recall": "recall"}
    names |= {"f1": "F1", "auc": "AUC"}
    others = [
        f"{said} {scores[f'test/{n}']:.4f}" for n, said in names.items() if f"test/{n}" in scores
    ]
    return [
        f"{accuracy}, 95% interval {low:.4f} to {high:.4f}; always guessing the commonest class "
        f"scores {scores['test/baseline']:.4f}",
        ", ".join(others),
    ]


def _separability(config: Config, result: Result) -> list[str]:
    answer, training = result.answer, result.training
    if isinstance(answer, Separable):
        return _separable(config, answer, training.last.updates)
    if isinstance(answer, Inseparable):
        return [
            "No: no plane has all the training rows right, with any amount of training.",
            f"A mix of {len(answer.rows):,} of them lies in both classes' convex hulls, to within "
            f"{TOLERANCE:g} of each feature's spread: see separability.json.",
        ]
    if answer:
        return ["The numbers can't tell: neither proof held up. Better scaled columns may help."]
    # A pass with no update has proved it, even if the average of the weights gets a row wrong.
    is_proved = training.last.stop_reason == "converged"
    is_perfect = training.curve[-1].metrics["train/accuracy"] == 1
    if is_proved or is_perfect or not isinstance(config.train, Rule):
        return []
    pair = "" if len(result.data.classes) == 2 else " for a pair of classes"
    return [f"Training ended below 100%. report.separability=true tells{pair} if 100% is possible."]


def _separable(config: Config, answer: Separable, updates: int | None) -> list[str]:
    degree, bound = config.features.degree, answer.mistake_bound
    line = "line" if degree == 1 else f"curve of degree {degree}"
    widest = "The widest margin is" if answer.widest else "Its margin is at least"
    most = f"{bound:,.0f}" if bound < 1e15 else f"{bound:.3g}"
    promise = (
        f"With enough passes, train=classic finds one within {most} updates (Novikoff's bound)."
    )
    if isinstance(config.train, Rule):
        is_plain = config.train.init == "zeros" and not config.train.margin
        but = "" if is_plain else ", but from random weights or with a margin"
        promise += f" This run made {updates:,}{but}."
    return [
        f"Yes: a separating {line} exists, checked on every training row. {widest} "
        f"{answer.margin:.4g}.",
        promise,
    ]
