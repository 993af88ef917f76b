"""`dataset.time` orders dates as the calendar does, or refuses them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline.datasets.readers.table import Column, Table
from pipeline.datasets.roles import times
from pipeline.runtime.errors import BadInput

DAYS = pd.date_range("2018-11-20", periods=90, freq="11D")
MONTHS = pd.date_range("1998-01-01", periods=170, freq="MS")


def order_of(values):
    table = Table("t.csv", ["when"], [Column(pa.array(list(map(str, values))))], named=True)
    return np.unique(times.read(table, 0, np.arange(len(table)), ()), return_inverse=True)[
        1
    ].tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%d%m%Y", "%m%d%Y", "%Y%m%d", "%d%m%y", "%y%m%d", "%y.%m.%d", "%d.%m.%y", "%d/%m/%y"),
        *("%m/%d/%y", "%Y-%m-%d %H:%M:%S UTC", "%Y年%m月%d日", "%d %b %Y", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_days_are_ordered(form):
    # Windows' strftime refuses what its code page lacks, so it gets only the codes.
    fields = re.sub("%.", r"{0:\g<0>}", form)
    assert order_of(map(fields.format, DAYS.date)) == list(range(len(DAYS)))


@pytest.mark.parametrize(
    "values",
    [
        *(MONTHS.strftime(form) for form in ("%m.%Y", "%m%Y", "%Y%m", "%b-%y")),
        MONTHS.strftime("%m.%Y").astype(float),
        DAYS.strftime("%d%m%Y").astype(float),
        [f"{month.year}.{month.month}" for month in MONTHS],
        pd.period_range("1991Q1", periods=9, freq="Q"),
        range(41001, 41099),
        range(100_000, 100_300),
        np.arange(-5, 12, 0.25),
        np.arange(2000, 2010, 0.25),
    ],
)
def test_months_quarters_and_plain_numbers_are_ordered(values):
    assert order_of(values) == list(range(len(values)))


@pytest.mark.parametrize("dates", [["01022019", "02012019"], ["19.12.20", "20.12.19"]])
def test_dates_with_two_orders_are_refused(dates):
    with pytest.raises(BadInput, match="do not tell the day from the month or the year"):
        order_of(dates)
