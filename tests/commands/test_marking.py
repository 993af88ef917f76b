"""Marking a class with `verify`: its table, `--expect`, copies of a run, and `--run-plugins`."""

import csv
import io
import json
import shutil
from contextlib import chdir
from pathlib import Path

import psutil
import pytest

from pipeline.cli import main
from tests.exchange import edited, members, pack, rows
from tests.support import (
    PERCEPTRON,
    POSIX,
    QUICK,
    ROOT,
    SAMPLE,
    alive,
    in_a_process,
    started,
    wait_for,
)

UNEXPECTED, UNCHECKED = "not as expected", "can't be checked"
FRUIT = (ROOT / "examples/fruit.csv").read_text("utf-8").splitlines()
TASK = ("dataset=file", "dataset.label=class", "train=classic", "train.margin=1", *QUICK)


def hand_in(name, *words, with_data=True):
    assert main([*map(str, words)]) == 0
    assert main(["export", "last", f"in/{name}.zip", *["--with-data"] * with_data]) == 0


@pytest.fixture(scope="module")
def inbox(tmp_path_factory, empty_store):
    """Ana and Ben did the task, Ben on a copy of the file that he did not hand in."""
    folder = tmp_path_factory.mktemp("class")
    shutil.copy(empty_store, folder)
    (folder / "in").mkdir()
    leaking = [f"copy,{FRUIT[0]}", *(f"{line.split(',')[-1]}s,{line}" for line in FRUIT[1:])]
    with chdir(folder):
        Path("leak").mkdir()
        Path("fruit.csv").write_text("\n".join(FRUIT), "utf-8")
        Path("mine.csv").write_bytes("\r\n".join(FRUIT).encode())
        Path("leak/fruit.csv").write_text("\n".join(leaking), "utf-8")
        Path("two.csv").write_text(f"{FRUIT[0]}\n91,1,1,red,apple\n92,2,2,red,apple", "utf-8")
        hand_in("ana", *TASK, "dataset.path=fruit.csv")
        hand_in("ben", *TASK, "dataset.path=mine.csv", "seed=3", with_data=False)
        hand_in("leak", *TASK, "dataset.path=leak/fruit.csv")
        hand_in("two", *TASK, "dataset.path=fruit.csv", "dataset.test_path=two.csv")
        Path("mine.csv").unlink()
    return folder / "in"


def expecting(*words):
    return [part for word in words for part in ("--expect", word)]


def by_student(found):
    return {Path(row["source"]).stem: row for row in found}


@pytest.mark.system
def test_the_table_shows_what_each_run_was_tested_on(command, inbox):
    files = [inbox / f"{name}.zip" for name in ("ana", "leak", "two")]
    ana, leak, two = rows(command, *files)
    assert ana["data_digest"] != leak["data_digest"]
    assert (ana["test_rows"], two["test_rows"]) == (12, 2)
    row = command("verify", *files).out.splitlines()[2].split()
    assert row[0] == "ana.zip"
    assert row[-7:-3] == ["fruit.csv", ana["data_digest"], "classic", "12"]


def test_the_run_its_user_and_its_name_are_shown_however_wide_the_table_is(command, inbox):
    file = shutil.copy(inbox / "ana.zip", "Ana Lopez_1234567_homework-2.zip")
    [row], said = rows(command, file), command("verify", file).out
    assert f"  run {row['id'][:8]}, user {row['user']}, name {row['name']}\n" in said


def test_long_names_fit_100_columns_and_the_file_is_named_in_full(command, inbox):
    def rename(run):
        run["params"] |= {"dataset.path": "数据" * 50, "train.name": "\x1b[2J" + "x" * 90}
        run["tags"]["mlflow.user"] = "u" * 90

    name = "Ana Lopez_1234567_assignsubmission_file_homework-2-final.zip"
    said = command("verify", edited(inbox / "ana.zip", name, "run.json", rename), status=1).out
    assert (
        max(len(line) + line.count("数") + line.count("据") for line in said.splitlines()[:4])
        <= 100
    )
    assert name in said
    assert "user uuuu" in said
    assert "\x1b" not in said


