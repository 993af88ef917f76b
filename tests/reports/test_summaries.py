"""What the terminal, the description, the report and the stored files say about the same runs."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import stages
from pipeline.evaluation import metrics
from pipeline.evaluation.predictions import StoredPredictions
from pipeline.reports.comparison.comparison import RATE_CANNOT_MATTER
from pipeline.reports.comparison.wording import RESTS_ON_IMPORTS
from pipeline.reports.text import run_summary
from pipeline.runs import contents
from pipeline.runs.run_files import PREDICTIONS
from pipeline.runs.stored_run import DESCRIPTION, PROCESS, SPLIT
from pipeline.runtime.memo import Memo
from pipeline.runtime.progress import Notice
from tests.exchange import edited, imported
from tests.reports.test_description import note, refreshed
from tests.reports.test_page import Read
from tests.support import QUICK, ROOT, all_runs, artifacts, children, client, config, sql

CLEAR_WIN = ("-m", "dataset=circles", "dataset.folds=3", "train=averaged,kernel", "train.epochs=3")
FILE = ("dataset=file", "dataset.path=train.csv", *QUICK)


def save(name, labels, seed=0):
    """The first feature tells the labels `no` and `yes` apart."""
    random = np.random.default_rng(seed)
    lines = [f"{random.normal(9 * (y == 'yes')):.5f},{random.normal():.5f},{y}" for y in labels]
    Path(name).write_text("\n".join(["a,b,class", *lines]), "utf-8")


def everywhere(perceptron, said):
    """Returns what the terminal, the description and the report say about one run or sweep."""
    return said.out, note(said.id), Read(perceptron("report", said.id)).text


def first_line(run_id):
    return note(run_id).split("\n\n")[1]


def compared(perceptron, *words):
    return json.loads(perceptron("compare", *words, "--format", "json").out)


def test_the_report_has_every_line_that_the_terminal_has(perceptron):
    rows = [f"{n % 7 or ''},{'xyz'[n % 3]},{n * 1.37 % 5},{'ab'[n % 2]}" for n in range(40)]
    Path("train.csv").write_text("\n".join(["size,kind,weight,class", *rows]), "utf-8")
    said = perceptron(*FILE, "report.separability=true")
    lines = [line[11:] for line in said.out.splitlines()[:-2]]
    assert "kind" in said.out
    report = Read(perceptron("report")).text
    assert [line for line in lines if line not in report] == []

    written = note(said.id)
    client().set_tag(said.id, DESCRIPTION, "")
    refreshed(said.id)
    assert note(said.id) == written


def test_a_test_sheet_of_copies_is_not_called_the_training_rows(perceptron):
    save("train.csv", ["no", "yes"] * 20)
    rows = pd.read_csv("train.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        rows.to_excel(book, sheet_name="train", index=False)
        rows[:10].to_excel(book, sheet_name="test", index=False)
    said = perceptron("dataset=file", "dataset.path=book.xlsx", "dataset.test_sheet=test", *QUICK)
    assert "On those, accuracy" in said.out


def test_a_test_sheet_that_has_no_effect_leaves_the_training_rows(perceptron):
    save("train.csv", ["no", "yes"] * 20)
    with pytest.warns(Notice, match="has no effect"):
        said = perceptron(*FILE, "dataset.test_sheet=test", "dataset.test_fraction=0")
    assert "On the training rows themselves" in said.out


def test_a_new_metric_is_printed_without_further_edits(perceptron, monkeypatch):
    toy = metrics.Metric("error rate", lambda c: 1 - c.hits.sum() / c.actual.sum())
    monkeypatch.setitem(metrics.METRICS, "errors", toy)
    said = perceptron(*QUICK)
    accuracy = client().get_run(said.id).data.metrics["test/accuracy"]
    for text in everywhere(perceptron, said):
        assert f"error rate {1 - accuracy:.4f}" in text


def test_a_run_and_a_sweep_say_how_rows_were_split_and_which_were_set_aside(perceptron):
    save("train.csv", ["no", "yes"] * 20)
    save("test.csv", ["no", "yes"] * 5, seed=1)
    with Path("test.csv").open("a", encoding="utf-8") as file:
        file.write("\n" + "\n".join(Path("train.csv").read_text("utf-8").splitlines()[1:4]))
    words = (*FILE, "dataset.test_path=test.csv")
    run = perceptron(*words)
    split = client().get_run(run.id).data.tags[SPLIT]
    for said in (run, perceptron("-m", *words, "seed=0,1")):
        for text in everywhere(perceptron, said):
            assert "Set aside 3 of the 13 test rows" in text
        assert said.out.count(split) == 1
        assert split in note(said.id)


def test_a_sweep_names_the_datasets_that_were_split_in_each_way(perceptron):
    said = perceptron("-m", "dataset=xor,moons,circles", "train=lesson,pocket", *QUICK)
    jobs = {job.data.params["dataset.name"]: job.data.tags[SPLIT] for job in children(said.id)}
    assert f"On xor: {jobs['xor']}" in said.out
    assert f"On moons, circles: {jobs['moons']}" in said.out


def test_without_a_positive_test_row_three_metrics_are_undefined_also_in_an_old_run(perceptron):
    save("train.csv", ["no", "yes"] * 10)
    save("test.csv", ["no"] * 6, seed=1)
    words = (*FILE, "dataset.test_path=test.csv", "dataset.pair=[yes,no]")
    said = perceptron(*words)
    expected = (
        "precision undefined, recall undefined, F1 undefined, AUC undefined, because no test row "
        "is of the positive class, yes"
    )
    for text in everywhere(perceptron, said):
        assert expected in text
    assert "undefined" in perceptron("compare", said.id, "--metric", "f1").out

    client().set_tag(said.id, "format_version", "2")  # which stored 0 for these
    for name in ("precision", "recall", "f1"):
        client().log_metric(said.id, f"test/{name}", 0)
    report = Read(perceptron("report", said.id, "--metric", "f1")).text
    assert expected in report
    assert "0.0000" not in report.partition("Training")[0]


def test_a_recall_of_zero_is_a_number(perceptron):
    save("train.csv", ["no", "yes"] * 10)
    Path("test.csv").write_text("a,b,class\n-1,0,yes\n-2,0,no\n-3,0,no", "utf-8")
    said = perceptron(*FILE, "dataset.test_path=test.csv", "dataset.pair=[yes,no]").out
    assert "precision undefined, recall 0.0000, F1 0.0000" in said
    assert "because no test row was predicted to be of the positive class" in said


def test_the_stored_summary_follows_a_job_that_is_deleted_and_restored(perceptron):
    sweep = perceptron(*CLEAR_WIN, "seed=0,1", *QUICK).id
    summary, job = artifacts(sweep) / "summary.md", children(sweep)[0].info.run_id
    original = summary.read_text("utf-8")
    assert "Best:" in original
    client().delete_run(job)
    refreshed(sweep)
    assert "No clear winner" in summary.read_text("utf-8")
    assert "True" not in (artifacts(sweep) / "summary.csv").read_text("utf-8")
    assert client().get_run(sweep).data.metrics["sweep/finished"] == 4
    client().restore_run(job)
    refreshed(sweep)
    assert summary.read_text("utf-8") == original


def test_a_sweep_that_grew_after_a_move_has_one_dataset_and_both_commands(
    perceptron, folder, monkeypatch
):
    save("train.csv", ["no", "yes"] * 10)
    sweep = perceptron("-m", *FILE, "dataset.val_fraction=0.3", "train=lesson").id
    monkeypatch.chdir(folder.parent)
    monkeypatch.chdir(folder.rename(folder.with_name("renamed")))
    said = perceptron("resume", sweep, "train=lesson,pocket", "seed=0,1")
    assert said.out.splitlines()[2].split()[:2] == ["train", "examples"]
    assert [(row["train.name"], row["n"]) for row in compared(perceptron)] == [
        ("lesson", 2),
        ("pocket", 2),
    ]
    assert note(sweep).index("perceptron -m") < note(sweep).index("perceptron resume")


@pytest.mark.parametrize("number", [1, 2])
def test_a_config_that_is_added_to_an_old_sweep_competes_with_the_old_ones(command, number):
    shutil.unpack_archive(ROOT / f"tests/stores/format-{number}.tar.gz", filter="data")
    before = compared(command, "learners")
    command("resume", "learners", "train=averaged", "train.margin=7", "--force")
    after = compared(command, "learners")
    assert len(after) > len(before)
    assert [key for key in after[0] if key.startswith("data")] == []


def test_a_sweep_that_was_stopped_or_killed_says_so(perceptron, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, "run", interrupt)
    perceptron("-m", "seed=0,1", *QUICK, status=130)
    [sweep] = [run.info.run_id for run in all_runs("tags.`perceptron.kind` = 'sweep'")]
    assert f"was stopped. To finish it: perceptron resume {sweep[:8]}" in first_line(sweep)

    # A process that is killed leaves its runs RUNNING, with the description of their start.
    host, _, *rest = client().get_run(sweep).data.tags[PROCESS].split()
    sql("UPDATE runs SET status = 'RUNNING'")
    sql("UPDATE tags SET value = ? WHERE key = ?", " ".join([host, "4194303", *rest]), PROCESS)
    sql("DELETE FROM tags WHERE key = ?", DESCRIPTION)
    refreshed(sweep)
    for run in (sweep, children(sweep)[0].info.run_id):
        assert "was stopped" in note(run)


def test_a_rerun_names_the_jobs_that_it_did_not_repeat(perceptron):
    sweep = perceptron("-m", "train.learning_rate=1,1e308", *QUICK, status=1).id
    rerun = perceptron("rerun", sweep).id
    for text in (note(rerun), Read(perceptron("report")).text):
        assert f"Not run again: 1 of the 2 jobs of {sweep[:8]}" in text
        assert "rate1e308-s0: The weights or their scores overflowed" in text


def test_what_a_rerun_could_not_check_stands_beside_its_verdict(perceptron):
    run = perceptron("train=sklearn", "train.estimator=GaussianNB", *QUICK).id
    rerun = perceptron("rerun", run).id
    client().set_tag(rerun, "perceptron.unchecked", '["its stored model"]')
    refreshed(rerun)
    assert note(rerun).split("\n\n")[2] == "- Not checked: its stored model."


@pytest.mark.parametrize(("rate", "status"), [("0.01", 0), ("5", 1)])  # at 5, the mlp diverges
@pytest.mark.system
def test_the_rate_is_said_not_to_matter_only_for_the_linear_learner(perceptron, rate, status):
    words = ("train=averaged,mlp", "train.hidden=4", "train.epochs=2")
    said = perceptron("-m", *words, f"train.learning_rate=0.1,{rate}", *QUICK, status=status)
    [line] = [line for line in said.out.splitlines() if RATE_CANNOT_MATTER in line]
    assert line.startswith("For averaged only.")


def test_an_imported_sweep_is_marked_everywhere_until_it_is_verified(
    perceptron, folder, empty_store, monkeypatch
):
    sent = perceptron(*CLEAR_WIN, *QUICK).id
    (artifacts(sent) / "summary.md").write_text("Best: whatever I like", "utf-8")
    (artifacts(sent) / "accuracy.png").write_bytes(b"the sender's picture")
    perceptron("export", sent, folder / "a.zip")
    monkeypatch.chdir(folder.parent)
    shutil.copy(empty_store, ".")
    perceptron("import", folder / "a.zip")
    sweep = imported()[sent].info.run_id
    assert "whatever I like" not in (artifacts(sweep) / "summary.md").read_text("utf-8")
    assert (artifacts(sweep) / "accuracy.png").read_bytes().startswith(b"\x89PNG")

    def outputs():
        forms = ("table", "markdown", "latex", "csv", "json")
        found = {f"compare {f}": perceptron("compare", sweep, "--format", f).out for f in forms}
        for form in ("table", "csv", "json"):
            found[f"runs {form}"] = perceptron("runs", "--format", form).out
        results = pipeline.results(sweep)
        return found | {
            "jobs": results.jobs.to_csv(),
            "table": results.table.to_csv(),
            "notes": " ".join(results.notes),
            "summary.md": (artifacts(sweep) / "summary.md").read_text("utf-8"),
            "sweep": first_line(sweep),
            "job": first_line(children(sweep)[0].info.run_id),
        }

    assert [name for name, text in outputs().items() if "unverified" not in text] == []
    assert f"perceptron rerun {sweep[:8]}" in first_line(sweep)
    [best] = [line for line in perceptron("compare").out.splitlines() if line.startswith("Best")]
    assert best.endswith(RESTS_ON_IMPORTS)
    with pytest.warns(Notice, match="not verified"):
        leading = perceptron("report", f"{sweep}:best")
    assert "Imported, not verified" in Read(leading).text

    perceptron("export", sweep, "b.zip")  # the marks of this store must not make it differ
    assert "identical" in perceptron("verify", "b.zip").out

    perceptron("rerun", sweep)
    assert [name for name, text in outputs().items() if "unverified" in text] == []
    assert "metrics and tags are still the sender's unchecked claims" in first_line(sweep)


def test_what_no_rerun_can_check_stays_a_claim(perceptron, folder, empty_store, monkeypatch):
    def add_params(run):
        run["params"] |= {"title": "SVC on exam.csv", "imported": "verified", "status": "BEST"}

    sent = perceptron("rerun", perceptron("dataset=moons", *QUICK).id).id
    perceptron("export", sent, "a.zip")
    edited("a.zip", "b.zip", "run.json", add_params)
    monkeypatch.chdir(folder.parent)
    shutil.copy(empty_store, ".")
    perceptron("import", folder / "b.zip")
    run = imported()[sent].info.run_id
    [line] = csv.DictReader(io.StringIO(perceptron("runs", "--format", "csv").out))
    assert (line["imported"], line["status"]) == ("unverified", "FINISHED")

    perceptron("rerun", run)
    report = Read(perceptron("report", run)).text
    assert "How well does lesson do on moons?" in report
    for text in (report, note(run)):
        assert "The sender claims that this was started from" in text
        assert "This rerun is identical" not in text
        assert "exam.csv" not in text
    assert "The sender claims that it was run with" in report


def test_predictions_that_are_passed_in_give_the_summary_that_the_stored_file_gives():
    asked = config("dataset.folds=3", *QUICK)
    result = stages.run(asked, Memo())
    run = contents.at_start(asked, result.data) | contents.at_end(asked, result)
    run = replace(run, stored_status="FINISHED")
    predictions = StoredPredictions(result.data.classes, result.evaluation.predictions)
    without_file = replace(run, files=run.files | {PREDICTIONS: b""})
    assert run_summary.of(without_file, predictions).sections == run_summary.of(run).sections
    assert run_summary.of(without_file).sections != run_summary.of(run).sections
