"""`perceptron steps`, against a calculation by hand in exact fractions."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.support import QUICK, SAMPLE, artifacts, result, sql

IN_ORDER = ("train=classic", "train.shuffle=false", *QUICK)
AND = ("dataset=and", *IN_ORDER)
AS_GIVEN = (
    "dataset=file",
    "dataset.path=rows.csv",
    "dataset.scale=none",
    "dataset.test_fraction=0",
)
DIGITS = ("dataset=mnist_2v5", SAMPLE, *QUICK)


def by_hand(rows, w, rate, margin, passes):
    """Yields the lines of the table. This shares no code with the product."""
    w, rate, margin, step = [Fraction(v) for v in w], Fraction(rate), Fraction(margin), 0
    for _ in range(passes):
        updates = 0
        for row, (x, t) in enumerate(rows, 1):
            inputs = [*map(Fraction, x), 1]
            z = sum(a * b for a, b in zip(w, inputs, strict=True))
            update = (1 if z >= 0 else -1) != t or t * z < margin
            w = [a + update * rate * t * b for a, b in zip(w, inputs, strict=True)]
            step, updates = step + 1, updates + update
            line = {"step": step, "row": row, "x": [float(v) for v in x], "t": t, "z": float(z)}
            yield line | {"update": update, "w": [float(v) for v in w]}
        if not updates:
            return


def write(rows):
    names = [f"f{j}" for j in range(len(rows[0][0]))]
    lines = [[*names, "label"], *([*x, t] for x, t in rows)]
    Path("rows.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines), "utf-8")


def exercise(seed):
    """Few different values make ties at z = 0 and at the margin common."""
    draw = random.Random(seed)
    values = draw.choice([["0", "1", "2", "-1", "3"], ["0.1", "0.2", "-0.3", "0.7", "-1", "0"]])
    width = draw.randint(1, 3)
    points = sorted({tuple(draw.choices(values, k=width)) for _ in range(8)})
    rows = [(x, [1, -1][n] if n < 2 else draw.choice([1, -1])) for n, x in enumerate(points)]
    draw.shuffle(rows)
    init = draw.choices(["0", "0", "0.3", "-0.1", "1", "-0.6"], k=width + 1)
    rate = draw.choice(["1", "0.1", "0.3", "0.5", "0.07", "2"])
    return rows, init, rate, draw.choice(["0", "0", "0.3", "1.1", "0.07"])


def words_of(init, rate, margin):
    keys = (f"train.init=[{','.join(init)}]", f"train.learning_rate={rate}")
    return *AS_GIVEN, *IN_ORDER, *keys, f"train.margin={margin}"


def steps(perceptron, *words):
    return json.loads(perceptron("steps", "last", "--format", "json", *words).out)


def stored_weights(run):
    with np.load(artifacts(run.id) / "weights.npz") as stored:
        return stored["weights"][0]


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 70), marks=pytest.mark.system)], ids=["few", "many"]
)
def test_the_table_is_the_one_calculated_in_fractions(perceptron, seeds):
    for seed in seeds:
        rows, *keys = exercise(seed)
        write(rows)
        run = perceptron(*words_of(*keys))
        expected = list(by_hand(rows, *keys, passes=10))
        assert steps(perceptron) == expected, seed
        assert stored_weights(run) == pytest.approx(expected[-1]["w"], abs=1e-14), seed


def test_a_row_exactly_on_the_plane_is_predicted_as_it_was_trained():
    assert 0.3 * -1 + 3 * 0.1 != 0  # which is why this needs care
    write([(("0.7", "0.1"), 1), (("-1", "-1"), -1), (("0.1", "0.7"), 1)])
    found = result(*words_of(["1", "1", "-0.8"], "1", "0"))
    assert found.training.last.updates == 0
    assert found.metrics["test/accuracy"] == 1


def test_it_says_where_rounding_decided_a_tie_and_the_way_out_works(perceptron):
    rows = [(("0", "0"), -1), (("0", "1"), -1), (("1", "0"), -1), (("1", "1"), 1)]
    keys = ("train.learning_rate=0.01", "train.margin=0.07", "train.epochs=99")
    expected = list(by_hand(rows, "000", "0.01", "0.07", passes=99))
    perceptron(*AND, *keys)
    first = next(a["step"] for a, b in zip(steps(perceptron), expected, strict=False) if a != b)
    for flags in ([], ["--updates"]):
        said = perceptron("steps", "last", *flags).out
        assert f"By hand, step {first} goes the other way" in said
    perceptron(*AND, *keys, re.search(r'"(train.init=.*?)"', said)[1])
    assert steps(perceptron) == expected
    assert "By hand" not in perceptron("steps", "last").out


@pytest.mark.system
def test_from_default_zeros_the_table_is_exact_or_names_the_first_step_that_is_not(perceptron):
    warned = 0
    for seed in range(60):
        rows, init, rate, margin = exercise(seed)
        write(rows)
        perceptron(*words_of(init, rate, margin), "train.init=zeros")
        said = perceptron("steps", "last", "--format", "json")
        pairs = zip(
            json.loads(said.out), by_hand(rows, "0" * len(init), rate, margin, 10), strict=False
        )
        first = [str(ours["step"]) for ours, exact in pairs if ours != exact][:1]
        assert re.findall(r"By hand, step (\d+)", said.err) == first, seed
        warned += len(first)
    assert warned


def test_the_formats_agree_and_people_see_short_numbers(perceptron):
    perceptron(*AND, "train.learning_rate=0.1")
    lines, text = steps(perceptron), perceptron("steps", "last").out
    cells = csv.DictReader(io.StringIO(perceptron("steps", "last", "--format", "csv").out))
    assert [{key: json.loads(cell) for key, cell in line.items()} for line in cells] == lines
    assert text.splitlines()[25].split() == "24 6 4 1 1 +1 0 no 0.2 0.1 -0.3".split()  # noqa: SIM905
    assert "The last line has the stored model's weights." in text
    markdown = perceptron("steps", "last", "--format", "markdown").out
    assert "| 24 | 6 | 4 | 1 | 1 | +1 | 0 | no | 0.2 | 0.1 | -0.3 |" in markdown
    updates = [line for line in lines if line["update"]]
    assert steps(perceptron, "--updates") == updates
    assert steps(perceptron, "--updates", "--limit", 3) == updates[:3]
    assert steps(perceptron, "--limit", 5) == lines[:5]


@pytest.mark.parametrize(
    "words",
    [
        ("train.init=random", "train.learning_rate=0.3", "train.iterations=20"),
        ("train=classic", "train.balance=true", "train.margin=0.5", "features.degree=2"),
        ("train=classic", "train.tune.margin=[3,5]", "train.tune.init=[random,[1,2,3]]"),
        ("dataset=file", "dataset.path=wide.svm", "train=classic", "train.epochs=2"),
        ("train=classic", "features.steps=[StandardScaler,PCA]"),
        (*DIGITS, "train.iterations=30"),
        (*DIGITS, "train=classic", "train.jitter=1", "dataset.train_size=30", "train.epochs=2"),
    ],
)
@pytest.mark.system
def test_each_line_follows_from_the_one_before_and_the_last_is_stored(perceptron, words):
    sparse = (f"{n % 2} {n % 2 + 1}:1 {3 + n}:0.5 {50_000 - n}:2\n" for n in range(12))
    Path("wide.svm").write_text("".join(sparse), "utf-8")
    run = perceptron(*words, *QUICK)
    lines = steps(perceptron)
    rate = 0.3 if "train.learning_rate=0.3" in words else 1
    x = np.array([[*line["x"], 1] for line in lines])
    t, z, update, w = (np.array([line[key] for line in lines]) for key in ("t", "z", "update", "w"))
    assert z[1:] == pytest.approx((w[:-1] * x[1:]).sum(axis=1))
    assert np.allclose(np.diff(w, axis=0), ((rate * t * update)[:, None] * x)[1:])
    assert np.allclose(w[-1], stored_weights(run), rtol=1e-12)


@pytest.mark.parametrize(("learner", "kept"), [("averaged", "the mean"), ("pocket", "the pocket")])
@pytest.mark.system
def test_it_says_if_the_stored_model_is_not_the_last_line(perceptron, learner, kept):
    run = perceptron("dataset=xor", f"train={learner}", "train.init=[1,0.5,0]", *QUICK)
    said = perceptron("steps", "last").out
    assert "The last line" not in said
    shown = re.search(rf"Its stored model is {kept}.*\((.*)\)", said)[1].split(",")
    assert list(map(float, shown)) == pytest.approx(stored_weights(run), abs=1e-3)
    w = np.array([line["w"] for line in steps(perceptron)])
    candidates = [w.mean(axis=0)] if learner == "averaged" else w[3::4]
    assert any(np.allclose(one, stored_weights(run)) for one in candidates)


def test_it_names_the_way_out_of_standardised_inputs_and_refuses_changed_data(perceptron):
    rows = exercise(0)[0]
    write(rows)
    perceptron(*AS_GIVEN[:2], AS_GIVEN[3], *IN_ORDER)
    assert "dataset.scale=none" in perceptron("steps", "last").out
    assert "dataset.scale=none" in perceptron("steps", "last", "--format", "csv").err
    write(rows[::-1])
    assert "other data" in perceptron("steps", "last", status=2).err


def test_it_refuses_steps_that_do_not_lead_to_the_stored_weights(perceptron):
    perceptron(*AND)
    sql("UPDATE tags SET value = 'other' WHERE key = 'weights_sha256'")
    assert "other weights" in perceptron("steps", "last", "--limit", 2, status=2).err


@pytest.mark.system
def test_a_huge_table_is_refused_but_its_start_and_its_updates_are_given(perceptron):
    perceptron("dataset=and", "train.iterations=200000", *QUICK)
    assert "--limit" in perceptron("steps", "last", status=2).err
    first = steps(perceptron, "--limit", 200)
    assert steps(perceptron, "--updates") == [line for line in first if line["update"]]
    assert "from 1 on" in perceptron("steps", "last", "--limit", 0, status=2).err


def test_a_run_with_no_update_has_an_empty_table_of_updates(perceptron):
    perceptron(*AND, "train.init=[1,1,-2]")
    assert steps(perceptron, "--updates") == []
    assert "made 0 updates" in perceptron("steps", "last", "--updates").out


@pytest.mark.system
def test_other_learners_and_more_classes_are_refused(perceptron):
    perceptron("dataset=xor", "train=kernel", *QUICK)
    assert "train=lesson, classic" in perceptron("steps", "last", status=2).err
    write([((str(n),), "abc"[n % 3]) for n in (5, 1, 9, 4, 3, 8)])
    perceptron(*AS_GIVEN, *QUICK)
    assert "dataset.pair" in perceptron("steps", "last", status=2).err
    assert "3 classes" in perceptron(*AS_GIVEN, "train.init=[1,0]", status=2).err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["train.init=[1,2]"], "has 2 numbers, but needs 3"),
        (["train.init=[1,2,3]", "features.degree=2"], "needs 6"),
        (["train.init=[1,a,3]"], "a list of weights"),
        (["train.init=[1,true,3]"], "a list of weights"),
        (["train.init=[1,inf,3]"], "a list of weights"),
    ],
)
def test_wrong_starting_weights_are_refused_before_a_run_is_made(perceptron, words, expected):
    assert expected in perceptron(*AND, *words, status=2).err
    assert sql("SELECT * FROM runs") == []


def test_starting_weights_are_the_real_ones_on_pixels_and_at_any_rate():
    w = np.random.RandomState(0).normal(size=785).round(3).tolist()
    found = result(*DIGITS, f"train.init={w}", "train.learning_rate=0.3", "train.iterations=0")
    assert found.model.weights[0] == pytest.approx(w)


@pytest.mark.parametrize(("gate", "outputs"), [("and", [0, 0, 0, 1]), ("or", [0, 1, 1, 1])])
def test_a_plane_learns_the_gates(gate, outputs):
    model = result(f"dataset={gate}", "train=classic").model
    assert model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == outputs


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_and_fits_its_pages(perceptron):
    noise = np.random.RandomState(0).normal(size=(30, 4))
    write([(x, "a_&%" if x[0] > 0 else "α#") for x in noise.tolist()])
    tables = []
    for words in (AND, (*AS_GIVEN, *QUICK, "train.margin=1"), DIGITS):
        perceptron(*words)
        tables.append(perceptron("steps", "last", "--format", "latex").out)
    page = r"\documentclass{article}\begin{document}" + "\n".join(tables) + r"\end{document}"
    Path("page.tex").write_text(page, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout[-800:]
    assert b"Overfull" not in done.stdout
