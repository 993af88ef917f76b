"""The table of steps, written for programs."""

import tracemalloc

import numpy as np
import pytest

from pipeline.reports.text.steps_table import StepsTable, as_csv, as_json


@pytest.mark.parametrize("write", [as_csv, as_json])
def test_writing_needs_little_more_memory_than_the_text(write):
    x, i = np.full((300, 50), 0.5), np.arange(300)
    table = StepsTable("pass", [], x[0], i, i, i, x, i, x[:, 0], i > 5, x, [], [])
    tracemalloc.start()
    try:
        text = write(table)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(text)
