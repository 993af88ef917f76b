"""A trained model: an encoding, the transforms, a predictor and the classes.

This package imports nothing else of the project. Every MLflow model carries a copy of it, and so
predicts exactly as its run did, on a machine without Perceptron Lab.
"""

from pathlib import Path

from .encoding import Array
from .model import FORMAT_VERSION, Model

__all__ = ["FORMAT_VERSION", "Array", "Model"]


def _load_pyfunc(path: str) -> Model:
    """MLflow calls this function to load the model."""
    return Model.from_bytes(Path(path).read_bytes())
