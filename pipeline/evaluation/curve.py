"""An old import path, which goes as soon as nothing imports it."""

from pipeline.learners.training import Point as Point
from pipeline.learners.training import Training as Training
from pipeline.learners.training import train_with_curve as follow

__all__ = ["Point", "Training", "follow"]
