import itertools

import pytest

from pipeline.reports.comparison import RATE_CANNOT_MATTER, tabulate
from pipeline.tracking.records import Record

ids = itertools.count()


def runs(params, scores, metric="val/accuracy", data="same"):
    common = {"train.init": "zeros", "train.margin": "0.0"}
    for seed, score in enumerate(scores):
        metrics = {"test/accuracy": 1 - score, metric: score, "train/examples_seen": 200}
        tags = {"data_sha256": data, "weights_sha256": f"{params}{seed}"}
        settings = {**common, **params, "seed": str(seed)}
        yield Record(f"{next(ids):032}", "", "1", "FINISHED", 0, "", settings, metrics, tags)


def notes(a, b, **how):
    return tabulate(
        [*runs({"train.name": "a"}, a, **how), *runs({"train.name": "b"}, b, **how)]
    ).notes()


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ((0.80, 0.81), (0.90, 0.91), "Best: [b]"),
        ((0.80, 0.95), (0.90, 0.91), "No clear winner: [b]"),
        ((0.80, 0.90), (0.90, 0.80), "A tie at val/accuracy 0.8500: [a], [b]"),
        ((0.8,), (0.9,), "Highest: [b]"),
    ],
)
def test_only_a_real_lead_on_the_validation_part_wins(a, b, said):
    [note] = notes(a, b)
    assert note.startswith(said)


def test_the_test_set_never_chooses():
    [note] = notes((0.1, 0.1), (0.9, 0.9), metric="test/accuracy")
    assert note.startswith("No config is named best")


def test_different_data_does_not_compete():
    easy, hard = (runs({"dataset.pair": p}, s, data=p) for p, s in (("1v0", [1]), ("2v5", [0.9])))
    assert tabulate([*easy, *hard]).notes() == []


@pytest.mark.parametrize(("init", "told"), [("zeros", 1), ("random", 0)])
def test_a_rate_that_cannot_matter_is_told_once(init, told):
    jobs = [run for r in "123" for run in runs({"train.learning_rate": r, "train.init": init}, [1])]
    assert tabulate(jobs).notes().count(RATE_CANNOT_MATTER) == told


def test_a_repeated_run_is_not_another_seed():
    [row] = tabulate([*runs({}, [0.7, 0.9]), *runs({}, [0.7, 0.9])]).plain()
    assert (row["n"], row["val/accuracy_mean"]) == (2, 0.8)
    assert row["val/accuracy_std"] == pytest.approx(0.02**0.5)


def test_users_text_stays_text():
    table = tabulate(
        [run for name in ("=1+1", "a|<b>") for run in runs({"dataset.label": name}, [1])]
    )
    assert "\n'=1+1," in table.csv()
    assert r"| a\|\<b\> |" in table.markdown()
