"""Each formula against a worked example or SciPy, and the verdict against simulated luck."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from pipeline.datasets.data import Part
from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import Predictions
from pipeline.reports.comparison import statistics
from pipeline.reports.comparison.statistics import RunScore
from tests.reports.made_up import predictions, simulated, table


def difference(a, b):
    return statistics.differences(a, [b])[0]


def trial(right, seed=None, folds=1, group=None, metric="accuracy", true=None):
    true = np.zeros(len(right), int) if true is None else true
    found = predictions(true, np.where(right, 1.0, -1.0) * (1 - 2 * true), folds, group)
    rows = len(right) / folds
    return RunScore(metric, found.metrics(2)[metric], seed, "1", "", rows, 4 * rows, 2, found)


def test_folds_follow_nadeau_and_bengio():
    def with_fold_scores(scores):
        return [trial((np.arange(10_000)[:, None] < 10_000 * np.array(scores)).ravel(), "0", 5)]

    found = difference(
        with_fold_scores([0.82, 0.85, 0.79, 0.83, 0.84]), with_fold_scores([0.8] * 5)
    )
    assert found == pytest.approx((0.026, -0.01688, 0.06888, 0.16755), abs=1e-5)


@pytest.mark.parametrize(("only_a", "only_b"), [(30, 12), (9, 1), (4, 0), (1, 0)])
def test_rows_alone_are_mcnemars_test(only_a, only_b):
    a, b = np.ones((2, 5000), bool)
    b[:only_a], a[only_a : only_a + only_b] = False, False
    chi_square = (only_a - only_b - 1) ** 2 / (only_a + only_b)
    p_value = difference([trial(a)], [trial(b)]).p_value
    assert p_value == pytest.approx(stats.chi2.sf(chi_square, 1), abs=2e-4)
    assert (p_value < 0.05) == (stats.binomtest(only_a, only_a + only_b).pvalue < 0.05)


def test_the_rows_of_a_group_count_as_one_in_the_paired_test():
    a, b = np.ones((2, 1000), bool)
    b[:9], a[9] = False, False
    grouped = ([trial(right.repeat(5), group=np.arange(5000) // 5)] for right in (a, b))
    chi_square = (9 - 1 - 1) ** 2 / (9 + 1)
    assert difference(*grouped).p_value == pytest.approx(stats.chi2.sf(chi_square, 1), abs=3e-4)


@pytest.mark.parametrize(("sources", "overlap"), [("aaaa", 1 / 4), ("abcd", 1 / 16)])
def test_splits_overlap_less_if_each_has_data_of_its_own(sources, overlap):
    scores = [0.6, 0.7, 0.65, 0.75]
    trials = [
        RunScore("accuracy", score, None, str(n), source, 1e9, 4e9)
        for n, (score, source) in enumerate(zip(scores, sources, strict=True))
    ]
    error = np.sqrt((1 / 4 + overlap) * np.var(scores, ddof=1))
    assert statistics.interval(trials) == pytest.approx(stats.t.interval(0.95, 3, 0.675, error))


def test_seeds_alone_are_students_test_in_holms_steps():
    scores = [0.91, 0.95, 0.93, 0.9]
    a = [RunScore("accuracy", score, str(n), "1", "", 1e18, 1) for n, score in enumerate(scores)]
    others = [0.88, 0.5, 0.92, 0.919]
    found = statistics.differences(
        a, [[RunScore("accuracy", score, None, "1", "", 1e18, 1)] for score in others]
    )
    # Holm: 0.5 passes as one of four, 0.88 fails as one of three, and there the steps end.
    for lead, other, factor, divisor in zip(found, others, (3, 4, 2, 2), (3, 4, 3, 3), strict=True):
        expected = stats.ttest_1samp(np.array(scores) - other, 0)
        assert lead.p_value == pytest.approx(min(factor * expected.pvalue, 1), rel=1e-4)
        assert lead[1:3] == pytest.approx(
            expected.confidence_interval(1 - 0.05 / divisor), abs=1e-6
        )


def scored(scores, seeds=None, splits=None, **more):
    """Trials on so many rows that only seeds and splits vary. A text has a letter for each."""
    seeds, splits = seeds or [None] * len(scores), splits or "1" * len(scores)
    each = zip(scores, seeds, splits, strict=True)
    return [RunScore("accuracy", *one, "", 1e18, 4e18, **more) for one in each]


SEEDS = [0.71, 0.75, 0.73, 0.7]


def test_the_seeds_of_the_config_that_is_behind_count_too():
    expected = stats.ttest_1samp(0.8 - np.array(SEEDS), 0).pvalue
    found = difference(scored([0.8]), scored(SEEDS, "abcd"))
    assert found.p_value == pytest.approx(expected, rel=1e-4)


def test_the_interval_of_a_score_over_seeds_is_students():
    expected = stats.ttest_1samp(SEEDS, 0).confidence_interval()
    assert statistics.interval(scored(SEEDS, "abcd")) == pytest.approx(expected)


@pytest.mark.parametrize(("starts_at_random", "freedom"), [(True, 1), (False, 3)])
def test_only_a_seed_that_orders_the_rows_is_drawn_anew_in_each_split(starts_at_random, freedom):
    trials = scored([0.5] * 3 + [0.52] * 3, "aaabbb", "123123", starts_at_random=starts_at_random)
    assert statistics.interval(trials) == pytest.approx(stats.t.interval(0.95, freedom, 0.51, 0.01))


@pytest.mark.parametrize(
    ("splits", "starts_at_random", "is_clear"),
    [("1", False, False), ("123", True, False), ("123", False, True)],
)
def test_one_seed_is_enough_only_on_several_splits_and_from_fixed_weights(
    splits, starts_at_random, is_clear
):
    a, b = (
        scored([score] * len(splits), "a" * len(splits), splits, starts_at_random=starts_at_random)
        for score in (0.9, 0.5)
    )
    assert difference(a, b).is_clear == is_clear


def test_two_configs_are_compared_on_the_splits_that_both_have():
    found = difference(scored([0.7, 0.99], splits="12"), scored([0.6], splits="1"))
    assert found.value == pytest.approx(0.1)


def test_configs_on_different_rows_are_compared_as_two_independent_shares():
    a, b = (trial(np.arange(10_000) < right) for right in (8200, 8000))
    found = difference([a], [replace(b, source="other rows")])
    error = np.sqrt((0.82 * 0.18 + 0.8 * 0.2) / 10_000)
    assert found.high - found.value == pytest.approx(1.96 * error, rel=0.02)


@pytest.mark.parametrize(("metric", "rows"), [("balanced_accuracy", 36), ("auc", 10)])
def test_a_rare_class_widens_the_interval(metric, rows):
    """The mean of two recalls, of 10 and 90 rows, varies as a share of 4 / (1/10 + 1/90) rows."""
    perfect = trial(np.ones(100, bool), metric=metric, true=(np.arange(100) >= 10).astype(int))
    expected = stats.binomtest(rows, rows).proportion_ci(method="wilson")
    assert statistics.interval([perfect]) == pytest.approx(expected)


def test_uneven_groups_are_worth_kishs_effective_sample_size():
    assert metrics.independent_rows(np.array([0, 0, 0, 1])) == 4**2 / (3**2 + 1**2)


def grouped(right, group):
    rows, true = np.arange(len(right)), np.zeros(len(right), int)
    return Predictions(rows, group, true, true, (~right).astype(int), np.zeros(len(right)))


@pytest.mark.parametrize("n_groups", [5, 20, 100])
@pytest.mark.parametrize("dependence", ["whole", "half", "none", "rare failures"])
def test_the_interval_of_uneven_groups_holds_the_true_accuracy(n_groups, dependence):
    random, hits = np.random.default_rng(0), []
    for _ in range(400):
        chances = {  # each has the mean 0.9
            "whole": random.random(n_groups) < 0.9,
            "half": random.beta(0.9, 0.1, n_groups),
            "none": np.full(n_groups, 0.9),
            "rare failures": (random.random(n_groups) < 0.94) * 0.9 / 0.94,
        }[dependence]
        group = np.arange(n_groups).repeat(random.integers(1, 30, n_groups))
        right = random.random(len(group)) < chances[group]
        low, high = metrics.interval(right.mean(), grouped(right, group).effective_rows())
        hits.append(low <= 0.9 <= high)
    assert np.mean(hits) >= 0.92


def test_groups_that_score_alike_narrow_the_interval():
    rows = np.arange(1000)
    low, high = statistics.interval([trial(rows % 5 > 0, group=rows // 10)])
    assert (low, high) == pytest.approx(stats.binomtest(800, 1000).proportion_ci(method="wilson"))


def test_groups_without_an_error_count_as_one_row_each():
    assert grouped(np.ones(100, bool), np.arange(100) // 10).effective_rows() == 10


@pytest.mark.parametrize("group_size", [1, 10])
def test_rows_that_are_held_out_again_are_not_more_rows(group_size):
    once = grouped(np.arange(1000) % 5 > 0, np.arange(1000) // group_size)
    assert Predictions.joined([once] * 3).effective_rows() == 1000


@pytest.mark.parametrize(("rows", "metric"), [(20, "accuracy"), (21, "balanced_accuracy")])
def test_the_automatic_metric_changes_above_twice_as_many_rows(rows, metric):
    assert metrics.automatic(np.repeat([0, 1], [10, rows])) == metric


def test_a_class_that_is_neither_held_out_nor_predicted_does_not_lower_f1():
    true, said = np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1])
    z = np.eye(3)[said]
    found = Predictions.of(Part(z, true, np.arange(4)), z).metrics(3)
    assert found["f1"] == pytest.approx(reference.f1_score(true, said, average="macro"))


def test_folds_that_lack_a_class_vary_as_the_jackknife_says():
    true, said = (np.arange(60) >= 3).astype(int), (np.arange(60) % 7 > 1).astype(int)
    others = [np.arange(60) % 5 != fold for fold in range(5)]
    without = [reference.balanced_accuracy_score(true[rows], said[rows]) for rows in others]
    found = predictions(true, 1.0 - 2 * said, 5).by_fold("balanced_accuracy", 2)
    assert found.var(ddof=1) / 5 == pytest.approx(4 * np.var(without))


def test_hopeless_configs_do_not_hide_a_lead():
    rows = np.arange(1000)
    leader, close, hopeless = ([trial(rows >= wrong)] for wrong in (100, 108, 500))
    alone = difference(leader, close)
    assert alone.is_clear and statistics.differences(leader, [close, *[hopeless] * 18])[0] == alone
    assert not any(lead.is_clear for lead in statistics.differences(leader, [close] * 19))


@pytest.mark.parametrize("folds", [5, 20, 100])
def test_folds_without_the_rare_class_do_not_flatter_a_model_that_ignores_it(folds):
    true = (np.arange(100) >= 4).astype(int)
    blind = predictions(true, -np.ones(100), folds).metrics(2)
    assert (blind["balanced_accuracy"], blind["f1"]) == pytest.approx((0.5, 0))
    z = np.where(np.arange(100) % 7 < 3, 1.0, -1.0)
    found, said = predictions(true, z, folds).metrics(2), (z < 0).astype(int)
    assert found["balanced_accuracy"] == pytest.approx(
        reference.balanced_accuracy_score(true, said)
    )
    assert found["f1"] == pytest.approx(reference.f1_score(true, said, pos_label=0))


def test_the_interval_of_an_accuracy_is_wilsons():
    right = np.arange(41) < 33
    expected = stats.binomtest(33, 41).proportion_ci(method="wilson")
    assert statistics.interval([trial(right)]) == pytest.approx(expected)
    assert statistics.interval(
        [trial(right.repeat(3), group=np.arange(123) // 3)]
    ) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_six_metrics_agree_with_scikit_learn(n_classes):
    random = np.random.default_rng(0)
    true = random.integers(n_classes, size=300) * (random.random(300) < 0.7)
    z = (random.normal(size=(300, n_classes)) + np.eye(n_classes)[true]).round(1)  # with ties
    z = z[:, :1] if n_classes == 2 else z
    said = z.argmax(axis=1) if n_classes > 2 else (z[:, 0] < 0).astype(int)
    how = {"pos_label": 0, "average": "binary"} if n_classes == 2 else {"average": "macro"}
    precision, recall, f1, _ = reference.precision_recall_fscore_support(true, said, **how)
    each = [reference.roc_auc_score(true == k, score) for k, score in enumerate(z.T)]
    found = Predictions.of(Part(z, true, np.arange(300)), z).metrics(n_classes)
    expected = {
        "accuracy": reference.accuracy_score(true, said),
        "balanced_accuracy": reference.balanced_accuracy_score(true, said),
        **{"precision": precision, "recall": recall, "f1": f1, "auc": np.mean(each)},
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("true", "said", "folds", "undefined"),
    [
        ("1111", "0101", 1, {"precision", "recall", "f1", "auc"}),
        ("1111", "1111", 2, {"precision", "recall", "f1", "auc"}),
        ("0011", "1111", 1, {"precision"}),
        ("0011", "1111", 2, {"precision"}),
        ("0011", "1100", 1, set()),
        ("0011", "0111", 2, set()),
    ],
)
def test_a_metric_is_left_out_only_where_no_fold_defines_it(true, said, folds, undefined):
    true, said = (np.array(list(digits), int) for digits in (true, said))
    found = predictions(true, 1.0 - 2 * said, folds).metrics(2)
    assert set(metrics.NAMES) - set(found) == undefined


def test_a_fold_that_predicts_no_positive_counts_as_precision_zero():
    found = predictions(np.array([0, 0, 1, 1]), np.array([1.0, -1, -1, -1]), folds=2)
    assert found.metrics(2)["precision"] == 0.5


def test_two_rare_rows_cannot_decide_f1():
    true = (np.arange(500) >= 2).astype(int)
    perfect, blind = (trial(right, metric="f1", true=true) for right in (true >= 0, true == 1))
    found = difference([perfect], [blind])
    assert found.value == 1 and not found.is_clear


def mcc(c):
    """Matthews' correlation for two classes. The statistics have no formula for it."""
    (tp, fn), (fp, tn) = c.counts.astype(float)
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