def test_the_expected_file_is_known_by_its_content(command, inbox):
    data = expecting(f"data={ROOT}/examples/fruit.csv")
    found = by_student(rows(command, inbox, *data, status=1))
    verdicts = {name: row["verdict"] for name, row in found.items()}
    assert verdicts == {
        "ana": "identical",
        "ben": "identical",
        "leak": UNEXPECTED,
        "two": UNEXPECTED,
    }
    assert "(fruit.csv with two.csv) is not the expected fruit.csv" in found["two"]["reason"]
    rows(command, inbox / "two.zip", *expecting(f"data={inbox.parent}/two.csv"), *data)


def test_a_value_is_met_in_any_spelling(command, inbox):
    words = "train.margin=1 train.epochs=1e1 train.shuffle=True dataset.train_size=all seed=0"
    words += " dataset.test_fraction=.20 dataset.scale=auto dataset.path=fruit.csv test_rows=12"
    words += " train=classic dataset=file dataset.drop=[] dataset.label='class'"
    assert rows(command, inbox / "ana.zip", *expecting(*words.split()))[0]["reason"] == ""


@pytest.mark.parametrize(
    ("student", "word", "reason"),
    [
        ("ana", "train.margin=1.5", "train.margin is 1.0, and should be 1.5"),
        ("ana", "train=SVC", "train is classic, and should be SVC"),
        ("ana", "dataset=mnist_2v5", "dataset.name is file, and should be mnist_pair"),
        ("ana", "train.params.C=10", "it has no train.params.C"),
        ("two", "test_rows=12", "test_rows is 2, and should be 12"),
        ("two", "dataset.test_fraction=0.2", "no effect, as dataset.test_path gives the test rows"),
        ("ben", "seed=0", "it also can't be checked: Its data, mine.csv, is not here"),
    ],
)
def test_an_unmet_expectation_is_named(command, inbox, student, word, reason):
    [row] = rows(command, inbox / f"{student}.zip", "--expect", word, status=1)
    assert row["verdict"] == UNEXPECTED
    assert reason in row["reason"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--expect dataset.piar=2v5", "Did you mean dataset.pair?"),
        ("--expect margin=1", "Did you mean train.margin?"),
        ("--expect features=1", "no such key"),
        ("--expect train.epochs=ten", "train.epochs is ten, but it should be"),
        ("--expect train.name=clasic", "should be one of"),
        ("--expect seed", "KEY=VALUE"),
        ("--expect seed=0 --expect seed=1", "two values"),
        ("--expect seed=0 train.margin=1", "write --expect KEY=VALUE"),
        ("--expect data=none.csv", "there is no file"),
        ("--time-limit 0", "above 0"),
    ],
)
def test_a_mistyped_task_is_an_error_and_fails_no_student(command, inbox, words, message):
    said = command("verify", inbox / "ana.zip", *words.split(), status=2)
    assert message in said.err
    assert said.out == ""


def test_csv_has_every_param_as_text_and_none_takes_the_place_of_the_verdict(command, inbox):
    own = {"verdict": "excellent", "student": "=1+1"}
    edited(inbox / "ana.zip", "x.zip", "run.json", lambda run: run["params"].update(own))
    words = ("verify", "none.zip", "x.zip", "--expect", "student==1+1", "--format=csv")
    _, row = csv.DictReader(io.StringIO(command(*words, status=2).out))
    [stored] = [text for name, text in members(inbox / "ana.zip").items() if "run.json" in name]
    assert json.loads(stored)["params"].items() <= row.items()
    assert (row["verdict"], row["param:verdict"]) == ("identical", "excellent")
    assert row["student"] == "'=1+1"


@pytest.mark.parametrize("form", ["table", "csv"])
@pytest.mark.system
def test_damaged_params_spoil_no_other_row(command, inbox, form):
    def damage(run):
        run["params"] = dict.fromkeys([*run["params"], "train.tune.margin"], "[" * 5000)

    files = edited(inbox / "ana.zip", "x.zip", "run.json", damage), inbox / "leak.zip"
    assert "identical" in command("verify", *files, "--format", form, status=1).out


