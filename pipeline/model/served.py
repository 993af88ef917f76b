"""A model as MLflow calls it. The model checks the rows itself, which is faster than MLflow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from .encoding import Array
from .model import Model


class BadRows(MlflowException, ValueError):
    """MLflow's server sends the message of its own errors to the client, and of no others."""


@dataclass(frozen=True)
class Served:
    model: Model

    def predict(self, rows: Any) -> Array:
        try:
            return self.model.predict(_as_frame(rows))
        except (ValueError, TypeError) as error:
            raise BadRows.invalid_parameter_value(str(error)) from error


def _as_frame(rows: Any) -> Any:
    """Returns a dict of columns, a record or a list of records as a data frame.

    The server passes these on from JSON, with each value wrapped in an array.
    """
    if isinstance(rows, Mapping):
        columns = {name: _unwrapped(cells) for name, cells in rows.items()}
        return pd.DataFrame(columns if any(map(np.ndim, rows.values())) else [columns])
    if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame([{name: _unwrapped(row[name]) for name in row} for row in rows])
    return rows.to_frame() if isinstance(rows, pd.Series) else rows


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    if not value.ndim:
        return value.item()
    return list(map(_unwrapped, value)) if value.dtype == object else value
