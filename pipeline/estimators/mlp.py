"""`train=mlp` as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.estimators.base import Classifier, RandomState
from pipeline.learners.training import Checkpoint
from pipeline.model import Array
from pipeline.model.network import Network, log_softmax


class MultilayerPerceptron(Classifier):
    """Hidden layers and a softmax, trained one example at a time on the cross-entropy.

    All the columns are multiplied by one number, so their common scale does not matter.
    Standardise columns whose scales differ.

    Parameters
    ----------
    hidden : int or list of int, default=256
        The width of the hidden layer, or of each of several.
    activation : str, default="relu"
        "relu" or "tanh".
    learning_rate : float, default=0.02
        During `fit` it falls from this to 0. `partial_fit` takes it as it is, so lower it between
        calls with `set_params`.
    epochs : int or str, default="auto"
        Passes over the data. "auto" is enough to see 600,000 examples, and at most 200. It stops
        early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order, or else in their own.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of small ones.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        A run's `seed`: it decides the initial weights and the order.

    Attributes
    ----------
    coefs_, intercepts_
        Each layer's weights, with a column for each unit, and its biases. The last layer has a unit
        for each class.
    classes_
        The classes, sorted.
    n_iter_, n_updates_
        The passes and the updates that were made.
    stop_reason_
        "converged" after a pass with no update, or else "max_epochs".
    history_
        The learning curve of `fit`: a dict for each point.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> MultilayerPerceptron().fit(x, y).predict([[1, 1], [1, 0]]).tolist()
    ['same', 'other']
    """

    _learner = "mlp"
    _predictor_class = Network
    _may_change = Classifier._may_change | {"learning_rate"}

    def __init__(
        self,
        *,
        hidden: int | Sequence[int] = 256,
        activation: str = "relu",
        learning_rate: float = 0.02,
        epochs: int | str = "auto",
        shuffle: bool = True,
        balance: bool = False,
        log_every: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.shuffle = shuffle
        self.balance = balance
        self.log_every = log_every
        self.random_state = random_state

    def predict_proba(self, X: Any) -> Array:
        """Returns each row's probability of each class."""
        shares = np.exp(log_softmax(self._scores(X)))
        return np.asarray(shares[:, self._positive_first(np.arange(len(self.classes_)))])

    def _one_pass(self) -> Checkpoint:
        state: Any = self._trainer.state
        state.rate, state.planned = float(self.learning_rate), 0
        return super()._one_pass()

    def _set_weights(self, predictor: Network) -> None:
        layers = [predictor.hidden_weights().T, *predictor.layers[1:]]
        layers[-1] = layers[-1][:, self._positive_first(np.arange(len(self.classes_)))]
        self.coefs_, self.intercepts_ = [w[:-1] for w in layers], [w[-1] for w in layers]
