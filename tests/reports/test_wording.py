"""What a comparison says first, what it advises, and what its table shows."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline.hydra_app import compose
from pipeline.reports.comparison import labels
from pipeline.reports.comparison.comparison import tabulate
from pipeline.reports.html import page
from pipeline.reports.text import latex, sweep_summary, tables
from pipeline.runs.stored_run import SEEDLESS, SPLIT
from pipeline.runtime.errors import BadInput
from tests.reports.made_up import job, simulated, table
from tests.reports.test_comparison import runs, two
from tests.reports.test_ranks import ahead, on_files
from tests.support import QUICK, ROOT, children


def texts(found):
    return [[cell.text for cell in line] for line in tables.grid(found)]


def test_the_answer_is_one_sentence_with_no_id_and_no_interval():
    jobs = two([0.88], [0.85], **{SEEDLESS: "true"})
    assert table(jobs).verdicts() == [
        "No clear winner: a did best, 88% accuracy against 85% for b, but on 800 validation rows "
        "that could be chance."
    ]


def test_a_file_called_scores_keeps_its_line_in_the_report():
    found = table(on_files(ahead(2), lambda n: {"dataset.path": f"scores{n}.csv"}))
    grid, _ = page._results(found)
    assert [cell.text for cell in grid[0]] == ["dataset", "score, n = 1", "a", "b"]
    assert len(grid) == len(texts(found))


def test_several_datasets_get_one_answer_and_a_line_each():
    first, *lines = table(on_files([[0.9, 0.5], [0.8, 0.81], [0.7, 0.7], [0.9, 0.8]])).verdicts()
    assert first == (
        "No clear winner overall: a did best, with a mean rank of 1.38 against 1.62 for b, but 4 "
        "datasets are too few to tell."
    )
    assert lines[:3] == [
        "On 0.csv, a is best, 90% accuracy against 50% for b.",
        "On 1.csv, b leads, 81% accuracy against 80% for a, but on 800 rows that could be chance.",
        "On 2.csv, a tie at 70% accuracy: a, b.",
    ]


@pytest.mark.parametrize(
    ("claim", "is_true"),
    [("", True), ("On 0.csv, b is best, 1%.", False), ("Best overall: b, with", False)],
)
def test_a_stored_summary_may_claim_only_the_true_winners(claim, is_true):
    found = table(on_files(ahead(6) - [0, 0.2]))
    assert found.wording.is_true_to(tables.markdown(found) + claim) == is_true


@pytest.mark.parametrize(
    ("errors", "said"),
    [
        (
            (0.1, 0.5, 0.02),
            "Hardest: 1.csv, with 50% test accuracy; easiest: 2.csv, with 98%.",
        ),
        ((0.1, 0.11), "with 90%, but that could be chance."),
        ((0, 0), "Each dataset has 100% test accuracy."),
    ],
)
def test_a_sweep_over_datasets_alone_names_the_hardest_and_the_easiest(errors, said):
    [verdict] = table(on_files([[error] for error in errors])).verdicts()
    assert verdict.endswith(said)


def test_datasets_that_are_all_learnt_are_told_apart_by_their_updates():
    jobs = on_files([[0], [0], [0]])
    for run, updates in zip(jobs, (5, 1200, 2), strict=True):
        run.metrics["train/updates"] = updates
    assert table(jobs).verdicts() == [
        "Each dataset has 100% test accuracy, but the hardest, 1.csv, took 1,200 updates, and the "
        "easiest, 2.csv, took 2."
    ]


def test_no_dataset_is_called_hardest_if_each_had_another_learner():
    first, _, _, last = on_files([[0.1, 0.1], [0.5, 0.5]])
    assert table([first, last]).verdicts() == []


def test_a_missing_result_is_not_reported_as_a_loss():
    found = table(on_files([*ahead(6), [np.nan, 0.5]]))
    assert "on 6 datasets, with 1 more left out, that could be chance" in found.verdicts()[0]
    assert found.details()[0].startswith("a is ahead of b on 6 datasets and behind on 0 ")
    assert "should settle it" not in found.details()[0]


def test_what_the_splits_have_in_common_is_said_once():
    jobs = on_files(ahead(2))
    for run, rest in zip(jobs, ["ids", "ids", "copies", "copies"], strict=True):
        run.tags[SPLIT] = f"A random share; {rest} stay together."
    assert table(jobs).caveats() == [
        "A random share.",
        "On 0.csv: Ids stay together.",
        "On 1.csv: Copies stay together.",
    ]


def advice(random, lead=0.25, **how):
    found = table(*simulated(random, [lead, 0], **how))
    return "" if found.rankings[0].winner else found.details()[-1]


@pytest.mark.parametrize("how", [{"seeds": 3}, {"folds": 5}, {"seeds": 2, "folds": 5}], ids=str)
def test_seeds_that_change_nothing_are_never_advised(how):
    random = np.random.default_rng(0)
    said = [advice(random, luck=0, **how) for _ in range(8)]
    assert any("should settle it" in text for text in said)
    assert [text for text in said if "seed" in text] == []


def test_seeds_are_advised_where_they_are_the_doubt():
    jobs = two([0.80, 0.84], [0.70, 0.74])
    for run in jobs:
        run.metrics["data/train_rows"] = 10**6
    assert "but with 2 seeds that could be chance" in table(jobs).verdicts()[0]
    assert table(jobs).details()[-1] == 'If the lead is real, "seed=range(5)" should settle it.'


def test_many_seeds_are_said_not_to_be_the_doubt():
    said = advice(np.random.default_rng(1), lead=0.1, seeds=20, folds=5, luck=0.1)
    assert said.startswith("Most of the uncertainty comes from the validation rows")


@pytest.mark.system
@pytest.mark.parametrize(
    "how",
    [{"seeds": 2, "luck": 0, "rows": 300}, {"seeds": 2, "luck": 0.2, "rows": 3000}],
    ids=["rows", "seeds"],
)
def test_following_the_advice_mostly_settles_a_real_lead(how):
    random, settled = np.random.default_rng(0), []
    while len(settled) < 40:
        jobs, stored = simulated(random, [0.4, 0], **how)
        for run in jobs:  # with so few training rows, folds would add no rows
            run.metrics["data/train_rows"] = 1
        said = table(jobs, stored).details()[-1].replace("twice", "2 times")
        if "should settle it" in said:
            data, seeds = re.search(r"([\d.]+) times", said), re.search(r"range\((\d+)", said)
            more = {"rows": round(how["rows"] * float(data[1] if data else 1))}
            more["seeds"] = int(seeds[1]) if seeds else how["seeds"]
            settled.append(not advice(random, 0.4, **how | more))
    assert np.mean(settled) >= 0.7


@pytest.mark.system
@pytest.mark.parametrize("split", ["dataset.val_fraction=0.2", "dataset.folds=5"])
def test_following_the_advice_on_folds_and_repeats_mostly_settles_a_real_lead(perceptron, split):
    """The lead is real, as the kernel can follow the moons' curve and a plane can't."""
    settled = []
    for seed in range(40):
        words = ["-m", "dataset=moons", "dataset.noise=0.3", f"dataset.seed={seed}", *QUICK]
        words += ["train=averaged,kernel", "train.epochs=3", "train.shuffle=false"]
        settings = dict([split.split("="), ("dataset.n_samples", "500")])
        said = perceptron(*words, *map("=".join, settings.items())).out
        plan = re.search("If the lead is real, (.*dataset.(folds|repeats).*) should", said)
        if plan and "kernel did best" in said:
            settings |= re.findall(r"(dataset\.\w+)=(\d+)", plan[1])
            if int(settings["dataset.n_samples"]) <= 2000:
                said = perceptron(*words, *map("=".join, settings.items())).out
                settled.append("Best: kernel" in said)
        if len(settled) == 10:
            break
    assert sum(settled) >= 7


def with_updates(accuracies):
    results = ({"train/updates": 10 * n + 5, "data/mistake_bound": 1234} for n in range(2))
    return [
        job({"train.margin": str(n)}, {"train/accuracy": score, "test/accuracy": score} | more)
        for n, (score, more) in enumerate(zip(accuracies, results, strict=True))
    ]


def test_the_updates_are_shown_where_the_accuracies_are_equal():
    assert [line[-2:] for line in texts(table(with_updates([1, 1])))] == [
        ["updates", "Novikoff's bound"],
        ["5", "1,234"],
        ["15", "1,234"],
    ]
    assert "updates" not in texts(table(with_updates([1, 0.9])))[0]


def test_a_learner_that_makes_no_updates_has_an_empty_cell():
    jobs = with_updates([1, 1])
    del jobs[1].metrics["train/updates"]
    jobs[1].tags["format_version"] = "3"
    assert texts(table(jobs))[2][-2] == ""


def test_any_stored_result_can_be_a_column():
    jobs = with_updates([1, 0.9])
    jobs[0].params["tuned.epochs"] = "3"
    found = table(jobs).with_columns(["updates", "tuned.epochs"])
    assert [line[-2:] for line in texts(found)] == [
        ["train/updates", "tuned.epochs"],
        ["5", "3"],
        ["15", ""],
    ]
    assert [line["train/updates_mean"] for line in found.plain()] == [5, 15]
    with pytest.raises(BadInput, match=r"No run has stored update\. Choose from: .*train/updates"):
        found.with_columns(["update"])


@pytest.mark.system
def test_the_command_takes_columns_and_digits(perceptron):
    perceptron("-m", "dataset=moons", "train=classic,averaged", "train.tune.epochs=[1,2]", *QUICK)
    flags = ("compare", "--columns", "f1,train/loss,tuned.epochs", "--digits", "2")
    assert not re.search(r"\d\.\d{3}", perceptron(*flags).out)
    [row, _] = json.loads(perceptron(*flags, "--format", "json").out)
    assert row["test/f1_mean"] == round(row["test/f1_mean"], 2)
    assert row["tuned.epochs"] in ("1", "2")
    assert "invalid choice" in perceptron("compare", "--digits", "-1", status=2).err


def test_examples_seen_stand_under_the_datasets_where_they_differ():
    jobs = on_files(ahead(2))
    jobs[0].metrics["train/examples_seen"] = 5000
    seen = [line for line in texts(table(jobs)) if line[1] == "examples seen"]
    assert seen == [["0.csv", "examples seen", "5,000", "200"]]


def test_a_config_that_failed_is_marked_in_the_table():
    crossed = texts(table(on_files([[0.9, np.nan], [0.8, 0.7], [np.nan, np.nan]])))
    assert crossed[1] == ["0.csv", "val/accuracy", "0.9000", "failed"]
    assert crossed[-1] == ["2.csv", "test/accuracy", "failed", "failed"]
    assert texts(table(on_files([[0.9, np.nan]])))[-1] == ["b", "", "0 of 1", "failed", ""]


@pytest.mark.parametrize("width", [60, 100])
@pytest.mark.parametrize("datasets", [1, 5])
def test_a_table_fits_the_terminal_and_breaks_no_word(datasets, width):
    jobs = on_files(ahead(datasets, 6), lambda n: {"dataset.path": f"a_rather_long_name_{n}.csv"})
    again = [replace(run, params=run.params | {"seed": "1"}) for run in jobs]
    found = table([*jobs, *again])
    words = set()
    for block in tables.for_terminal(found, width):
        columns = ["\n".join(column).split("\n") for column in zip(*block, strict=True)]
        assert sum(max(map(len, column)) + 2 for column in columns) - 2 <= width
        words |= {word for column in columns for text in column for word in text.split()}
    whole = {word for line in texts(found) for text in line for word in text.split()}
    assert words | {"dataset", "all"} == whole | {"dataset", "all"}


def test_a_wide_table_has_a_panel_for_each_result_before_it_has_a_second_block():
    jobs = on_files(ahead(2, 3), lambda n: {"dataset.path": f"a_rather_long_name_{n}.csv"})
    [block] = tables.for_terminal(table(jobs), 55)
    names = ["  a_rather_long_name_0.csv", "  a_rather_long_name_1.csv"]
    expected = ["score, n = 1", "val/accuracy", *names, "mean rank", "test/accuracy", *names]
    assert [line[0] for line in block] == expected


def configs(words):
    return compose.Composer(compose.parse_flags(["-m", *words.split()])).request().configs


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("train=averaged,SVC,NuSVC", ["averaged", "SVC", "NuSVC"]),
        (
            "train=averaged,SVC train.tune.margin=[0,1] train.tune.params.C=[1,2]",
            ["averaged", "SVC"],
        ),
        ("train=averaged train.tune.margin=[0,1],[2,3]", ["tune.margin=0,1", "tune.margin=2,3"]),
        (
            "train=DecisionTreeClassifier train.params.max_depth=2,null",
            ["max_depth=2", "max_depth=None"],
        ),
    ],
)
def test_a_config_is_named_by_what_was_swept(words, names):
    params = [config.params() for config in configs(words)]
    jobs = [job(one | {"tuned.margin": str(n)}, {}) for n, one in enumerate(params)]
    found = table(jobs)
    assert list(map(found.config, found.rows)) == names


def test_a_tuned_run_is_told_from_one_that_is_not():
    [plain], [tuned] = runs({}, [0.5]), runs({"train.tune.margin": "[0, 1]"}, [0.6])
    found = tabulate([], [plain, tuned], {})
    assert list(map(found.shared_name, found.rows)) == ["lesson", "tune.margin=0,1"]


def test_the_caption_for_a_paper_says_what_was_tuned():
    found = table(runs({"train.tune.params.C": "[0, 1]"}, [0.6]))
    assert "Tuned inside each training part: C." in latex.of(found)


def test_a_learners_defaults_are_no_part_of_its_name_beside_other_runs():
    params = [
        config.params() for config in configs("train=averaged,kernel train.tune.margin=[0,1]")
    ]
    found = tabulate([], [job(one, {}) for one in params], {})
    assert list(map(found.shared_name, found.rows)) == ["averaged", "kernel"]
    assert texts(found)[1][texts(found)[0].index("train.margin")] == "tuned"


def test_no_value_is_cut_in_a_jobs_name():
    files = "a_file_with_a_very_long_name.csv,another_file_with_a_long_name.csv"
    words = f"dataset=file dataset.path={files} train=LogisticRegression,SVC train.params.C=0.01,1"
    assert labels.of_jobs(configs(words))[0].endswith("LogisticRegression-C0.01-s0")


@pytest.mark.system
def test_each_dataset_has_a_best_run_and_keeps_its_name_in_a_rerun(perceptron):
    lines = (ROOT / "examples/fruit.csv").read_text("utf-8").splitlines()
    header = ",".join([*lines[0].split(",")[:-1], "class"])
    for name, rows in {"a.csv": lines, "the-b.csv": [header, *lines[5:]]}.items():
        Path(name).write_text("\n".join(rows), "utf-8")
    words = ("dataset=file", "dataset.path=a.csv,the-b.csv", "dataset.val_fraction=0.3", *QUICK)
    sweep = perceptron("-m", *words, "train=averaged").id
    [row] = json.loads(perceptron("compare", "last:best:b", "--format", "json").out)
    [expected] = [run for run in children(sweep) if run.data.params["dataset.path"][-5] == "b"]
    assert row["run"] == expected.info.run_id
    assert "Choose from: a.csv, the-b.csv" in perceptron("compare", "last:best:c", status=2).err
    rerun = perceptron("rerun", sweep).id
    assert "label" not in perceptron("compare", rerun, "--format", "csv").out


def test_advice_to_add_folds_counts_the_training_rows_as_validation_rows():
    random = np.random.default_rng(0)
    said = " ".join(advice(random, lead=0.1, luck=0) for _ in range(20)).replace("twice", "2 times")
    found = re.findall(
        r"([\d.]+) times the data \(([\d,]+) validation rows\) with dataset.val", said
    )
    assert {int(rows.replace(",", "")) / float(times) for times, rows in found} == {200 + 800}


def test_the_bundled_sample_is_called_by_its_name_in_the_question():
    found = table(on_files(ahead(1), lambda n: {"dataset.path": "", "dataset.source": "sample"}))
    assert sweep_summary.of([], found, {}).question.endswith("on the MNIST sample?")


@pytest.mark.parametrize(("folds", "way_out"), [(2, "Try dataset.folds=5."), (5, "hardly confirm")])
def test_more_folds_are_advised_only_where_there_are_few(folds, way_out):
    random = np.random.default_rng(0)
    said = [advice(random, lead=0, luck=0, folds=folds) for _ in range(30)]
    assert [way_out] == [
        each for each in ("Try dataset.folds=5.", "hardly confirm") if each in " ".join(said)
    ]
