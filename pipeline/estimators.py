"""The kernel as a scikit-learn classifier."""

from collections import deque
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.datasets.data import Examples
from pipeline.evaluation.curve import follow
from pipeline.learners.checkpoint import finite
from pipeline.learners.passes import Passes
from pipeline.model import Array
from pipeline.model.predictor import decide
from pipeline.validation import validate_section

# The kernel reads these as they are, and anything else as the first.
AS_THEY_ARE = {"dtype": [np.float64, np.float32, np.uint8], "order": "C"}


class Perceptron(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A perceptron, or with more than two classes one for each against the rest.

    The arguments are the keys of `train=classic`, and `random_state` is a run's `seed`. Nothing
    is scaled. Of two classes the later one is positive, and a score of exactly 0 predicts it.

    Fitting sets `classes_`, `coef_`, `intercept_`, `n_iter_` (passes), `n_updates_`,
    `stop_reason_`, and `history_`: the learning curve, measured only if `log_every` is given.

    >>> x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "no", "no", "yes"]
    >>> model = Perceptron(epochs=20).fit(x, y)
    >>> model.predict([[1, 1], [1, 0]]).tolist(), model.stop_reason_
    (['yes', 'no'], 'converged')
    """

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        epochs: int = 10,
        shuffle: bool = True,
        keep: str = "last",
        margin: float = 0.0,
        init: str = "zeros",
        init_scale: float = 0.01,
        log_every: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.shuffle = shuffle
        self.keep = keep
        self.margin = margin
        self.init = init
        self.init_scale = init_scale
        self.log_every = log_every
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        settings = {key: getattr(self, key) for key in _RULE_KEYS}
        rule = validate_section(Passes, "Perceptron", {"name": "classic", **settings})
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        X, y = validate_data(self, X, y, **AS_THEY_ARE)
        check_classification_targets(y)
        self.classes_, index = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs two classes or more, but y has one class.")

        examples = Examples(X, self._positive_first(index).astype(np.int32), 1.0)
        training = rule.checkpoints(examples, len(self.classes_), int(seed))
        if rule.log_every:
            followed = follow(training, rule, examples, None)
            last, curve = followed.last, followed.curve
        else:
            last, curve = deque(training, maxlen=1)[0], []

        self._predictor = last.predictor
        weights = last.predictor.class_weights()
        assert weights is not None
        self.coef_, self.intercept_ = weights[:, :-1], weights[:, -1]
        self.n_iter_, self.n_updates_ = last.position, last.updates
        self.stop_reason_ = last.stop_reason
        self.history_ = [{"step": point.step, **point.metrics} for point in curve]
        return self

    def decision_function(self, X: Any) -> Array:
        z = self._scores(X)
        z = self._predictor.rescaled(z)
        return z[:, 0] if len(self.classes_) == 2 else z

    def predict(self, X: Any) -> Array:
        index = self._positive_first(decide(self._scores(X)))
        return np.asarray(self.classes_[index])

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **AS_THEY_ARE)
        return finite(self._predictor.scores(X))

    def _positive_first(self, index: Array) -> Array:
        """Between scikit-learn's order of two classes and the kernel's, either way."""
        return 1 - index if len(self.classes_) == 2 else index


_RULE_KEYS = set(Passes.model_fields) - {"name"}