@pytest.fixture
def new_metrics(monkeypatch):
    monkeypatch.setitem(metrics.METRICS, "mcc", metrics.Metric("MCC", mcc))
    for name in ("accuracy", "balanced_accuracy", "f1"):
        monkeypatch.setitem(metrics.METRICS, f"new_{name}", metrics.METRICS[name])


def two_configs(metric, rows=3000):
    """Returns the labels, and each config's scores and trial. Both find the same rows hard."""
    random = np.random.default_rng(0)
    true, ease = (random.random(rows) > 0.2).astype(int), random.normal(size=rows)
    z = [(1.5 + ease + random.normal(size=rows)) * (1 - 2 * true) for _ in range(2)]
    found = [predictions(true, scores) for scores in z]
    trials = [[RunScore(metric, p.metrics(2)[metric], None, "1", "", rows, 1, 2, p)] for p in found]
    return true, z, trials


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1"])
def test_the_jackknife_agrees_with_each_formula(metric, new_metrics):
    formula, jackknife = (difference(*two_configs(name)[2]) for name in (metric, f"new_{metric}"))
    assert jackknife == pytest.approx(formula, rel=2e-3)


def test_the_interval_of_a_lead_in_auc_is_delongs():
    true, z, trials = two_configs("auc")
    is_ordered = [scores[true == 0][:, None] > scores[true == 1] for scores in z]
    lead = is_ordered[0].astype(np.int8) - is_ordered[1]
    variance = sum(lead.mean(axis).var(ddof=1) / lead.shape[1 - axis] for axis in (0, 1))
    step = max(np.abs(lead.mean(axis)).max() / lead.shape[1 - axis] for axis in (0, 1))
    found = difference(*trials)
    assert found.high - found.value == pytest.approx(1.96 * np.sqrt(variance) + step, rel=0.01)


