"""A trained model: an encoding, the transforms, a predictor and the classes.

This package imports nothing else of the project. Every MLflow model carries a copy of it, and so
predicts exactly as its run did, on a machine without Perceptron Lab.
"""

from pathlib import Path

from .encoding import Array
from .model import FORMAT_VERSION, Model

__all__ = ["FORMAT_VERSION", "Array", "Model"]


def _load_pyfunc(path: str) -> object:
    """MLflow calls this function to load the model."""
    from .served import Served  # this imports MLflow and pandas, which is slow

    return Served(Model.from_bytes(Path(path).read_bytes()))
