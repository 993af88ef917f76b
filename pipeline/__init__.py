"""Perceptron Lab: repeatable perceptron experiments.

The public names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.api import BadInput, Run, Sweep, load_model, results, run, sweep
    from pipeline.estimators import KernelPerceptron, MultilayerPerceptron, Perceptron

__version__ = "0.3.0"
__all__ = [
    "BadInput",
    "KernelPerceptron",
    "MultilayerPerceptron",
    "Perceptron",
    "Run",
    "Sweep",
    "load_model",
    "results",
    "run",
    "sweep",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    home = "pipeline.estimators" if name.endswith("Perceptron") else "pipeline.api"
    return getattr(import_module(home), name)