def test_the_interval_of_a_new_metric_is_as_wide_as_the_bootstraps(new_metrics):
    [found] = two_configs("mcc")[2][0]
    random, counts = np.random.default_rng(0), found.predictions.confusion(2)
    draws = [random.multinomial(row.sum(), row / row.sum(), 2000) for row in counts]
    scores = [mcc(metrics.Confusion.of(matrix)) for matrix in np.stack(draws, axis=1)]
    low, high = statistics.interval([found])
    assert high - low == pytest.approx(2 * 1.96 * np.std(scores), rel=0.1)


def test_a_new_metric_that_is_undefined_in_one_fold_comes_from_all_rows(new_metrics):
    true, said = np.array([0, 0, 1, 1] * 2), np.array([0, 1, 1, 1, 0, 1, 0, 1])
    found = predictions(true, 1.0 - 2 * said, folds=2).metrics(2)
    assert found["mcc"] == pytest.approx(reference.matthews_corrcoef(true, said))


def winners(trials, leads, with_predictions=True, **how):
    random, found = np.random.default_rng(0), []
    for _ in range(trials):
        jobs, stored = simulated(random, leads, **how)
        [ranking] = table(jobs, stored if with_predictions else {}).rankings
        found.append(ranking.winner and int(ranking.winner.settings["train.margin"]))
    return found


