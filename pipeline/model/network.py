"""The multilayer perceptron's predictor: hidden layers, and an output unit for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from .encoding import Array
from .estimates import Estimate, estimate
from .maths import product, tanh
from .predictor import Predictor

TANH_ERROR = 2.0**-18  # NumPy's tanh and ours are each within 2⁻²² of the true one, in float32


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    """A layer is float32: a column for each unit, a row for each input, and the biases last."""

    kind = "network"

    layers: tuple[Array, ...]
    is_tanh: bool  # if not, the activation is ReLU
    gain: float  # multiplies the features on their way in
    unit: float = 1.0

    def scores(self, x: Array) -> Array:
        """Returns the outputs before the softmax or, for two classes, their difference."""
        z = self.outputs(x).astype(np.float64)
        with np.errstate(invalid="ignore"):  # overflow is found later, by the caller
            return z[:, :1] - z[:, 1:] if z.shape[1] == 2 else z

    def outputs(self, x: Array) -> Array:
        values = self._inputs(x)
        for w in self.layers[:-1]:
            sums = product(values, w[:-1]) + w[-1]
            values = tanh(sums) if self.is_tanh else np.maximum(sums, 0)
        return np.asarray(product(values, self.layers[-1][:-1]) + self.layers[-1][-1])

    def estimate(self, x: Array) -> Estimate:
        """Estimates `outputs`. Neither activation moves two sums further apart than they were."""
        z, error = estimate(self._inputs(x), self.layers[0][:-1], self.layers[0][-1])
        for w in self.layers[1:]:
            values = np.tanh(z, out=z) if self.is_tanh else np.maximum(z, 0, out=z)
            distance = (error + self.is_tanh * TANH_ERROR) * values.shape[1] ** 0.5
            z, error = estimate(values, w[:-1], w[-1], distance)
        return Estimate(z, error)

    def _inputs(self, x: Array) -> Array:
        """Returns `x · gain`, computed in float64 and then rounded to float32."""
        return np.multiply(x, self.gain, dtype=np.float64, out=np.empty_like(x, np.float32))

    def hidden_weights(self) -> Array:
        weights = self.layers[0].T.astype(np.float64)
        weights[:, :-1] *= self.gain * self.unit
        return weights

    def arrays(self) -> dict[str, Array]:
        layers = {f"layer_{number}": w for number, w in enumerate(self.layers)}
        return layers | {"tanh": np.array(self.is_tanh), "gain": np.array(self.gain)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], unit: float) -> Self:
        depth = sum(name.startswith("layer_") for name in arrays)
        layers = tuple(arrays[f"layer_{number}"] for number in range(depth))
        return cls(layers, bool(arrays["tanh"]), float(arrays["gain"]), unit)


def log_softmax(z: Array) -> Array:
    """Returns the logarithm of each class's probability, from a network's scores."""
    if z.shape[1] == 1:
        z = np.hstack([z, np.zeros_like(z)])
    z = z - z.max(axis=1, keepdims=True)
    return np.asarray(z - np.log(np.exp(z).sum(axis=1, keepdims=True)))
