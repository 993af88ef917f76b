"""`features.degree`: polynomial features, which are the products of columns up to that degree."""

import math

import numpy as np

from .encoding import Array
from .transform import Inputs, Transform


class Polynomial(Transform):
    packages = ("scikit-learn",)
    keeps_columns = True
    if_too_wide = "Choose a lower degree."

    def check(self, data_name: str) -> None:
        if not (isinstance(self.setting, int) and self.setting >= 1):
            raise ValueError("features.degree should be a whole number of at least 1.")

    def apply(self, x: Array) -> Array:
        from sklearn.preprocessing import PolynomialFeatures

        products = PolynomialFeatures(self.setting, include_bias=False)
        with np.errstate(over="ignore", invalid="ignore"):  # overflow is found later, in the scores
            return np.asarray(products.fit_transform(x.astype(np.float64) / self.inputs.unit))

    def width(self, columns: int) -> int:
        return math.comb(columns + self.setting, self.setting) - 1

    @property
    def outputs(self) -> Inputs:
        return Inputs(unit=1.0, image=None)


TRANSFORM = Polynomial
