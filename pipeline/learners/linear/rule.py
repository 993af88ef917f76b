"""An old import path, which goes as soon as nothing imports it."""

from pipeline.learners.linear.learner import LinearLearner as Rule

__all__ = ["Rule"]
