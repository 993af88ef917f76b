"""The learners as scikit-learn classifiers, with no tracking. `base.py` has `fit` and `predict`.

scikit-learn wants an `__init__` that only stores its arguments, which is what `dataclass` writes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.estimators.base import Classifier, RandomState
from pipeline.learners.training import Checkpoint
from pipeline.model import Array
from pipeline.model.kernel import SupportVectors
from pipeline.model.linear import Linear
from pipeline.model.network import Network, log_softmax


@dataclass(kw_only=True, repr=False, eq=False)
class Perceptron(Classifier):
    """The perceptron. With more than two classes it trains one for each class (one-vs-rest).

    A row `x` has the score `z = w·x + b`, and the target `t`, which is +1 or −1. Of two classes,
    `classes_[1]` is the positive one, and a score of exactly 0 predicts it.

    The features are not scaled, so consider a `StandardScaler`. A SciPy sparse matrix stays
    sparse, and gives exactly the weights that its dense form would.

    Parameters
    ----------
    learning_rate : float, default=1.0
        A mistake adds `learning_rate · t · x` to the weights.
    epochs : int, default=10
        Passes over the data. It stops early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order. Otherwise they keep their order.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of rare ones.
    keep : str, default="last"
        Which weights to predict with: the "last", their "average" over all the examples seen, or
        the "best" by training accuracy after each pass. "best" rules out `partial_fit`.
    margin : float, default=0.0
        A correct row also makes an update if `t · z` is below this.
    init : str or list of float, default="zeros"
        The initial weights: "zeros", "random", or a list of them with the bias last.
    init_scale : float, default=0.01
        The standard deviation of random initial weights.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        The seed of the initial weights and of the shuffling.

    Attributes
    ----------
    coef_, intercept_
        The weights and the bias of each perceptron.
    classes_
        The classes, sorted.
    n_iter_, n_updates_
        The numbers of passes and of updates that were made.
    stop_reason_
        "converged" after a pass with no update, or else "max_epochs".
    history_
        The learning curve of `fit`, as a dict for each point. It is empty without `log_every`.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"]
    >>> model = Perceptron(epochs=20).fit(x, y)
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.stop_reason_
    (['yes', 'no'], 'converged')
    """

    _learner_name = "classic"
    _predictor_class = Linear
    _takes_sparse = True

    learning_rate: float = 1.0
    epochs: int = 10
    shuffle: bool = True
    balance: bool = False
    keep: str = "last"
    margin: float = 0.0
    init: str | Sequence[float] = "zeros"
    init_scale: float = 0.01
    log_every: int | None = None
    random_state: RandomState = 0

    def _set_weights(self, predictor: Linear) -> None:
        weights = predictor.class_weights()
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]


@dataclass(kw_only=True, repr=False, eq=False)
class KernelPerceptron(Classifier):
    """The kernel perceptron. With more than two classes it trains one for each (one-vs-rest).

    A row's score `z` is a weighted sum of its kernel values with the support vectors. Its target
    `t` is +1 or −1, and of two classes `classes_[1]` is the positive one.

    The features are not scaled, so consider a `StandardScaler`. It is fastest on `uint8`.

    Parameters
    ----------
    kernel : str, default="poly"
        "poly" is `(gamma · x·y + 1) ** degree`, scaled above degree 1 so that a row and itself give
        1. "rbf" is `exp(−gamma · |x − y|²)`.
    degree : int, default=7
        The degree of "poly". 1 is the plain dot product, which makes the mistakes of `Perceptron`.
    gamma : float or str, default="auto"
        "auto" is 1 for "poly". For "rbf" it is 2 divided by the total variance of the rows of
        `fit`, or of the first `partial_fit`.
    margin : float, default=0.3
        A correct row also makes an update if `t · z` is below this.
    learning_rate : float, default=1.0
        An update adds `learning_rate · t` to its row's dual coefficient.
    epochs : int or str, default="auto"
        Passes over the data. "auto" is enough to see 180,000 examples, and at most 20. It stops
        early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order. Otherwise they keep their order.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of rare ones.
    keep : str, default="average"
        Which weights to predict with: the "last", their "average" over all the examples seen, or
        the "best" by training accuracy after each pass. "best" rules out `partial_fit`.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        The seed of the shuffling.

    Attributes
    ----------
    support_vectors_
        The rows that made an update.
    dual_coef_
        The weight of each support vector, in a row for each perceptron.
    classes_
        The classes, sorted.
    n_iter_, n_updates_
        The numbers of passes and of updates that were made.
    stop_reason_
        "converged" after a pass with no update, or else "max_epochs".
    history_
        The learning curve of `fit`, as a dict for each point. It is empty without `log_every`.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> KernelPerceptron().fit(x, y).predict([[1, 1], [1, 0]]).tolist()
    ['same', 'other']
    """

    _learner_name = "kernel"
    _predictor_class = SupportVectors

    kernel: str = "poly"
    degree: int = 7
    gamma: float | str = "auto"
    margin: float = 0.3
    learning_rate: float = 1.0
    epochs: int | str = "auto"
    shuffle: bool = True
    balance: bool = False
    keep: str = "average"
    log_every: int | None = None
    random_state: RandomState = 0

    def _set_weights(self, predictor: SupportVectors) -> None:
        self.support_vectors_ = predictor.vectors
        self.dual_coef_ = predictor.rescaled(predictor.votes.T)


@dataclass(kw_only=True, repr=False, eq=False)
class MultilayerPerceptron(Classifier):
    """A neural network with a softmax output, trained one example at a time on the cross-entropy.

    All the columns are multiplied by one number, so their common scale does not matter.
    Standardise columns whose scales differ.

    Parameters
    ----------
    hidden : int or list of int, default=256
        The width of the hidden layer, or of each of several.
    activation : str, default="relu"
        "relu" or "tanh".
    learning_rate : float, default=0.02
        During `fit` the rate falls from this value to 0. `partial_fit` keeps it constant, so lower
        it between calls with `set_params`.
    epochs : int or str, default="auto"
        Passes over the data. "auto" is enough to see 600,000 examples, and at most 200. It stops
        early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order. Otherwise they keep their order.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of rare ones.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        The seed of the initial weights and of the shuffling.

    Attributes
    ----------
    coefs_, intercepts_
        Each layer's weights, with a column for each unit, and its biases. The last layer has a unit
        for each class.
    classes_
        The classes, sorted.
    n_iter_, n_updates_
        The numbers of passes and of updates that were made.
    stop_reason_
        "converged" after a pass with no update, or else "max_epochs".
    history_
        The learning curve of `fit`, as a dict for each point. It is empty without `log_every`.

    Examples
    --------
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> MultilayerPerceptron().fit(x, y).predict([[1, 1], [1, 0]]).tolist()
    ['same', 'other']
    """

    _learner_name = "mlp"
    _predictor_class = Network
    _may_change = Classifier._may_change | {"learning_rate"}

    hidden: int | Sequence[int] = 256
    activation: str = "relu"
    learning_rate: float = 0.02
    epochs: int | str = "auto"
    shuffle: bool = True
    balance: bool = False
    log_every: int | None = None
    random_state: RandomState = 0

    def predict_proba(self, X: Any) -> Array:
        """Returns each row's probability of each class."""
        probabilities = np.exp(log_softmax(self._scores(X)))
        return np.asarray(probabilities[:, self._swap_if_binary(np.arange(len(self.classes_)))])

    def _one_pass(self) -> Checkpoint:
        state: Any = self._trainer.state
        state.rate, state.planned = float(self.learning_rate), 0
        return super()._one_pass()

    def _set_weights(self, predictor: Network) -> None:
        layers = [predictor.hidden_weights().T, *predictor.layers[1:]]
        layers[-1] = layers[-1][:, self._swap_if_binary(np.arange(len(self.classes_)))]
        self.coefs_, self.intercepts_ = [w[:-1] for w in layers], [w[-1] for w in layers]
