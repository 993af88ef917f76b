"""`features.steps`: fitted transformers of scikit-learn or of the plugin, one after another.

Fitting them needs the config and the plugin, so `datasets/steps.py` does that.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .encoding import Array
from .estimator import StoredEstimator, accepts_sparse
from .sparse import Matrix, as_sparse, dense, is_sparse, stored
from .transform import Inputs, Transform


@dataclass(frozen=True, eq=False)
class Steps(Transform):
    """The setting is the list of the steps' names, and `learned` has only the features' `width`."""

    packages = ("scikit-learn", "skops")

    fitted: Sequence[StoredEstimator] = ()

    @property
    def estimators(self) -> Sequence[StoredEstimator]:
        return self.fitted

    @property
    def takes_sparse(self) -> bool:
        return not self.fitted or accepts_sparse(self.fitted[0].estimator)

    def apply(self, x: Array) -> Array:
        x = x.astype(np.float64) / self.inputs.unit
        for step in self.fitted:
            with step.explained():
                x = transformed(step.estimator, x)
        return x

    def width(self, columns: int) -> int:
        return int(self.learned.get("width", columns))

    @property
    def outputs(self) -> Inputs:
        return Inputs(unit=1.0, image=None)

    def arrays(self) -> Mapping[str, Array]:
        arrays = dict(self.learned)
        for n, step in enumerate(self.fitted):
            arrays[f"{n}.skops"] = np.frombuffer(step.stored, np.uint8)
            arrays[f"{n}.plugin"] = np.frombuffer(bytes.fromhex(step.plugin), np.uint8)
        return arrays

    def from_arrays(self, arrays: Mapping[str, Array]) -> Self:
        fitted = [
            StoredEstimator(arrays[f"{n}.skops"].tobytes(), arrays[f"{n}.plugin"].tobytes().hex())
            for n in range(len(self.setting))
        ]
        return replace(self, learned={"width": arrays["width"]}, fitted=fitted)


def given_to(step: Any, x: Matrix) -> Matrix:
    """Returns a copy of the rows that the step may change. It is sparse if the step takes that."""
    return dense(x) if is_sparse(x) and not accepts_sparse(step) else x.copy()


def transformed(step: Any, x: Matrix) -> Matrix:
    """Returns what a fitted step makes of the rows, as floats in an array or in sparse rows."""
    with redirect_stdout(sys.stderr):  # stdout may be CSV or JSON
        made = step.transform(given_to(step, x))
    made = as_sparse(made).astype(float) if is_sparse(made) else np.ascontiguousarray(made, float)
    name = type(step).__name__
    if made.ndim != 2 or made.shape[0] != x.shape[0] or not made.shape[1]:
        raise ValueError(
            f"{name}.transform gave the shape {made.shape} for {x.shape[0]:,} rows. It must give "
            "one row for each, with at least one feature."
        )
    if not np.isfinite(stored(made)).all():
        raise ValueError(f"{name}.transform gave NaN or an infinite value.")
    return made


TRANSFORM = Steps
