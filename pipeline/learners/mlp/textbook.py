"""The multilayer perceptron, as a textbook gives it. Read `linear/textbook.py` first.

A layer is a matrix with a column for each unit, and each unit is a perceptron whose step has been
replaced by a function with a slope. The slope tells how each weight moves the loss.

Runs use a compiled twin, `fast.py`, which also scales the inputs and lowers the rate as it goes.
The tests compare that twin with this file, and this file with a numerical gradient.

>>> random = np.random.RandomState(0)
>>> layers = [random.normal(size=(2 + 1, 8)), random.normal(size=(8 + 1, 2))]
>>> xor = [([0, 0], 0), ([0, 1], 1), ([1, 0], 1), ([1, 1], 0)]
>>> for x, y in xor * 100:
...     learn(layers, x, y, learning_rate=0.1, activation="tanh")
>>> [int(forward(layers, x, "tanh")[-1].argmax()) for x, _ in xor]
[0, 1, 1, 0]
"""

import numpy as np

from pipeline.learners.linear.textbook import augment
from pipeline.model import Array


def forward(layers: list[Array], x: Array, activation: str) -> list[Array]:
    """Returns the input of each layer, and then the probability of each class."""
    values = [x]
    for w in layers[:-1]:
        z = augment(values[-1]) @ w
        values.append(np.tanh(z) if activation == "tanh" else np.maximum(z, 0))
    z = augment(values[-1]) @ layers[-1]
    odds = np.exp(z - z.max())
    return [*values, odds / odds.sum()]  # the softmax


def loss(layers: list[Array], x: Array, y: int, activation: str) -> float:
    """Returns the cross-entropy, which is near 0 if the class `y` gets a probability near 1."""
    return float(-np.log(forward(layers, x, activation)[-1][y]))


def gradient(layers: list[Array], x: Array, y: int, activation: str) -> list[Array]:
    """Backpropagation. `delta` is the loss's derivative with respect to each weighted sum."""
    *values, probabilities = forward(layers, x, activation)
    delta = probabilities - (np.arange(len(probabilities)) == y)
    gradients: list[Array] = []
    for w, inputs in zip(reversed(layers), reversed(values), strict=True):
        gradients.insert(0, np.outer(augment(inputs), delta))
        derivative = 1 - np.square(inputs) if activation == "tanh" else np.greater(inputs, 0)
        delta = (w[:-1] @ delta) * derivative
    return gradients


def learn(layers: list[Array], x: Array, y: int, learning_rate: float, activation: str) -> None:
    """Trains on one example `x` of the class `y`, by one step of gradient descent."""
    for w, layer_gradient in zip(layers, gradient(layers, x, y, activation), strict=True):
        w -= learning_rate * layer_gradient
