"""A metric of your own. Try it with:

perceptron --plugin examples/my_metric.py "report.metrics=[worst_recall]"
"""

import numpy as np


def worst_recall(y_true, y_pred):
    """The share of rows that are right, in the class where that share is lowest."""
    return min(np.mean(y_pred[y_true == label] == label) for label in np.unique(y_true))
