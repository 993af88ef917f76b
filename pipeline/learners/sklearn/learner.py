"""`train=sklearn`: one of scikit-learn's classifiers, or one from the user's plugin."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from pipeline.config import MAX_POINTS, classes
from pipeline.config.keys import Text
from pipeline.config.learner import Learner, should_be
from pipeline.datasets.data import Examples, random_stream
from pipeline.external.running import estimator_code, fit_interruptibly, reload_plugin
from pipeline.external.storing import Serialiser, checked_rows
from pipeline.learners.sklearn import one_vs_rest
from pipeline.learners.training import Checkpoint, report_progress
from pipeline.model import Array
from pipeline.model.estimator import accepts_sparse, placeholder, with_secrets
from pipeline.model.predictor import decide
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput

# Any of these arguments gives the number of calls of `partial_fit`.
EPOCH_ARGUMENTS = (
    "epochs",
    "n_epochs",
    "num_epochs",
    "max_epochs",
    "passes",
    "n_passes",
    "max_iter",
    "n_iter",
    "n_iters",
    "iterations",
    "n_iterations",
)
PASSES = 10  # the number of calls for a class that has none of those arguments

SVMS = ("SVC", "NuSVC")
SGD = ("SGDClassifier", "Perceptron")
MLP = ("MLPClassifier",)
# Each entry has classifiers, an argument, a second argument, and the values of the second with
# which the first has an effect.
CONDITIONAL_ARGUMENTS = (
    (SVMS, "degree", "kernel", ("poly",)),
    (SVMS, "gamma", "kernel", ("rbf", "poly", "sigmoid")),
    (SVMS, "coef0", "kernel", ("poly", "sigmoid")),
    (SGD, "l1_ratio", "penalty", ("elasticnet",)),
    ((*SGD, *MLP), "validation_fraction", "early_stopping", (True,)),
    (("Perceptron",), "alpha", "penalty", ("l1", "l2", "elasticnet")),
    (MLP, "momentum", "solver", ("sgd",)),
    (MLP, "learning_rate", "solver", ("sgd",)),
    (MLP, "learning_rate_init", "solver", ("sgd", "adam")),
    (MLP, "batch_size", "solver", ("sgd", "adam")),
    (("LabelPropagation", "LabelSpreading"), "gamma", "kernel", ("rbf",)),
    (("LabelPropagation", "LabelSpreading"), "n_neighbors", "kernel", ("knn",)),
)
# These classifiers use their `random_state` only if this argument has one of these values.
RANDOM_ONLY_WITH = {
    **dict.fromkeys(SVMS, ("probability", (True,))),
    "LogisticRegression": ("solver", ("sag", "saga", "liblinear")),
    "RidgeClassifier": ("solver", ("sag", "saga")),
}


class SklearnLearner(Learner):
    """A classifier of scikit-learn or of your plugin. See classifiers.md."""

    is_exact = False

    estimator: Text
    """The name of a classifier of scikit-learn or of your plugin. `train=SVC` is short for
    `train=sklearn train.estimator=SVC`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The classifier's arguments, as in `train.params.C=10`. Each is a number, a word, `null`, or a
    list of those."""
    one_vs_rest: Annotated[bool | Literal["auto"], should_be("auto, true or false")] = False
    """Whether one copy of the classifier is trained for each class against the rest. `auto` does so
    if a plugin's classifier can only learn two classes."""
    in_plugin: bool = False
    """Whether the classifier is your plugin's, although scikit-learn has one of the same name."""

    _stored_secrets: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("params")
    @classmethod
    def _only_plain_values(cls, params: dict[str, Any]) -> dict[str, Any]:
        return classes.plain_arguments(params, "train.params")

    def unused_keys(self) -> list[str]:
        switched_off = [key for key in ("one_vs_rest", "in_plugin") if not getattr(self, key)]
        return [*super().unused_keys(), *switched_off]

    @model_validator(mode="after")
    def _without_secrets(self) -> Self:
        """A config of format 2 may hold a secret. It is still used, but is never stored again."""
        for name, value in self.params.items():
            if found := secrets.found_in(name, value):
                self.params[name] = secrets.masked(value, found)
                if len(found) == 1:
                    self._stored_secrets[name] = found.pop()
        return self

    @property
    def stored_in_clear(self) -> dict[str, Any]:
        """The arguments with a secret that a config of format 2 held, for a rerun to use."""
        if not self._stored_secrets:
            return {}
        real, known = self._real_params(), self.known_secrets()
        return {name: secrets.marked(real[name], [known[name]]) for name in self._stored_secrets}

    def known_secrets(self) -> dict[str, str]:
        """Returns the secret of each argument that has `***` in it, as far as it is known."""
        given = secrets.given()
        masked = [name for name, value in self.params.items() if secrets.MASK in str(value)]
        variables = {name: secrets.variable_for(name) for name in masked}
        return self._stored_secrets | {n: given[v] for n, v in variables.items() if v in given}

    def _real_params(self) -> dict[str, Any]:
        """Returns `params` with the secrets in place. Using one that is missing raises an error."""
        known = {secrets.variable_for(name): text for name, text in self.known_secrets().items()}

        def real(name: str, value: Any) -> Any:
            if isinstance(value, list):
                return [real(name, item) for item in value]
            if not isinstance(value, str) or secrets.MASK not in value:
                return value
            return with_secrets(re.sub(r"\*{3,}", placeholder(name), value), known)

        return {name: real(name, value) for name, value in self.params.items()}

    @property
    def title(self) -> str:
        return self.estimator

    @property
    def uses_plugin(self) -> bool:
        return classes.is_from_plugin(self.estimator, "classifier", self.in_plugin)

    @property
    def _factory(self) -> classes.Factory:
        return classes.named(self.estimator, "classifier", self.in_plugin)

    def _build(self, seed: int) -> Any:
        """Returns an untrained classifier. Raises BadInput for a wrong argument or value."""
        given = classes.seeded(self._factory, self._real_params(), seed)
        return classes.build(self.estimator, "classifier", self._factory, given, "train.params")

    @property
    def plugin(self) -> plugins.Plugin | None:
        """The user's file, if the classifier comes from it."""
        return plugins.current() if self.uses_plugin else None

    @property
    def length(self) -> int:
        """The most passes. It is read from `params`, as a stored config's class may be missing."""
        passes = next((self.params[key] for key in EPOCH_ARGUMENTS if key in self.params), None)
        return passes if isinstance(passes, int) else MAX_POINTS

    @property
    def uses_seed(self) -> bool:
        arguments = classes.arguments(self._factory)
        if not self.plugin and self.estimator in RANDOM_ONLY_WITH:
            switch, values = RANDOM_ONLY_WITH[self.estimator]
            return self.params.get(switch) in values
        return bool(self.plugin) or "random_state" in arguments

    @property
    def takes_sparse(self) -> bool:
        with estimator_code(0, 0):
            return accepts_sparse(self._build(0))

    def ineffective_keys(self) -> dict[str, str]:
        """Returns the arguments that scikit-learn would ignore with no warning of its own."""
        if self.plugin:
            return {}
        given = classes.arguments(self._factory) | self.params
        return {
            f"params.{name}": f"{self.estimator} uses it only with train.params.{switch}="
            + " or ".join(str(value).lower() for value in values)
            for estimators, name, switch, values in CONDITIONAL_ARGUMENTS
            if self.estimator in estimators and given[switch] not in values
        }

    def check(self) -> None:
        for key in classes.SEEDS:
            if key in self.params:
                raise BadInput(f"A classifier's {key} is the run's seed. Set seed=N instead.")
        with estimator_code(0, 0):
            estimator = self._build(0)
        passes = self._passes(estimator)
        if self.log_every and not passes:
            raise BadInput(
                f"{self.estimator} has no learning curve, so it takes no train.log_every."
            )
        for name, secret in self.known_secrets().items():
            is_new = name not in self._stored_secrets and len(secret) >= secrets.SHORTEST
            plugin = self.plugin if is_new else None
            if plugin and any(secret.encode() in source for source in plugin.files().values()):
                raise BadInput(
                    f"{plugin.path} contains the secret of train.params.{name}, or a module that "
                    "it imports does, and a run stores a copy. Take the secret out of the file."
                )

    def _passes(self, estimator: Any) -> int:
        """Returns how often `partial_fit` is called, or 0 for one call of `fit`.

        scikit-learn's own classifiers are baselines, so they get the usual single call of `fit`.
        """
        if not self.plugin or not hasattr(estimator, "partial_fit"):
            return 0
        key, passes = self._epoch_argument(estimator)
        is_count = isinstance(passes, int) and passes >= 1
        if hasattr(estimator, "fit") and (not is_count or _replaces_fit(type(estimator))):
            return 0
        if not is_count:
            raise BadInput(f"train.params.{key} is {passes}, but should be a whole number above 0.")
        return int(passes)

    def _epoch_argument(self, estimator: Any) -> tuple[str | None, Any]:
        """Returns the argument that counts the classifier's passes, if any, and their number."""
        given = classes.arguments(type(estimator)) | self.params
        return next(((key, given[key]) for key in EPOCH_ARGUMENTS if key in given), (None, PASSES))

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        plugin, unit = self.plugin.sha256 if self.plugin else "", examples.bias
        for name, secret in self._stored_secrets.items():
            secrets.give(f"{name}_as_stored", secret)  # so that errors hide it
        with estimator_code(seed, 0):
            module = reload_plugin() if plugin else None
            passes = self._passes(self._build(seed))
        x = examples.x.astype(np.float64) / unit
        y = (1 - examples.y if n_classes == 2 else examples.y).astype(np.int64)
        train = partial(self._train, x, seed)
        if n_classes == 2 or not self.one_vs_rest:
            training = train(y, n_classes)
        elif self.one_vs_rest is True:
            training = one_vs_rest.for_each_class(train, y, n_classes)
        else:
            training = one_vs_rest.if_needed(train, y, n_classes, x)
        for epoch, estimator in enumerate(training, 1):
            if epoch < passes and (snapshot := _snapshot(estimator)) is not None:
                now = SklearnPredictor(snapshot, n_classes, unit, plugin)
                yield Checkpoint(epoch, epoch * len(y), None, now)

        rows = checked_rows(examples.x)

        def outputs(classifier: Any) -> Array:
            z = SklearnPredictor(classifier, n_classes, unit, plugin).scores(rows)
            return np.column_stack([decide(z), z])

        arguments = classes.seeded(self._factory, self._real_params(), seed)
        store = Serialiser(outputs, seed, plugin, module, arguments, self.known_secrets())
        trained = SklearnPredictor(estimator, n_classes, unit, plugin, store)
        position, reason = (passes, "max_epochs") if passes else (1, "fitted")
        yield Checkpoint(position, position * len(y), None, trained, reason)

    def _train(self, x: Array, seed: int, y: Array, n_classes: int) -> Iterator[Any]:
        """Trains a new classifier, and yields it after its `fit`, or after each of its passes."""
        with estimator_code(seed, 0):
            estimator = self._build(seed)
        if self._passes(estimator):
            yield from self._make_passes(estimator, x, y, n_classes, seed)
            return
        with estimator_code(seed, 1):
            # With one against the rest, the same rows are needed again, and `fit` may change them.
            _fit(estimator, x.copy() if self.one_vs_rest else x, y.copy())
        yield estimator

    def _make_passes(
        self, estimator: Any, x: Array, y: Array, n_classes: int, seed: int
    ) -> Iterator[Any]:
        passes, stream = self._passes(estimator), random_stream(seed, "order")
        if hasattr(estimator, "fit") and not self._epoch_argument(estimator)[0]:
            progress.tell(
                f"{self.estimator} is trained by {passes} calls of partial_fit, and not by its "
                "fit. For another number, give it an argument `epochs`."
            )
        takes_classes = "classes" in classes.arguments(estimator.partial_fit)
        more = {"classes": np.arange(n_classes)} if takes_classes else {}
        for epoch in range(1, passes + 1):
            order = stream.permutation(len(y))
            if self.params.get("shuffle") is False:
                order.sort()
            with estimator_code(seed, epoch):
                estimator.partial_fit(x[order], y[order], **more)
            report_progress(epoch, passes)
            yield estimator


def _snapshot(estimator: Any) -> Any:
    """Returns a copy for the learning curve, or None if the classifier can't be copied."""
    with suppress(Exception):  # it may hold a lock or an open file
        return copy.deepcopy(estimator)
    return None


def _replaces_fit(kind: type) -> bool:
    """Whether the class overrides `fit` alone, so that `partial_fit` has its parent's rule."""
    methods = next(filter(None, ({"fit", "partial_fit"} & set(vars(k)) for k in kind.__mro__)))
    return methods == {"fit"}


def _fit(estimator: Any, x: Array, y: Array) -> None:
    fit_interruptibly(estimator, x, y, progress.TRAINING)
    limit = getattr(estimator, "max_iter", None)
    used = np.array(getattr(estimator, "n_iter_", 0), float).max(initial=0)
    if isinstance(limit, int) and 0 < limit <= used:
        name = type(estimator).__name__
        progress.tell(
            f"{name} used all its {limit:,} iterations. Try a larger train.params.max_iter."
        )
