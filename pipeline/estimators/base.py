"""The base of the three classifiers. A subclass names a learner, and takes that learner's keys."""

from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline import learners
from pipeline.config.learner import EpochLearner
from pipeline.datasets.data import Examples
from pipeline.estimators.sparse_rows import dense_if_it_fits, from_user, is_plainly_valid
from pipeline.learners.training import Checkpoint, checked_finite, train, train_with_curve
from pipeline.model import Array
from pipeline.model.predictor import Predictor, decide
from pipeline.model.sparse import as_sparse, is_sparse
from pipeline.validation import validate_section

# The compiled code reads these types without a copy. Any other is converted to float64.
ARRAY_FORMAT = {"dtype": [np.float64, np.float32, np.uint8], "order": "C", "accept_sparse": True}

RandomState = int | np.random.RandomState | None


def _has_partial_fit(classifier: "Classifier") -> bool:
    """`keep="best"` chooses by the accuracy on all the rows, which `partial_fit` never has."""
    return getattr(classifier, "keep", None) != "best"


def _from_format_2(arrays: dict[str, Any]) -> dict[str, Any]:
    """Converts the predictor of a model stored in format 2 to the form that `arrays()` gives."""
    if "layers" in arrays:
        layers = {f"layer_{number}": w for number, w in enumerate(arrays["layers"])}
        return layers | {"tanh": arrays["is_tanh"], "gain": arrays["gain"]}
    if "kernel" in arrays:
        return arrays | {"kernel": np.array(arrays["kernel"][:2], np.float64)}
    return arrays


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Trains one of the learners through scikit-learn's interface."""

    _learner_name: ClassVar[str]  # a value of `train.name`
    _predictor_class: ClassVar[type[Predictor]]
    _takes_sparse: ClassVar[bool] = False
    # These arguments may change between two calls of `partial_fit`.
    _may_change: ClassVar[set[str]] = {"epochs", "shuffle", "balance", "log_every"}

    random_state: RandomState

    def fit(self, X: Any, y: Any) -> Self:
        """Trains from the start on the rows `X`, whose classes are `y`."""
        learner = self._learner()
        only_learns = not learner.log_every and _has_partial_fit(self)  # it scores no rows
        X = self._convert_sparse(X, any_order=only_learns)
        is_checked = is_plainly_valid(X, y)
        X, y = validate_data(self, X, y, skip_check_array=is_checked, **ARRAY_FORMAT)
        if not is_checked:
            check_classification_targets(y)
        examples = self._start_training(learner, X, y, y)
        if learner.log_every:
            training = train_with_curve(self._trainer.checkpoints(), learner, examples, None)
            self.history_ = [{"step": point.step, **point.metrics} for point in training.curve]
            return self._finish(training.last)
        # Only the last checkpoint is used, so a linear learner need not copy its weights earlier.
        checkpoints = self._trainer.checkpoints(keeps_each_pass=self._learner_name != "classic")
        return self._finish(train(checkpoints).last)

    @available_if(_has_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Makes one more pass, over these rows. The first call needs all the `classes`."""
        learner, is_first = self._learner(), not hasattr(self, "n_iter_")
        X, y = validate_data(self, self._convert_sparse(X), y, reset=is_first, **ARRAY_FORMAT)
        check_classification_targets(y)
        if is_first:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._start_training(learner, X, y, classes)
        elif not hasattr(self, "_trainer"):
            raise ValueError(
                "This model was loaded from a skops file, which lacks the training state that "
                "partial_fit needs. Save it with pickle, or call fit to start again."
            )
        else:
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(f"classes must stay as in the first call: {self.classes_}.")
            changed = {key for key, _ in set(learner) - set(self._trainer.learner)}
            if changed := changed - self._may_change:
                raise ValueError(
                    f"{min(changed)} can't change between calls of partial_fit. Call fit to "
                    "start again."
                )
            if is_sparse(self._trainer.state.examples.x):  # the first call chose the form
                X = X if is_sparse(X) else as_sparse(X)
            elif is_sparse(X):
                X = dense_if_it_fits(X, "A training that began on dense rows")
            self._trainer.learner, self._trainer.state.examples = learner, self._examples(X, y)
        return self._finish(self._one_pass())

    def decision_function(self, X: Any) -> Array:
        """Returns each row's score for each class or, with two classes, for `classes_[1]`."""
        z = self._scores(X)  # this comes first, because it checks that the model is fitted
        z = self._predictor.rescaled(z)
        return z[:, 0] if len(self.classes_) == 2 else z

    def predict(self, X: Any) -> Array:
        """Returns each row's class."""
        index = self._swap_if_binary(decide(self._scores(X)))
        return np.asarray(self.classes_[index])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _convert_sparse(self, X: Any, any_order: bool = False) -> Any:
        """Returns a sparse matrix as the learner takes it, and anything else as it is."""
        if not is_sparse(X):
            return X
        if self._takes_sparse:
            return from_user(X, any_order)
        return dense_if_it_fits(X, type(self).__name__)

    def __getstate__(self) -> dict[str, Any]:
        """Returns the attributes as plain data, so that a stored model names no class of ours."""
        state = {name: value for name, value in vars(self).items() if name != "_trainer"}
        if "_predictor" in state:
            state["_predictor"] = state["_predictor"].arrays()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(arrays := state.get("_predictor"), dict):
            self._predictor = self._predictor_class.from_arrays(_from_format_2(arrays), 1.0)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """A pickle or a copy keeps every attribute as it is, so that `partial_fit` can go on."""
        return *super().__reduce_ex__(protocol)[:2], vars(self)

    def _learner(self) -> EpochLearner:
        """Returns the learner whose keys have this classifier's arguments as their values."""
        kind = learners.named(self._learner_name)
        keys = {key: value for key, value in vars(self).items() if key in kind.model_fields}
        learner = validate_section(kind, type(self).__name__, {"name": self._learner_name, **keys})
        assert isinstance(learner, EpochLearner)
        return learner.for_data(has_text=False)

    def _start_training(self, learner: EpochLearner, X: Array, y: Array, classes: Any) -> Examples:
        """Starts a new training, and returns its examples."""
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise ValueError("Training needs two classes or more, but y has one class.")
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        examples = self._examples(X, y)
        self.__dict__.pop("_trainer", None)  # the new training can use the old one's memory
        self._trainer, self.history_ = learner.begin(examples, len(self.classes_), int(seed)), []
        return examples

    def _examples(self, X: Array, y: Array) -> Examples:
        index = np.searchsorted(self.classes_, y).clip(max=len(self.classes_) - 1)
        if (is_new := self.classes_[index] != y).any():
            raise ValueError(f"y has {y[is_new][0]}, which is not among the classes.")
        return Examples(X, self._swap_if_binary(index).astype(np.int32), 1.0)

    def _one_pass(self) -> Checkpoint:
        return self._trainer.make_pass(planned=0, is_last=True)

    def _finish(self, last: Checkpoint) -> Self:
        """Sets the fitted attributes, and drops the reference to the user's rows."""
        state = self._trainer.state
        state.examples = Examples(state.examples.x[:0].copy(), np.empty(0, np.int32), 1.0)
        self.n_iter_, self.n_updates_ = last.position, last.updates
        self.stop_reason_, self._predictor = last.stop_reason, last.predictor
        self._set_weights(last.predictor)
        return self

    def _set_weights(self, predictor: Any) -> None:
        """Sets the fitted attributes that only this subclass has, such as `coef_`."""

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "n_iter_")
        X = validate_data(self, self._convert_sparse(X), reset=False, **ARRAY_FORMAT)
        return checked_finite(self._predictor.scores(X))

    def _swap_if_binary(self, index: Array) -> Array:
        """Converts class indices either way. The positive class is 1 in scikit-learn, 0 here."""
        return 1 - index if len(self.classes_) == 2 else index
