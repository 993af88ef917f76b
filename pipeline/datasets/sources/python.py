"""Rows from Python: what a plugin's loader returns, and what was passed as `data=`."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import replace

import numpy as np

from pipeline.config.file import TableConfig
from pipeline.config.python import Loader, PassedData
from pipeline.datasets import passed
from pipeline.datasets.data import Rows, digest
from pipeline.datasets.readers import objects
from pipeline.datasets.sources.file import from_table
from pipeline.runtime import plugins
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo


def load(config: Loader | PassedData, memo: Memo) -> Rows:
    if isinstance(config, PassedData):
        return memo.of(_passed_rows, config)
    config.check()
    return memo.of(_loaded_rows, config, plugins.current())


def _passed_rows(config: PassedData) -> Rows:
    return _rows("data", objects.from_bytes(passed.file_of(config)), config)


def _loaded_rows(config: Loader, plugin: plugins.Plugin | None) -> Rows:
    loader = plugins.require(config.loader, "dataset.loader")
    with plugins.using(plugin), _seeded(), redirect_stdout(sys.stderr):
        data = loader(**deepcopy(config.params))
    return _rows(config.loader, objects.parts(data, f"The result of {config.loader}"), config)


@contextmanager
def _seeded() -> Iterator[None]:
    """Seeds the global generators, so that a loader that shuffles gives all jobs the same rows."""
    before = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def _rows(name: str, parts: objects.Parts, config: TableConfig) -> Rows:
    table, test = objects.tables(name, parts)
    if test:  # one digest stands for both parts, as it does for a file that holds both
        table = replace(table, sha256=digest([table.sha256, test.sha256]))
    rows = from_table(table, config, lambda _: test)
    if "y" in parts and rows.encoding.label != table.names[-1]:  # y would be a feature
        raise BadInput(f"{name} has a y, which is always the label. Leave out dataset.label.")
    return rows