@pytest.mark.system
def test_copies_of_a_run_are_pointed_out_and_equal_configs_are_not(perceptron, inbox):
    shutil.copy(inbox / "ana.zip", ".")
    Path("in").mkdir()
    imported = perceptron("import", "ana.zip").id
    perceptron("export", imported, "again.zip", "--with-data")
    perceptron("export", perceptron("rerun", imported).id, "rerun.zip", "--with-data")
    old = json.loads(members("ana.zip")["export.json"])["runs"][0]
    files = members("ana.zip").items()
    pack(
        "new-id.zip",
        {n.replace(old, "f" * 32): c.replace(old.encode(), b"f" * 32) for n, c in files},
    )
    hand_in("own", *TASK, f"dataset.path={inbox.parent}/fruit.csv")
    found = by_student(rows(perceptron, "*.zip", "in/own.zip"))
    assert found["ana"]["same_run_as"] == "again.zip; new-id.zip"
    assert (found["own"]["same_run_as"], found["rerun"]["same_run_as"]) == (None, None)
    assert found["rerun"]["rerun_of_run_in"] == "again.zip; ana.zip"
    said = perceptron("verify", "ana.zip", "again.zip", "in/own.zip").out
    assert said.endswith("The very same run in: again.zip, ana.zip\n")


RULE = """
import os, subprocess, sys, time
import numpy as np

class Rule:
    def fit(self, X, y):
        if "MARKING" in os.environ:
            {}
        self.w = X.T @ (2 * y - 1) * {}
    def predict(self, X):
        return (X @ self.w >= 0).astype(int)
"""
START_A_CHILD = (
    "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)'], {});"
    "open(os.environ['MARKING'], 'a').write(f'{{os.getpid()}} {{child.pid}} ');"
)
TWO_V_FIVE = ("dataset=mnist_2v5", SAMPLE, *QUICK)


def hand_in_rule(name, when_marked="pass", scale=1, words=()):
    Path("rule.py").write_text(RULE.format(when_marked, scale), "utf-8")
    hand_in(name, *words, "--plugin", "rule.py", *TWO_V_FIVE, "train=Rule")


def noted_processes(file):
    pids = map(int, file.read_text("utf-8").split()) if file.exists() else ()
    return alive([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])


@pytest.mark.system
def test_ten_submissions_are_marked_by_one_command(perceptron, monkeypatch, tmp_path):
    Path("in").mkdir()
    hand_in("ana", *TWO_V_FIVE)
    hand_in("wrong-task", "dataset=mnist_1v0", SAMPLE, *QUICK)
    Path("in/broken.zip").write_bytes(Path("in/ana.zip").read_bytes()[:900])
    hand_in_rule("own-rule")
    noise = "print('1.0 identical'); os.write(2, b'noise'); sys.stdin.read(); open('litter', 'w')"
    hand_in_rule("prints", noise, scale=2)
    hand_in_rule("loops", START_A_CHILD.format("start_new_session=True") + "time.sleep(999)")
    hand_in_rule("crashes", START_A_CHILD.format("") + "os._exit(3)")
    hand_in_rule("exits", "sys.exit(0)")
    hand_in_rule("asks", "input('Your name?')")
    hand_in_rule("changes", "y = 1 - y")
    monkeypatch.setenv("MARKING", str(pids := tmp_path / "pids"))

    task = ("verify", "in/*.zip", "--expect", "dataset.pair=[2,5]", "--format", "json")
    found = by_student(json.loads(perceptron(*task, status=1).out))
    assert "--run-plugins" in found["own-rule"]["reason"]
    assert not pids.exists()

    said = in_a_process(*task, "--run-plugins", "--time-limit", 30, status=1)
    found = by_student(json.loads(said.out))
    assert {name: row["verdict"] for name, row in found.items()} == {
        **dict.fromkeys(["ana", "own-rule", "prints"], "identical"),
        **dict.fromkeys(["broken", "loops", "crashes", "exits", "asks"], UNCHECKED),
        "wrong-task": UNEXPECTED,
        "changes": "differs",
    }
    assert found["wrong-task"]["reason"] == "dataset.pair is 1v0, and should be [2,5]"
    assert "time limit of 30 seconds" in found["loops"]["reason"]
    assert "exit status 3" in found["crashes"]["reason"]
    assert found["exits"]["reason"] == "Its plugin failed in line 8: SystemExit: 0"
    assert "line 8: EOFError" in found["asks"]["reason"]
    assert "noise" not in said.err
    assert not Path("litter").exists()
    assert len(pids.read_text("utf-8").split()) == 4
    wait_for(lambda: not noted_processes(pids), seconds=5)


