"""`train=kernel` as a scikit-learn classifier."""

from pipeline.estimators.base import Classifier, RandomState
from pipeline.model.kernel import SupportVectors


class KernelPerceptron(Classifier):
    """A perceptron in its dual form, or with more than two classes one for each against the rest.

    Nothing is scaled. Of two classes the later one is positive. It is fastest on `uint8`.

    Parameters
    ----------
    kernel : str, default="poly"
        "poly" is `(gamma · x·y + 1) ** degree`, scaled above degree 1 so that a row and itself give
        1. "rbf" is `exp(−gamma · |x − y|²)`.
    degree : int, default=7
        Of "poly". 1 is the plain dot product, which makes the mistakes of `Perceptron`.
    gamma : float or str, default="auto"
        "auto" is 1 for "poly", and for "rbf" 2 over the total variance of the first rows that it is
        given.
    margin : float, default=0.3
        Also update when `t · z` is below this.
    learning_rate : float, default=1.0
        An update adds `learning_rate · t` to its row's vote.
    epochs : int or str, default="auto"
        Passes over the data. "auto" is enough to see 180,000 examples, and at most 20. It stops
        early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order, or else in their own.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of small ones.
    keep : str, default="average"
        "last"; "average", over all the examples seen; or "best", by training accuracy after each
        pass, which rules out `partial_fit`.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        A run's `seed`: it decides the order.

    Attributes
    ----------
    support_vectors_
        The rows that made an update.
    dual_coef_
        Their votes: a row for each perceptron.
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
    >>> KernelPerceptron().fit(x, y).predict([[1, 1], [1, 0]]).tolist()
    ['same', 'other']
    """

    _learner = "kernel"
    _predictor_class = SupportVectors

    def __init__(
        self,
        *,
        kernel: str = "poly",
        degree: int = 7,
        gamma: float | str = "auto",
        margin: float = 0.3,
        learning_rate: float = 1.0,
        epochs: int | str = "auto",
        shuffle: bool = True,
        balance: bool = False,
        keep: str = "average",
        log_every: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.margin = margin
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.shuffle = shuffle
        self.balance = balance
        self.keep = keep
        self.log_every = log_every
        self.random_state = random_state

    def _set_weights(self, predictor: SupportVectors) -> None:
        self.support_vectors_ = predictor.vectors
        self.dual_coef_ = predictor.rescaled(predictor.votes.T)
