"""A stored run's result, computed again in memory."""

import shutil
from pathlib import Path

import pytest

from pipeline.config import Tracking
from pipeline.experiments.reproduce.recompute import recompute
from pipeline.runtime.errors import BadInput
from pipeline.store import lookup
from pipeline.store.store import open_store
from tests.exchange import FRUIT
from tests.support import QUICK, ROOT, sql


def recomputed(word="last"):
    with open_store(Tracking()) as store:
        run = lookup.find(store, word)
        return run, recompute(store, run)


def test_it_gives_the_stored_weights_and_stores_nothing(command):
    shutil.unpack_archive(ROOT / "tests/stores/format-1.tar.gz", filter="data")
    before = sql("SELECT run_uuid FROM runs")
    run, result = recomputed("fruit")
    assert result.model.sha256 == run.tags["weights_sha256"]
    assert sql("SELECT run_uuid FROM runs") == before


def test_other_weights_and_other_data_are_refused(perceptron):
    fruit = Path(shutil.copy(ROOT / "examples/fruit.csv", "."))
    perceptron(*FRUIT, *QUICK)
    sql("UPDATE tags SET value = 'other' WHERE key = 'weights_sha256'")
    with pytest.raises(BadInput, match="other weights"):
        recomputed()
    fruit.write_text(fruit.read_text("utf-8").replace("red", "green"), "utf-8")
    with pytest.raises(BadInput, match="other data"):
        recomputed()
