"""The features that are made from encoded columns."""

import numpy as np

from .encoding import Array


def expand(x: Array, unit: float, degree: int) -> tuple[Array, float]:
    """Add products of features up to `degree`. Also gives the value that now stands for 1."""
    if degree == 1:
        return x, unit
    from sklearn.preprocessing import PolynomialFeatures

    products = PolynomialFeatures(degree, include_bias=False)
    with np.errstate(over="ignore", invalid="ignore"):  # the scores are checked
        return np.asarray(products.fit_transform(x.astype(np.float64) / unit)), 1.0
