"""Which config leads on the validation data, and whether the lead is more than luck."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.evaluation import metrics
from pipeline.reports.comparison import labels, statistics
from pipeline.reports.comparison.rows import PredictionsById, Row
from pipeline.reports.comparison.statistics import Difference, RunScore
from pipeline.runs.run_files import PREDICTIONS
from pipeline.runs.stored_run import AUTO_METRIC

SCORED_BY = "scored_by"  # a tag that is never stored, on a run that has just been scored again
NO_VALIDATION = (
    "No config is named best, because the test set must not choose. Add dataset.folds=5 or "
    "dataset.val_fraction=0.2 to compare them on validation data."
)
FOUR_ROWS = (
    "No config is named best, because 4 rows leave none for validation. Raise dataset.n_samples, "
    "and add dataset.folds=5."
)
NO_ROWS_TO_SPARE = (
    "No config is named best, because the validation rows are the training rows. Raise "
    "dataset.n_samples."
)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The configs that compete on one dataset, and how far their leader is ahead."""

    rows: list[Row]
    metric: str
    leader: Row | None
    leads: dict[Row, Difference]  # the leader's lead over each other config, the smallest first
    no_winner_reason: str = ""  # why there is no leader, or why the leader can't win
    rewards_errors: bool = False  # whether every error raises a plugin's metric

    @property
    def winner(self) -> Row | None:
        is_clear = self.leads and all(lead.is_clear for lead in self.leads.values())
        return self.leader if is_clear and not self.no_winner_reason else None

    @property
    def rivals(self) -> list[Row]:
        """The configs that can't be told from the leader, the closest first."""
        return [row for row, lead in self.leads.items() if not lead.is_clear]

    @property
    def rival(self) -> Row:
        """The config that a verdict sets against the leader."""
        return (self.rivals or list(self.leads))[0]

    @property
    def tied(self) -> list[Row]:
        """The other configs that have the leader's score."""
        name = f"val/{self.metric}"
        top = self.leader.mean(name) if self.leader else math.nan
        return [row for row in self.rivals if abs(row.mean(name) - top) < 1e-12]

    @property
    def hides_rare_class(self) -> bool:
        """Whether plain accuracy decides here, although the classes are uneven."""
        if not (self.leader and self.leads and self.metric == "accuracy"):
            return False
        return any(run.tags.get(AUTO_METRIC) == "balanced_accuracy" for run in self.leader.runs)


def common_metric(named: Collection[str]) -> str:
    """Returns one metric for runs that name these. Any other overrides accuracy."""
    ours = [name for name in metrics.METRICS if name in named]
    return min(set(named) - set(ours), default=None) or ours[-1]


def rank(rows: list[Row], predictions: PredictionsById, metric: str | None = None) -> Ranking:
    """Ranks configs by validation scores alone. With no `metric`, the runs' own metric decides."""
    runs = [run for row in rows for run in row.runs]
    if metric in (None, "auto"):
        named = {run.tags.get(AUTO_METRIC, "accuracy") if metric else run.metric for run in runs}
        metric = common_metric(named)
    assert metric
    name = f"val/{metric}"
    if any(row.validated_on_training for row in rows):
        return Ranking(rows, metric, None, {}, NO_ROWS_TO_SPARE)
    if not all(row.spread("val/accuracy") for row in rows):
        is_truth_table = any(row.settings.get("dataset.n_samples") == "4" for row in rows)
        return Ranking(rows, metric, None, {}, FOUR_ROWS if is_truth_table else NO_VALIDATION)
    if not all(name in run.metrics for run in runs):
        reason = (
            f"No config is named best, because not every run has {name}. `perceptron rerun` "
            "adds it to old runs, if it is defined on their validation rows."
        )
        if metric in ("f1", "auc"):
            reason += " F1 needs a positive validation row, and an AUC needs rows of two classes."
        if metric not in metrics.METRICS:
            reason = f"No config is named best, because not every run has a value of {name}."
            if not all(metric in labels.plugin_metrics(run) for run in runs):
                reason += f" {_score_again(metric)}"
        return Ranking(rows, metric, None, {}, reason)
    versions = {run.tags.get(SCORED_BY, run.plugin_version) for run in runs}
    if metric not in metrics.METRICS and len(versions) > 1:
        reason = f"No config is named best, because several versions of the plugin computed {name}."
        return Ranking(rows, metric, None, {}, f"{reason} {_score_again(metric)}")

    leader, *others = sorted(rows, key=lambda row: -row.mean(name))
    scores = {row: row.run_scores(name, predictions) for row in rows}
    if not all(scores.values()):
        reason = f"No config is named best, because some runs lack their {PREDICTIONS}."
        return Ranking(rows, metric, None, {}, reason)
    found = statistics.differences(scores[leader], [scores[row] for row in others])
    leads = dict(zip(others, found, strict=True))
    reason = _objection_from_runs(rows, leader) or _objection_from_predictions(
        scores, leader, leads
    )
    effects = [run.measurement.effects for run in scores[leader] if run.measurement]
    rewards_errors = bool(effects and np.nanmin(effects) == 0 < np.nanmax(effects))
    return Ranking(rows, metric, leader, leads, reason, rewards_errors)


def _score_again(metric: str) -> str:
    return f"To score all the runs now: perceptron compare --plugin FILE.py --metric {metric}"


def _objection_from_runs(rows: Sequence[Row], leader: Row) -> str:
    """Returns why the leader can't win however large its lead is, or an empty text."""
    if any(row is not leader and row.config == leader.config for row in rows):
        return "another row is the same config, so only luck sets them apart"
    if any(row.unfinished for row in rows):
        return "some jobs of these configs have no result, which may bias their means"
    # Some old runs did not record how even their classes are, so their training curves must tell.
    is_balance_unknown = not all(AUTO_METRIC in run.tags for run in leader.runs)
    worse_class = min(leader.mean("train/pos_accuracy"), leader.mean("train/neg_accuracy"))
    if is_balance_unknown and worse_class < 0.5:
        return "it gets most of one class wrong, which accuracy hides"
    return ""


def _objection_from_predictions(
    scores: Mapping[Row, list[RunScore]], leader: Row, leads: Mapping[Row, Difference]
) -> str:
    """Returns why the validation rows can't support a winner, or an empty text."""
    parts = [run.predictions for row in scores for run in scores[row]]
    if scores[leader][0].metric != "accuracy":
        if not all(parts):
            return f"some runs lack their {PREDICTIONS}, without which only accuracy can be tested"
        if any(part and part.true.min() == part.true.max() for part in parts):
            return "the validation rows are all of one class. Use dataset.folds"
    own = _grouped_share(scores[leader])
    if any(_grouped_share(scores[row]) - own > max(lead.low, 0) for row, lead in leads.items()):
        return (
            "it may have trained on duplicates of its validation rows, which another config "
            "detects and keeps together. Set dataset.group to an id column that they share or, if "
            "the rows are independent, set dataset.group_copies=false"
        )
    return ""


def _grouped_share(scores: Sequence[RunScore]) -> float:
    """Returns the share of the validation rows that are not alone in their group."""
    shares = []
    for fold in (fold for run in scores for fold in run.folds):
        _, sizes = np.unique(fold.group, return_counts=True)
        shares.append(sizes[sizes > 1].sum() / sizes.sum())
    return float(np.mean(shares)) if shares else math.nan
