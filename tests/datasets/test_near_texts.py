"""Near copies of a text stay on one side of every split, and texts that are merely alike don't."""

import subprocess
import sys

import numpy as np
import pytest

from pipeline.datasets import sources
from pipeline.runtime.memo import Memo
from tests.datasets.support import file_config, folds, table, write
from tests.support import result

SIGNATURE = "sent from my phone so please excuse the typos and the rather short reply"
VARIANTS = {
    "prefix": lambda words, n: ["RT", *words],
    "name and link": lambda words, n: [f"RT @user{n}:", *words, f"https://t.co/x{n}"],
    "signature": lambda words, n: [*words, SIGNATURE],
    "changed": lambda words, n: [*words[: n % 12], "indeed", *words[n % 12 + 1 :]],
    "dropped": lambda words, n: [*words[: n % 12], *words[n % 12 + 1 :]],
}


def random_texts(count, length=12, seed=0):
    stream = np.random.default_rng(seed)
    vocabulary = ["".join(word) for word in stream.choice(list("abdeilmnorst"), (2000, 5))]
    return [" ".join(words) for words in stream.choice(vocabulary, (count, length))]


def labels(count):
    return np.random.default_rng(1).choice(["good", "bad"], count).tolist()


def varied(texts, variant="prefix"):
    return [" ".join(VARIANTS[variant](text.split(), n)) for n, text in enumerate(texts)]


def read(texts, **keys):
    write(texts, labels(len(texts)), header="message,label")
    return sources.read(file_config(text="message", **keys), Memo())


@pytest.mark.parametrize("variant", VARIANTS)
def test_near_copies_with_random_labels_score_near_chance(variant):
    texts = random_texts(400)
    write(texts + varied(texts, variant), labels(400) * 2, header="message,label")
    run = result("dataset=file", "dataset.path=table.csv")
    assert run.metrics["test/accuracy"] == pytest.approx(0.5, abs=0.13)
    for data in (run.data, *folds(file_config(folds=3))):
        assert len({*(data.train.rows % 400)} & {*(data.test.rows % 400)}) <= 2


def test_near_is_recorded_only_if_it_joins_more_than_the_exact_copies():
    texts = random_texts(100)
    assert read(texts + texts[:9]).choices["group_copies"] is True
    assert read(texts, group_copies="near").choices["group_copies"] == "near"
    found = read(texts + varied(texts[:9]))
    assert found.choices["group_copies"] == "near"
    assert "near copies of a text (9)" in found.group_note


def test_a_stored_true_still_means_exact_copies():
    texts = random_texts(100)
    assert read(texts + varied(texts), group_copies=True).part.groups is None


def test_the_groups_are_those_that_stored_runs_saw():
    """These texts are so unlike that the rounds find only some, which a new draw would change."""
    texts, more = random_texts(400, 6), random_texts(400, 5, seed=1)
    longer = [f"{text} {rest}" for text, rest in zip(texts, more, strict=True)]
    groups = read(texts + longer).part.groups
    assert np.flatnonzero(groups[:400] != groups[400:]).sum() == 7918


NAMES = random_texts(300, 1)
DIFFERENT = {
    "short": [f"I {verb} {name}" for verb in ("love", "hate") for name in sorted(set(NAMES))],
    "log lines": [
        f"the server closed the connection of user u{n} after waiting too long for port {n % 40}"
        for n in range(300)
    ],
    "one signature": [f"{text} {SIGNATURE}" for text in random_texts(300, 3)],
    "single words and gaps": ["", *sorted(set(NAMES)), ""],
}


@pytest.mark.parametrize("kind", DIFFERENT)
def test_short_or_templated_texts_are_not_grouped(kind):
    assert read(DIFFERENT[kind]).part.groups is None


def test_a_chain_of_near_copies_makes_no_large_group_and_keeps_its_exact_copies():
    words = random_texts(1, 320)[0].split()
    groups = read([" ".join(words[n : n + 12]) for n in range(300)] * 2).part.groups
    assert np.bincount(groups).max() <= 20
    assert np.array_equal(groups[:300], groups[300:])


def test_near_copies_in_one_of_several_columns_are_enough():
    texts, titles = random_texts(100), random_texts(200, seed=1)
    data = table(titles, texts + varied(texts), labels(200), header="title,body,label")
    assert not {*(data.train.rows % 100)} & {*(data.test.rows % 100)}


@pytest.mark.parametrize(("copies", "tested"), [(None, 20), (True, 30)])
def test_near_copies_of_training_texts_are_set_aside_from_a_test_file(copies, tested):
    texts = random_texts(120)
    write(varied(texts[:10]) + texts[100:], labels(30), header="message,label", name="test.csv")
    keys = {"test_path": "test.csv", "group_copies": copies}
    assert len(table(texts[:100], labels(100), header="message,label", **keys).test) == tested


@pytest.mark.parametrize(("copies", "tested"), [(None, 22), ("near", 20)])
def test_a_few_near_copies_in_a_test_file_are_scored_and_counted(copies, tested):
    texts = random_texts(120)
    write(varied(texts[:2]) + texts[100:], labels(22), header="message,label", name="test.csv")
    rows = read(texts[:100], test_path="test.csv", group_copies=copies)
    assert len(rows.test) == tested
    assert ("includes 2 test rows with nearly the words" in rows.test_note) == (copies is None)


def test_a_table_without_texts_does_not_pay_for_importing_scipy():
    code = "import sys, pipeline.datasets.sources.file; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
