"""The learners as scikit-learn classifiers, with no tracking."""

from pipeline.estimators.kernel import KernelPerceptron
from pipeline.estimators.linear import Perceptron
from pipeline.estimators.mlp import MultilayerPerceptron

__all__ = ["KernelPerceptron", "MultilayerPerceptron", "Perceptron"]