COMMON = [
    {"seeds": 1},
    {"seeds": 2},
    {"seeds": 5},
    {"seeds": 2, "luck": 0},
    {"folds": 5, "luck": 0.5},
]
HARD = [
    {"seeds": 2, "luck": 1.0, "rows": 2000},
    {"seeds": 2, "luck": 0, "rows": 12},
    {"seeds": 2, "luck": 0, "group": 10},
    {"folds": 5, "luck": 0},
    {"folds": 5, "seeds": 2, "luck": 1.0},
    {"folds": 5, "luck": 1.0, "init": "random"},
    {"folds": 5, "luck": 1.0, "init": "random", "seeds": 2},
    {"folds": 10, "luck": 0, "positives": 0.04, "metric": "balanced_accuracy"},
    *(
        {"seeds": 2, "luck": 0, "positives": 0.04, "metric": metric}
        for metric in ("balanced_accuracy", "f1", "auc")
    ),
]


@pytest.mark.parametrize("how", COMMON, ids=str)
@pytest.mark.parametrize(("configs", "trials"), [(2, 200), (20, 20)])
@pytest.mark.system
def test_equal_configs_seldom_have_a_winner(how, configs, trials):
    assert sum(w is not None for w in winners(trials, [0] * configs, **how)) <= 0.05 * trials


