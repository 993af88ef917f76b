"""Make the bundled sample: the first 500 training and 100 test images of each MNIST digit."""

import numpy as np

from pipeline.datasets import mnist
from pipeline.datasets.disk import stamp
from pipeline.model import Array


def first(labels: Array, count: int) -> Array:
    return np.sort(np.concatenate([np.flatnonzero(labels == digit)[:count] for digit in range(10)]))


if __name__ == "__main__":
    x_train, y_train, x_test, y_test = mnist.read("mnist", stamp(mnist.fetch("mnist")))
    train, test = first(y_train, 500), first(y_test, 100)
    np.savez_compressed(
        mnist.SAMPLE,
        x_train=x_train[train],
        y_train=y_train[train],
        x_test=x_test[test],
        y_test=y_test[test],
    )
