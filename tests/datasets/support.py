from pathlib import Path

import numpy as np

from pipeline.datasets import sources, splitting
from pipeline.runtime.memo import Memo
from tests.support import config


def dataset(*words, **changes):
    """A dataset's config. Changes cost less than words, which Hydra has to compose."""
    found = config(*words).dataset
    return type(found).model_validate(found.model_dump() | changes)


def file_config(**changes):
    """Of `table.csv`, with the defaults."""
    return type(_FILE).model_validate(_FILE.model_dump() | {"path": "table.csv"} | changes)


def split(data_config):
    return splitting.split(sources.read(data_config, Memo()), data_config)


def folds(data_config):
    return list(splitting.folds(sources.read(data_config, Memo()), data_config))


def write(*columns, header=None, name="table.csv", delimiter=","):
    rows = [*([header.split(",")] if header else []), *zip(*columns, strict=True)]
    text = "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
    Path(name).write_text(text, encoding="utf-8")


def table(*columns, header=None, **changes):
    write(*columns, header=header)
    return split(file_config(**changes))


def measured(count=60, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(3)


def drawn(values, count=60, seed=0):
    return np.random.default_rng(seed).choice(values, count)


_FILE = config("dataset=file", "dataset.path=table.csv").dataset
