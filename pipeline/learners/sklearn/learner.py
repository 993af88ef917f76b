"""`train=sklearn`: one of scikit-learn's classifiers, or one from the user's plugin."""

import copy
import random
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, redirect_stdout
from contextvars import copy_context
from functools import partial
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from pipeline.config import MAX_POINTS, classes
from pipeline.config.keys import Text
from pipeline.config.learner import Learner
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.sklearn import classifiers
from pipeline.learners.sklearn.storing import TrainedClassifier
from pipeline.learners.training import Checkpoint, report_progress
from pipeline.model import Array
from pipeline.model.sklearn_predictor import (
    SecretNeeded,
    SklearnPredictor,
    accepts_sparse,
    placeholder,
    with_secrets,
)
from pipeline.runtime import plugins, progress, secrets
from pipeline.runtime.errors import BadInput
from pipeline.runtime.threads import Shared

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
WARNING_TO_TELL = (
    r"(?s)(?!The fitted attributes)"  # the user can do nothing about those
    r".*(ignor|deprecated|no effect|not (be )?used|only used|inconsistent values)"
)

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


class SklearnLearner(Learner):
    is_exact = False

    estimator: Text
    params: dict[str, Any] = Field(default_factory=dict)
    in_plugin: bool = False  # the plugin's class is meant, though scikit-learn has one of its name

    _stored_secrets: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("params")
    @classmethod
    def _only_plain_values(cls, params: dict[str, Any]) -> dict[str, Any]:
        return classes.plain_arguments(params, "train.params")

    def unused_keys(self) -> list[str]:
        return [*super().unused_keys(), *([] if self.in_plugin else ["in_plugin"])]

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
        return bool(self.plugin) or "random_state" in arguments

    @property
    def takes_sparse(self) -> bool:
        with _classifier_code(0, 0):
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
        for key in self.params.keys() & classes.SEEDS:
            raise BadInput(f"A classifier's {key} is the run's seed: set seed in its place.")
        with _classifier_code(0, 0):
            estimator = self._build(0)
        passes = self._passes(estimator)
        if self.log_every and not passes:
            raise BadInput(f"{self.estimator} has no curve, so it takes no train.log_every.")
        for name, secret in self.known_secrets().items():
            is_new = name not in self._stored_secrets and len(secret) >= secrets.SHORTEST
            if is_new and (plugin := self.plugin) and secret.encode() in plugin.source:
                raise BadInput(
                    f"{plugin.path} contains the secret of train.params.{name}, and a run stores "
                    "a copy of its plugin. Take the secret out of the file."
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
            raise BadInput(
                f"train.params.{key} is {passes}, but should be a whole number from 1 on."
            )
        return int(passes)

    def _epoch_argument(self, estimator: Any) -> tuple[str | None, Any]:
        """Returns the argument that counts the classifier's passes, if any, and their number."""
        given = classes.arguments(type(estimator)) | self.params
        return next(((key, given[key]) for key in EPOCH_ARGUMENTS if key in given), (None, PASSES))

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        plugin, params = self.plugin.sha256 if self.plugin else "", self._real_params()
        for name, secret in self._stored_secrets.items():
            secrets.give(f"{name}_as_stored", secret)  # so that errors hide it
        with _classifier_code(seed, 0):
            if plugin:
                classifiers.reload_plugin()
            estimator = self._build(seed)
        x = examples.x.astype(np.float64) / examples.bias
        y = 1 - examples.y if n_classes == 2 else examples.y.copy()
        if passes := self._passes(estimator):
            for epoch in self._make_passes(estimator, x, y, n_classes, seed):
                if epoch < passes:
                    snapshot = copy.deepcopy(estimator)
                    now = SklearnPredictor(snapshot, n_classes, examples.bias, plugin)
                    yield Checkpoint(epoch, epoch * len(y), None, now)
        else:
            with _classifier_code(seed, 1):
                _fit(estimator, x, y)
        trained = TrainedClassifier(
            estimator,
            n_classes,
            examples,
            plugin,
            classes.seeded(self._factory, params, seed),
            self.known_secrets(),
            partial(_classifier_code, seed, 0),
        )
        position, reason = (passes, "max_epochs") if passes else (1, "fitted")
        yield Checkpoint(position, position * len(y), None, trained, reason)

    def _make_passes(
        self, estimator: Any, x: Array, y: Array, n_classes: int, seed: int
    ) -> Iterator[int]:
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
            with _classifier_code(seed, epoch):
                estimator.partial_fit(x[order], y[order], **more)
            report_progress(epoch, passes)
            yield epoch


def _replaces_fit(kind: type) -> bool:
    """Whether the class overrides `fit` alone, so that `partial_fit` has its parent's rule."""
    methods = next(filter(None, ({"fit", "partial_fit"} & set(vars(k)) for k in kind.__mro__)))
    return methods == {"fit"}


@contextmanager
def _warnings_as_notices() -> Iterator[None]:
    """The command hides libraries' warnings, but the user must hear of an ignored argument."""

    def show(message: Warning | str, category: type[Warning], *more: Any) -> None:
        text = secrets.redact(str(message))
        is_about_arguments = re.match(WARNING_TO_TELL, text, re.IGNORECASE)
        if category in (UserWarning, FutureWarning) and is_about_arguments:
            progress.tell(f"The classifier warns: {' '.join(text.split())}")
        else:
            usual(message if text == str(message) else text, category, *more)

    with warnings.catch_warnings():
        usual, warnings.showwarning = warnings.showwarning, show  # type: ignore[assignment]
        for category in (UserWarning, FutureWarning):
            warnings.filterwarnings("always", WARNING_TO_TELL, category, module=r"(?!pipeline\.)")
        yield


_telling_warnings = Shared(_warnings_as_notices)


@contextmanager
def _classifier_code(seed: int, step: int) -> Iterator[None]:
    """Surrounds a classifier's own code. It seeds the global generators, and prints to stderr."""
    before = random.getstate(), np.random.get_state()
    random.seed(f"{seed} {step}")
    np.random.seed([seed, step])
    try:
        with redirect_stdout(sys.stderr), _telling_warnings:
            yield
    except SecretNeeded as error:
        raise BadInput(str(error)) from None
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def _fit(estimator: Any, x: Array, y: Array) -> None:
    """Calls `fit` in a thread, because compiled solvers don't react to Ctrl-C."""
    done: Future[object] = Future()

    def fit() -> None:
        try:
            done.set_result(estimator.fit(x, y))
        except BaseException as error:
            done.set_exception(error)

    # The context has the command's secrets, which the classifier's warnings must not show.
    threading.Thread(target=copy_context().run, args=[fit], daemon=True).start()
    while not wait([done], timeout=0.2).done:
        progress.report(progress.TRAINING, 0, None)
    done.result()
    limit = getattr(estimator, "max_iter", None)
    used = np.array(getattr(estimator, "n_iter_", 0), float).max(initial=0)
    if isinstance(limit, int) and 0 < limit <= used:
        name = type(estimator).__name__
        progress.tell(
            f"{name} used all its {limit:,} iterations. Try a larger train.params.max_iter."
        )
