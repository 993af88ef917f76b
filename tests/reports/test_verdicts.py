"""Each rule that decides a verdict, on made-up jobs where breaking the rule changes the answer."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from pipeline.reports.comparison.comparison import SweepJobs, tabulate
from pipeline.runs.stored_run import AUTO_METRIC, PLUGIN, ROWS, SEEDLESS, TESTED_ON, VALIDATED_ON
from tests.reports.made_up import job, simulated, table
from tests.reports.test_comparison import far_apart, runs, two
from tests.support import QUICK, ROOT, children, client


def winners(found):
    return [row["best"] for row in found.plain()]


def test_the_best_job_of_a_sweep_is_chosen_by_validation_scores_alone(perceptron):
    words = ("dataset.val_fraction=0.3", "report.metric=f1", "train=lesson,classic", "seed=0,1")
    sweep = perceptron("-m", *words, *QUICK).id
    jobs = sorted(children(sweep), key=lambda job: job.data.tags["perceptron.job"])
    for run, score in zip(jobs, (0.1, 0.2, 0.8, 0.9), strict=True):
        scores = dict.fromkeys(("test/f1", "test/accuracy", "val/accuracy"), 1 - score)
        for name, value in (scores | {"val/f1": score}).items():
            client().log_metric(run.info.run_id, name, value, step=10**9)
    with pytest.warns(match="not a clear winner"):
        [row] = json.loads(perceptron("compare", "last:best", "--format", "json").out)
    assert row["run"] == jobs[-1].info.run_id


def test_a_named_run_that_failed_after_it_was_scored_gets_no_row(perceptron):
    finished, failed = (perceptron(f"seed={seed}", *QUICK).id for seed in (0, 1))
    client().set_terminated(failed, "FAILED")
    rows = json.loads(perceptron("compare", finished, failed, "--format", "json").out)
    assert [row["run"] for row in rows] == [finished]


def test_an_old_run_competes_with_one_that_is_made_today_with_the_same_command(command):
    shutil.unpack_archive(ROOT / "tests/stores/format-2.tar.gz", filter="data")
    words = ("dataset=file", "dataset.path=fruit.csv", "dataset.val_fraction=0.2", "train=kernel")
    verdict, _, *table = command("compare", "fruit", command(*words, *QUICK).id).out.splitlines()
    assert "dataset" not in "".join(table[:2])
    assert "100% accuracy" in verdict


@pytest.mark.parametrize("changed", ["nothing", "the data", "the held-out rows", "the seed"])
def test_a_newer_key_makes_another_dataset_unless_it_is_seen_to_change_nothing(changed):
    (old, new), stored = far_apart()
    new.params["dataset.newer_key"] = "true"
    if changed == "the data":
        new.tags["data_sha256"] = "other"
    if changed == "the held-out rows":
        stored[new.id].parts["val"].row[0] = 5000
    if changed == "the seed":
        new.params["dataset.seed"] = "2"
    for run in (old, new):
        run.params.update({"dataset.name": "file", "dataset.path": "a.csv"})
        run.params["dataset.val_fraction"] = "0.5"
    replayed = {old.id: old.params | {"dataset.newer_key": "false"}}
    found = tabulate([], [old, new], stored, replayed=replayed)
    assert len(found.rankings) == (1 if changed == "nothing" else 2)


def test_the_spread_is_the_standard_deviation_of_a_sample():
    [row] = table(runs({}, [0.5, 0.6, 0.9])).plain()
    assert row["val/accuracy_std"] == pytest.approx(np.std([0.5, 0.6, 0.9], ddof=1))


def test_one_run_without_its_predictions_leaves_no_winner_by_f1():
    jobs, stored = far_apart(seeds=2, metric="f1")
    del stored[jobs[0].id]
    for run in jobs:
        run.params["dataset.val_fraction"] = "0.5"
    assert winners(table(jobs, stored)) == [False, False]


@pytest.mark.parametrize(
    ("paired_rows", "wins"), [((600, 0), False), ((20, 0), True), ((600, 600), True)]
)
def test_a_leader_loses_only_if_the_rows_that_its_rival_groups_could_explain_its_lead(
    paired_rows, wins
):
    jobs, stored = far_apart(folds=5)
    for run, count in zip(jobs, paired_rows, strict=True):
        stored[run.id].parts["val"].group[:count] = np.arange(count) // 2 + 1000
    assert winners(table(jobs, stored)) == [False, wins]


def test_a_winner_must_be_clear_of_every_rival():
    jobs = [*two([0.9] * 3, [0.5] * 3), *runs({"train.name": "c"}, [0.899] * 3)]
    assert winners(table(jobs)) == [False] * 3


def test_one_config_alone_is_not_best():
    assert winners(table(runs({}, [0.9] * 3))) == [False]


def test_scores_on_the_training_rows_choose_nothing():
    jobs = two([0.9] * 3, [0.5] * 3)
    jobs[-1].tags[VALIDATED_ON] = "training"
    assert table(jobs).rankings[0].leader is None


def test_one_run_that_lacks_the_metric_leaves_no_leader():
    jobs, stored = far_apart(seeds=2, metric="f1")
    del jobs[0].metrics["val/f1"]
    assert table(jobs, stored).rankings[0].leader is None


def test_one_run_on_uneven_classes_makes_balanced_accuracy_decide():
    jobs = two([0.9] * 3, [0.5] * 3)
    jobs[-1].tags[AUTO_METRIC] = "balanced_accuracy"
    assert table(jobs).rankings[0].metric == "balanced_accuracy"


def test_asking_for_auto_overrides_the_metric_that_the_runs_name():
    assert table(*far_apart(metric="f1"), "auto").rankings[0].metric == "accuracy"


def test_a_rival_that_lacks_jobs_also_leaves_no_winner():
    assert winners(table(two([0.9] * 4, [0.5] * 4), deleted=[7])) == [False, False]


def test_a_failed_job_does_not_count_even_if_it_has_scores():
    jobs = runs({}, [0.5, 0.5, 0.9])
    [row] = table([*jobs[:2], replace(jobs[2], stored_status="FAILED")]).plain()
    assert (row["n"], row["unfinished"], row["val/accuracy_mean"]) == (2, 1, 0.5)


@pytest.mark.parametrize(("worse_class", "wins"), [(0.4, False), (0.6, True)])
def test_an_old_run_that_gets_most_of_a_class_wrong_does_not_win(worse_class, wins):
    jobs = two([0.9] * 3, [0.5] * 3)
    for run in jobs:
        del run.tags[AUTO_METRIC]
        run.metrics.update({"train/pos_accuracy": worse_class, "train/neg_accuracy": 1})
    assert winners(table(jobs)) == [wins, False]


def test_one_seed_is_enough_where_no_seed_matters():
    assert winners(table(two([0.9], [0.5], **{SEEDLESS: "true"}))) == [True, False]


def test_a_job_that_was_run_twice_is_not_a_second_seed():
    jobs = [*two([0.9], [0.5]), *two([0.9], [0.5])]
    assert [row["n"] for row in table(jobs).plain()] == [1, 1]


def test_jobs_of_an_edited_plugin_do_not_share_a_row():
    jobs = runs({}, [0.5, 0.9], **{PLUGIN: "first", "format_version": "2"})
    jobs[1].tags[PLUGIN] = "second"
    assert len(table(jobs).rows) == 2


def test_a_file_whose_rows_changed_is_another_dataset():
    file = {"dataset.name": "file", "dataset.path": "a.csv", "dataset.label": "kind"}
    jobs = runs(file, [0.5, 0.9], **{ROWS: "first"})
    jobs[1].tags[ROWS] = "second"
    assert len(table(jobs).rankings) == 2


def test_a_guess_that_depends_on_the_split_does_not_split_a_row():
    file = {"dataset.name": "file", "dataset.path": "a.csv", "dataset.guessed": '["scale"]'}
    jobs = runs(file | {"dataset.scale": "standard"}, [0.5, 0.9])
    jobs[1].params["dataset.scale"] = "sparse"
    assert len(table(jobs).rows) == 1


def test_old_and_new_jobs_share_a_row_by_the_label_that_they_settled_on():
    file = {"dataset.name": "file", "dataset.path": "a.csv", "dataset.label": "kind"}
    old, new = runs(file, [0.5, 0.9])
    new.params["dataset.newer_key"] = "0"
    plan = [new.params | {"seed": seed, "dataset.label": "3"} for seed in "01"]
    [row] = tabulate([SweepJobs(job({}, {}), plan, {0: old, 1: new})], [], {}).rows
    assert row.settings["dataset.label"] == "kind"


def test_a_row_is_no_test_if_one_of_its_runs_is_none():
    jobs = runs({}, [0.5, 0.9])
    jobs[1].tags[TESTED_ON] = "training"
    found = table(jobs)
    assert found.plain()[0]["tested_on"] == "training"
    assert found.rows[0].is_scored_on_training("test/accuracy")


def test_a_row_is_unverified_if_one_of_its_runs_is():
    jobs = two([0.9] * 3, [0.5] * 3)
    jobs[-1].tags["perceptron.imported"] = "elsewhere"
    found = table(jobs)
    assert [row["imported"] for row in found.plain()] == [None, "unverified"]
    assert found.verdicts()[0].endswith("not verified.")


@pytest.mark.parametrize(
    ("folds", "params", "held_out", "trained_on"),
    [(5, {}, 40, 160), (1, {"dataset.val_fraction": "0.2"}, 200, 800)],
)
def test_the_statistics_get_the_true_sizes_of_the_parts(folds, params, held_out, trained_on):
    [run], stored = simulated(np.random.default_rng(0), [0], folds=folds, rows=200)
    run.params.update(params | {"dataset.seed": "7"})
    [trial] = table([run], stored).rows[0].run_scores("val/accuracy", stored)
    assert (trial.rows, trial.train_rows) == pytest.approx((held_out, trained_on))
    assert (trial.split, trial.source) == ("7", "same")
