"""All of this project's code: a loader, a step, a classifier, a metric and a figure."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin


def image_folders(folder, size=16):
    """dataset.loader: reads a folder that has one folder of pictures for each class."""
    root = Path(__file__).parent / folder
    files = sorted(root.glob("*/*.png"))  # sorted, so that every machine gets the same rows
    if not files:
        raise FileNotFoundError(f"There are no pictures such as {root / 'CLASS' / 'NAME.png'}.")
    return np.stack([read_image(file, size) for file in files]), [f.parent.name for f in files]


def read_image(file, size=16):
    with Image.open(file) as picture:
        return np.asarray(picture.convert("L").resize((size, size)))


class Profiles(TransformerMixin, BaseEstimator):
    """features.steps: the ink in each row and column, sorted, so that position does not count."""

    def fit(self, X, y=None):
        self.side_ = round(X.shape[1] ** 0.5)  # a step gets each picture as one flat row
        return self

    def transform(self, X):
        pictures = X.reshape(len(X), self.side_, self.side_)
        return np.hstack([np.sort(pictures.sum(axis=axis)) for axis in (1, 2)])


class NearestMean:
    """train: predicts the class whose mean is nearest."""

    def __init__(self, power=2):
        self.power = power

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, X):
        distances = [(np.abs(X - mean) ** self.power).sum(axis=1) for mean in self.means_]
        return self.classes_[np.argmin(distances, axis=0)]


def worst_recall(y_true, y_pred):
    """report.metrics: the share of rows that are right, in the class where that is lowest."""
    return min(np.mean(y_pred[y_true == label] == label) for label in np.unique(y_true))


def recall_by_class(run):
    """report.figures: the share of each class's test rows that are right."""
    rows = run.predictions
    recall = (rows["true"] == rows["predicted"]).groupby(rows["true"]).mean()
    figure = Figure(figsize=(5, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar(recall.index.astype(str), recall)
    axes.set(ylabel="recall on the test rows", ylim=(0, 1))
    return figure
