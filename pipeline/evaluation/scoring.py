"""An old import path, which goes as soon as nothing imports it."""

from pipeline.evaluation.result import Evaluation as Evaluation

__all__ = ["Evaluation"]