@pytest.mark.system
@pytest.mark.parametrize("how", COMMON + HARD, ids=str)
@pytest.mark.parametrize(
    ("leads", "trials"),
    [([0] * 2, 300), ([0] * 20, 20), ([0, 0, 0, -2, -2], 60)],
    ids=["2", "20", "3 among worse"],
)
def test_equal_configs_seldom_have_a_winner_in_any_setting(how, leads, trials):
    assert sum(w is not None for w in winners(trials, leads, **how)) <= 0.05 * trials


@pytest.mark.parametrize(
    "how",
    [
        {"seeds": 5, "luck": 0.1},
        {"seeds": 2, "luck": 0},
        {"folds": 10, "luck": 0},
        {"folds": 5, "seeds": 2, "luck": 0.1},
        *({"seeds": 5, "luck": 0.1, "metric": m} for m in ("balanced_accuracy", "f1", "auc")),
    ],
    ids=str,
)
@pytest.mark.system
def test_a_real_lead_is_found(how):
    found = winners(30, [0, 0.5, 0], rows=2000, **how)  # 85% against 76%
    assert set(found) <= {1, None} and found.count(1) >= 24


@pytest.mark.parametrize(
    "how",
    [
        {"seeds": 2, "luck": 0, "positives": 0.04},
        *(pytest.param(how, marks=pytest.mark.system) for how in COMMON + HARD[:8]),
    ],
    ids=str,
)
def test_a_new_metric_seldom_finds_a_winner_among_equal_configs(new_metrics, how):
    assert sum(w is not None for w in winners(100, [0, 0], **how | {"metric": "mcc"})) <= 5


def test_a_new_metric_finds_a_real_lead(new_metrics):
    assert winners(10, [0, 0.5], rows=2000, seeds=2, luck=0, metric="mcc") == [1] * 10


def test_without_predictions_the_verdict_is_no_bolder():
    how = {"leads": [0, 0.35], "seeds": 5, "luck": 0.05, "rows": 500}
    random, bolder, fewer = np.random.default_rng(0), 0, 0
    for _ in range(50):
        jobs, stored = simulated(random, **how)
        for run in jobs:
            run.params["dataset.val_fraction"], run.metrics["data/train_rows"] = "0.2", 2000
        full, bare = (table(jobs, known).rankings[0].winner for known in (stored, {}))
        bolder, fewer = bolder + bool(bare and not full), fewer + bool(full and not bare)
    assert bolder == 0 < fewer < 50


def test_a_difference_does_not_depend_on_the_hashes_of_the_sources():
    """Python's hashes of texts change from process to process. Other names have that effect."""
    right = np.random.default_rng(0).random((2, 6, 41)) < 0.7

    def with_sources(prefix):
        a, b = (
            [replace(trial(r), split=str(n), source=f"{prefix} {n}") for n, r in enumerate(side)]
            for side in right
        )
        return statistics._row_variance(a, b)

    assert len({with_sources(prefix) for prefix in range(30)}) == 1
