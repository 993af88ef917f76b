"""A plugin's metrics: what a run stores, and whether their verdicts are as true as ours."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import fbeta_score

from pipeline.evaluation import scoring
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.runtime import plugins
from tests.reports.made_up import predictions, simulated, table
from tests.reports.test_statistics import COMMON, HARD, winners
from tests.support import QUICK, artifacts, client, count

SOURCE = """
import numpy as np

def hits(t, p): return np.mean(t == p)
def cost(t, p): return -(5 * np.sum((t == "a") & (p != t)) + np.sum((t != "a") & (p != t)))
def worst(t, p): return min(np.mean(p[t == k] == k) for k in set(t))
def passes(t, p): return float(np.mean(t == p) > 0.76)
def my_f1(t, p): return 2 * np.sum((t == "a") & (p == "a")) / (np.sum(t == "a") + np.sum(p == "a"))
def loss(t, p): return np.mean(t != p)
def nothing(t, p): return float("nan")
def divides(t, p): return 1 / 0
def broken(t, p): return {}["key"]
def several(t, p): return [0.5, 0.5]
def f2(t, p):
    from sklearn.metrics import fbeta_score
    return fbeta_score(t, p, beta=2, pos_label=t.dtype.type("7"))
"""
PLUGIN = ("--plugin", "mine.py")
CIRCLES = ("-m", "dataset=circles", "dataset.folds=5", "train=averaged,kernel", "train.epochs=3")


@pytest.fixture
def in_use():
    with plugins.using(plugins.Plugin("mine.py", SOURCE.encode())):
        yield


@pytest.fixture(autouse=True)
def _file(folder):
    Path("mine.py").write_text(SOURCE, "utf-8")


@pytest.mark.parametrize("classes", [("7", "3"), ("7", "other")], ids=["numbers", "names"])
def test_a_run_stores_the_metric_of_the_labels_that_the_file_has(perceptron, classes):
    random = np.random.default_rng(0)
    rows = [f"{random.normal(n % 2):.4f},{classes[n % 2]}" for n in range(100)]
    Path("a.csv").write_text("\n".join(["x,class", *rows]), "utf-8")
    words = ("dataset=file", "dataset.path=a.csv", "dataset.folds=2", "report.metrics=[f2]")
    said = perceptron(*PLUGIN, *words, *QUICK)
    stored = StoredPredictions.from_bytes((artifacts(said.id) / "predictions.npz").read_bytes())
    how = {"beta": 2, "pos_label": stored.classes.index("7")}
    found = client().get_run(said.id).data.metrics
    for name, part in stored.parts.items():
        expected = [fbeta_score(fold.true, fold.predicted, **how) for fold in part.folds()]
        assert found[f"{name}/f2"] == pytest.approx(np.mean(expected))
    assert f"f2 {found['test/f2']:.4f}" in said.out


@pytest.mark.parametrize(
    ("word", "status", "said"),
    [
        ("report.metrics=[f1]", 2, "call your function my_f1"),
        ("report.metrics=[baseline]", 2, "already uses"),
        ("report.metrics=[absent]", 2, "mine.py does not define"),
        ("report.metric=hits", 2, "list it in report.metrics"),
        ("report.metrics=[several]", 2, "must return one number"),
        ("report.metrics=[broken]", 1, "The metric broken failed in mine.py, line 12: KeyError"),
    ],
)
def test_a_mistake_is_told_before_any_run_starts(perceptron, word, status, said):
    assert said in perceptron(*PLUGIN, word, *QUICK, status=status).err
    assert count("FAILED") == 0


@pytest.mark.system
def test_a_metric_with_no_value_is_undefined_and_names_no_leader(perceptron):
    words = ("report.metrics=[nothing,divides]", "report.metric=nothing", *QUICK)
    assert "divides undefined" in perceptron(*PLUGIN, *words).out
    said = perceptron(*PLUGIN, *CIRCLES, *words).out
    assert "not every run has a value of val/nothing" in said


@pytest.mark.system
def test_a_later_comparison_needs_no_plugin_and_gives_the_same_verdict(perceptron):
    sweep = perceptron(*PLUGIN, *CIRCLES, "report.metrics=[worst]", *QUICK).id
    asked = ("compare", "--metric", "worst", "--format", "json")
    with_plugin = json.loads(perceptron(*asked, *PLUGIN).out)
    module = plugins.module_name(plugins.Plugin.read("mine.py").sha256)
    del sys.modules[module]
    assert json.loads(perceptron(*asked).out) == with_plugin
    assert module not in sys.modules
    assert [row["best"] for row in with_plugin] == [False, True]
    assert "--plugin" in perceptron("compare", "--metric", "hits", status=2).err
    assert "Best: " in perceptron("compare", sweep, "--metric", "hits", *PLUGIN).out


@pytest.mark.system
def test_a_sweep_that_a_negative_metric_decides_is_exported_and_verified(perceptron):
    words = ("dataset=circles,moons", "report.metrics=[cost]", "report.metric=cost")
    Path("mine.py").write_text(SOURCE.replace('"a"', "1"), "utf-8")
    sweep = perceptron(*PLUGIN, *CIRCLES[:1], *CIRCLES[2:], *words).id
    perceptron("export", sweep, "a.zip")
    assert "identical" in perceptron("verify", "a.zip", *PLUGIN).out
    assert "identical" in perceptron("rerun", sweep, *PLUGIN).out


@pytest.mark.system
def test_two_versions_of_a_metric_name_no_winner_until_one_scores_both(perceptron):
    words = ("dataset=circles", "dataset.folds=5", "report.metrics=[hits]", "report.metric=hits")
    first = perceptron(*PLUGIN, *words, "train=kernel", *QUICK).id
    Path("mine.py").write_text(SOURCE.replace("(t == p)\n", "(t == p) + 9\n"), "utf-8")
    second = perceptron(*PLUGIN, *words, "train=averaged", *QUICK).id
    assert "several versions of the plugin" in perceptron("compare", first, second).out
    rows = perceptron("compare", first, second, "--metric", "hits", "--format", "json", *PLUGIN).out
    assert [row["best"] for row in json.loads(rows)] == [True, False]


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize(("own", "ours"), [("hits", "accuracy"), ("my_f1", "f1")])
def test_a_copy_of_one_of_our_metrics_gets_our_interval(in_use, own, ours, folds):
    def lead(metric):
        how = {"rows": 2000, "luck": 0, "folds": folds, "metric": metric}
        [ranking] = table(*simulated(np.random.default_rng(0), [0, 0.2], **how)).rankings
        [found] = ranking.leads.values()
        return found.value, found.low, found.high

    assert lead(own) == pytest.approx(lead(ours), abs=1e-3)


@pytest.mark.parametrize(("metric", "is_told"), [("loss", True), ("cost", False)])
def test_a_metric_that_rewards_errors_is_pointed_out(in_use, metric, is_told):
    notes = table(*simulated(np.random.default_rng(0), [0, 1], metric=metric)).notes()
    assert any("return its negative" in note for note in notes) == is_told


def test_a_perfect_score_has_an_interval_below_it(in_use):
    [row] = table(*simulated(np.random.default_rng(0), [99], rows=100, metric="hits")).plain()
    assert (row["val/hits_low"], row["val/hits_high"]) == pytest.approx((0.97, 1), abs=0.005)


def test_tuning_gets_the_score_that_a_run_stores(in_use):
    found = predictions(np.arange(40) // 20, np.arange(40) % 3 - 0.5, folds=4)
    scores = [scoring.score(found, name, ("a", "b")) for name in ("hits", "accuracy")]
    assert scores[0] == pytest.approx(scores[1])


def test_a_metric_that_jumps_names_no_winner_by_luck(in_use):
    assert set(winners(30, [0, 0], seeds=2, luck=0, metric="passes")) == {None}


@pytest.mark.system
@pytest.mark.parametrize("how", [*COMMON[3:], HARD[1], *HARD[7:9]], ids=str)
@pytest.mark.parametrize("metric", ["cost", "worst", "passes", "my_f1"])
def test_equal_configs_seldom_have_a_winner_by_a_plugins_metric(in_use, metric, how):
    assert sum(w is not None for w in winners(100, [0, 0], **how | {"metric": metric})) <= 5


@pytest.mark.parametrize("metric", ["cost", "worst"])
def test_a_plugins_metric_finds_a_real_lead(in_use, metric):
    assert winners(5, [0, 0.5], rows=2000, seeds=2, luck=0, metric=metric) == [1] * 5
