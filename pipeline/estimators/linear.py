"""`train=classic`, `averaged` and `pocket` as a scikit-learn classifier."""

from pipeline.estimators.base import Classifier, RandomState
from pipeline.model.linear import Linear


class Perceptron(Classifier):
    """A perceptron, or with more than two classes one for each against the rest.

    Nothing is scaled. Of two classes the later one is positive, and a score of exactly 0
    predicts it.

    Parameters
    ----------
    learning_rate : float, default=1.0
        A mistake adds `learning_rate · t · x` to the weights.
    epochs : int, default=10
        Passes over the data. It stops early after a pass with no update.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order, or else in their own.
    balance : bool, default=False
        Whether each pass shows every class equally often, by repeating the rows of small ones.
    keep : str, default="last"
        "last"; "average", over all the examples seen; or "best", by training accuracy after each
        pass, which rules out `partial_fit`.
    margin : float, default=0.0
        Also update when `t · z` is below this.
    init : str, default="zeros"
        The initial weights: "zeros" or "random".
    init_scale : float, default=0.01
        The deviation of random initial weights.
    log_every : int or None, default=None
        Passes between the points of `history_`. With None, no curve is measured.
    random_state : int, RandomState or None, default=0
        A run's `seed`: it decides the initial weights and the order.

    Attributes
    ----------
    coef_, intercept_
        The weights and the bias of each perceptron.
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
    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"]
    >>> model = Perceptron(epochs=20).fit(x, y)
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.stop_reason_
    (['yes', 'no'], 'converged')
    """

    _learner = "classic"
    _predictor_class = Linear

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        epochs: int = 10,
        shuffle: bool = True,
        balance: bool = False,
        keep: str = "last",
        margin: float = 0.0,
        init: str = "zeros",
        init_scale: float = 0.01,
        log_every: int | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.shuffle = shuffle
        self.balance = balance
        self.keep = keep
        self.margin = margin
        self.init = init
        self.init_scale = init_scale
        self.log_every = log_every
        self.random_state = random_state

    def _set_weights(self, predictor: Linear) -> None:
        weights = predictor.class_weights()
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