@pytest.mark.system
@POSIX
def test_a_plugin_and_its_children_end_when_verify_is_killed(perceptron, monkeypatch, tmp_path):
    Path("in").mkdir()
    hand_in_rule("loops", START_A_CHILD.format("") + "time.sleep(99)")
    monkeypatch.setenv("MARKING", str(pids := tmp_path / "pids"))
    with started(*PERCEPTRON, "verify", "in/loops.zip", "--run-plugins") as process:
        wait_for(lambda: len(noted_processes(pids)) == 2)
        process.kill()
    wait_for(lambda: not noted_processes(pids), seconds=10)


@pytest.mark.system
def test_a_sweep_goes_on_after_a_crash_and_waits_only_once(perceptron, monkeypatch):
    Path("in").mkdir()
    once = "os.path.exists(p := os.environ['MARKING']) or (open(p, 'w'), os._exit(1))"
    hand_in_rule("crashes", once, words=("-m", "dataset.seed=1,2,3"))
    hand_in("endless", "-m", "seed=0,1", "dataset=moons", *QUICK)
    found = members("in/endless.zip")
    years = {
        n: c.replace(b"iterations: 100\n", b"iterations: 1000000000000\n") for n, c in found.items()
    }
    monkeypatch.setenv("MARKING", str(Path("crashed").absolute()))
    verdicts = [
        row["verdict"] for row in rows(perceptron, "in/crashes.zip", "--run-plugins", status=2)
    ]
    assert verdicts == [UNCHECKED, "identical", "identical"]
    first, second = rows(perceptron, pack("x.zip", years), "--time-limit", 3, status=2)
    assert "time limit" in first["reason"]
    assert "not tried" in second["reason"]


@pytest.mark.system
def test_a_rule_in_two_files_is_handed_in_with_its_data_and_no_model(perceptron):
    Path("in").mkdir()
    Path("rule.py").write_text("from parts.scale import K\n" + RULE.format("pass", "K"), "utf-8")
    Path("parts").mkdir()
    Path("parts/scale.py").write_text("K = 2", "utf-8")
    data = ("dataset=file", f"dataset.path={ROOT}/examples/fruit.csv", *QUICK)
    hand_in("ana", "--plugin", "rule.py", "train=Rule", *data, "report.model=false")
    shutil.rmtree("parts")
    found = rows(perceptron, "in", ".", "--run-plugins")
    assert [row["verdict"] for row in found] == ["identical"] * 2
    pack("x.zip", {n: c for n, c in members("in/ana.zip").items() if "scale.py" not in n})
    assert "scale.py" in rows(perceptron, "x.zip", "--run-plugins", status=2)[0]["reason"]


@pytest.mark.system
def test_training_rows_are_not_the_expected_test_rows(perceptron):
    perceptron("dataset=and", *QUICK)
    [row] = rows(perceptron, ".", "--expect", "test_rows=4", status=1)
    assert "tested on its training rows" in row["reason"]


def test_the_help_says_what_run_plugins_does(capfd):
    with pytest.raises(SystemExit):
        main(["verify", "--help"])
    assert "runs other people's code" in " ".join(capfd.readouterr().out.split())
