"""Make the bundled sample: the first 500 training and 100 test images of each MNIST digit."""

import numpy as np

from pipeline.datasets.sources import mnist
from pipeline.model import Array


def first(labels: Array, count: int) -> Array:
    return np.sort(np.concatenate([np.flatnonzero(labels == digit)[:count] for digit in range(10)]))


if __name__ == "__main__":
    images = mnist.read("mnist")
    train, test = first(images.y_train, 500), first(images.y_test, 100)
    np.savez_compressed(
        mnist.SAMPLE,
        x_train=images.x_train[train],
        y_train=images.y_train[train],
        x_test=images.x_test[test],
        y_test=images.y_test[test],
    )
