"""A figure of your own: perceptron --plugin examples/my_figures.py "report.figures=[roc]"."""

from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

import pipeline


def roc(run: pipeline.Run) -> Figure:
    rows = run.predictions
    is_positive = rows["true"] == run.model.labels[0]
    false_positives, true_positives, _ = roc_curve(is_positive, rows["score"])
    figure, ax = pyplot.subplots(figsize=(3.3, 2.5), layout="constrained")
    ax.plot(false_positives, true_positives, label=f"AUC {run.metrics['test/auc']:.3f}")
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    ax.legend()
    return figure
