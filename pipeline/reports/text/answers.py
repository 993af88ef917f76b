"""What stored runs asked and found, in plain text that the UI and the report share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import Comparison
from pipeline.reports.comparison.rows import Row
from pipeline.reports.comparison.verdicts import Contest
from pipeline.runs.stored_run import ERROR, RERUN_OF, TRIALS, VALIDATED_ON, VERDICT, StoredRun
from pipeline.runtime.text import counted, listed, shortened

LEARNER = ("train.name", "train.estimator")
MAX_DATASETS = 4  # whose scores are told in words. The table has all


def question(table: Comparison) -> str:
    """Of a table that has rows."""
    first = table.rows[0].settings
    datasets = list(dict.fromkeys(labels.of_dataset(c.rows[0].settings) for c in table.contests))
    data = counted(len(datasets), "dataset") if datasets[MAX_DATASETS:] else _joined(datasets)
    if len(table.rows) > len(table.contests):
        return f"Which {_choice(table.config_keys)} does best on {data}?"
    if len({learner(row) for row in table.rows}) > 1:
        return f"How well do these runs do on {data}?"
    return f"How well does {labels.label(first, LEARNER)} do on {data}?"


def _choice(keys: Sequence[str]) -> str:
    names = list(dict.fromkeys("learner" if key in LEARNER else key for key in keys))
    if not 0 < len(names) <= 3 or "run" in names:
        return "config"
    return f"choice of {_joined(names)}" if names[1:] else names[0]


def learner(row: Row) -> str:
    return labels.label(row.settings, LEARNER)


def _joined(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]


def test_scores(table: Comparison) -> list[str]:
    """Of each config that leads or has no rival. The other ones were not chosen."""
    if len(table.contests) > MAX_DATASETS:
        return []
    said = []
    for contest in table.contests:
        row = contest.rows[0] if len(contest.rows) == 1 else contest.leader
        if row and row.spread(f"test/{contest.metric}"):
            said.append(_test_score(table, contest, row))
    return said


def _test_score(table: Comparison, contest: Contest, row: Row) -> str:
    name = f"test/{contest.metric}"
    who = f"[{table.config(row)}]" if len(table.rows) > 1 else learner(row)
    where = f" of {table.dataset(contest)}" if table.contests[1:] else ""
    score = f"{contest.metric.replace('_', ' ')} {row.spread(name)}"
    if len(row.runs) > 1:
        score += f" over {counted(len(row.runs), 'run')}"
    if row.tested_on_training:
        return f"No rows{where} were held out for a test. On the training rows, {who} has {score}."
    if interval := table.interval(row, name):
        score += f" (95% interval {interval[0]:.4f} to {interval[1]:.4f})"
    return f"On the test rows{where}, {who} has {score}."


def of_rerun(run: StoredRun, causes: Sequence[str]) -> list[str]:
    """Its verdict, and then the `causes` if it differs. Nothing for a run that is no rerun."""
    if RERUN_OF not in run.tags:
        return []
    original, verdict = run.tags[RERUN_OF][:8], run.tags.get(VERDICT)
    if not verdict or run.stored_status in ("RUNNING", "KILLED"):
        return [f"This was started from {original}. It has no verdict on whether the two agree."]
    if causes:
        return [f"This rerun differs from {original}:", *causes]
    jobs = " of every job that was run again" if run.is_sweep else ""
    return [
        f"This rerun is identical: the data, the predictions and the results{jobs} match "
        f"{original}."
    ]


def trouble(run: StoredRun) -> list[str]:
    """Of a run or a sweep that has not finished."""
    if run.finished:
        return []
    if run.is_sweep and run.status == "FAILED":  # `failures` has its errors
        return [f"Not every job of sweep {run.id[:8]} has finished: see the failures."]
    fate = {"FAILED": "failed", "RUNNING": "had not ended when this was written"}
    said = f"{'Sweep' if run.is_sweep else 'Run'} {run.id[:8]} "
    said += fate.get(run.status, "was stopped")
    return [f"{said}. {shortened(run.tags.get(ERROR, ''), 600)}".strip()]


def failures(sweep: StoredRun, jobs: Iterable[StoredRun]) -> list[str]:
    """Each error once, with the jobs that had it."""
    names = defaultdict(list)
    for job in jobs:
        if job.stored_status == "FAILED":
            names[shortened(job.tags.get(ERROR, "It failed."), 300)].append(job.name)
    if not names and sweep.tags.get(ERROR):
        return [shortened(sweep.tags[ERROR], 600)]
    return [f"{listed(jobs, 4)}: {error}" for error, jobs in names.items()]


def of_search(sweep: StoredRun, jobs: int) -> list[str]:
    if TRIALS not in sweep.tags:
        return []
    return [
        f"{sweep.id[:8]} is a search, with {jobs:,} of its {int(sweep.tags[TRIALS]):,} trials "
        "finished. The highest of many scores is partly luck, so expect less on new data."
    ]


def sections(run: StoredRun) -> dict[str, list[str]]:
    """As `of_a_run.sections`, from what the store knows of a run of any format."""
    found = {
        "Data": _data(run),
        "Training": _training(run),
        "Validation": [] if VALIDATED_ON in run.tags else _scores(run, "val"),
        "Test": _test(run),
        "Separable?": _separability(run),
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _data(run: StoredRun) -> list[str]:
    if "dataset.name" not in run.params:
        return []
    nouns = {"train_rows": "training row", "test_rows": "test row", "features": "feature"}
    if run.tested_on_training:
        del nouns["test_rows"]
    sizes = {noun: run.metrics.get(f"data/{name}") for name, noun in nouns.items()}
    said = [counted(size, noun) for noun, size in sizes.items() if size is not None]
    columns = {"label": "dataset.label", "left out": "dataset.left_out", "dropped": "dataset.drop"}
    chosen = [
        f"{word}: {shortened(labels.shown(key, run.params[key]), 200)}"
        for word, key in columns.items()
        if run.params.get(key, "null") not in ("null", "[]")
    ]
    lines = [", ".join([labels.of_dataset(run.params), *said]), "; ".join(chosen)]
    return list(filter(None, lines))


def _training(run: StoredRun) -> list[str]:
    if not {"train/examples_seen", "train/accuracy"} <= run.metrics.keys():
        return []
    seen, accuracy = run.metrics["train/examples_seen"], run.metrics["train/accuracy"]
    name = labels.label(run.params, LEARNER)
    return [f"{name}: {counted(seen, 'example')} seen, accuracy {accuracy:.4f}"]


def _scores(run: StoredRun, part: str) -> list[str]:
    names = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}
    names |= {"precision": "precision", "recall": "recall", "f1": "F1", "auc": "AUC"}
    scores = {said: run.metrics.get(f"{part}/{name}") for name, said in names.items()}
    line = ", ".join(f"{said} {score:.4f}" for said, score in scores.items() if score is not None)
    return [line] if line else []


def _test(run: StoredRun) -> list[str]:
    if run.tested_on_training:
        return ["None: no rows were held out for a test."]
    lines = [*_scores(run, "test"), *run.leaks]
    if "test/baseline" in run.metrics:
        baseline = run.metrics["test/baseline"]
        lines.append(f"Always guessing the commonest class has accuracy {baseline:.4f}.")
    return lines


def _separability(run: StoredRun) -> list[str]:
    answers = {
        1.0: ["Yes: a plane has all the training rows right."],
        0.0: ["No: no plane has all the training rows right, with any amount of training."],
    }
    return answers.get(run.metrics.get("data/separable", -1.0), [])
