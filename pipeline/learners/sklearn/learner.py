"""`train=sklearn`: one of scikit-learn's classifiers, or one from the user's plugin."""

import copy
import random
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
from pydantic import field_validator

from pipeline.config import MAX_POINTS
from pipeline.config.keys import Text
from pipeline.config.learner import Learner
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners.checkpoint import Checkpoint, report
from pipeline.learners.sklearn import classifiers, storing
from pipeline.model import Array
from pipeline.model.fitted import SklearnPredictor
from pipeline.runtime import plugins, progress
from pipeline.runtime.errors import BadInput

# The arguments that can give the number of calls of `partial_fit`, and the number without one.
COUNTS = (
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
PASSES = 10
PLAIN = (bool, int, float, str, type(None))


class SklearnLearner(Learner):
    is_exact = False

    estimator: Text
    params: dict[str, Any]

    @field_validator("params")
    @classmethod
    def _plain(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key, value in params.items():
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, PLAIN) for item in items):
                raise ValueError(
                    f"train.params.{key} should be a number, a word, or a list of them"
                )
        return {key: None if value == "None" else value for key, value in sorted(params.items())}

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @property
    def title(self) -> str:
        return self.estimator

    @property
    def plugin(self) -> plugins.Plugin | None:
        return plugins.current() if self.estimator in classifiers.of_plugin() else None

    @property
    def length(self) -> int:
        """It is asked of stored configs too, whose class may not be at hand."""
        passes = next((self.params[key] for key in COUNTS if key in self.params), None)
        return passes if isinstance(passes, int) else MAX_POINTS

    @property
    def uses_seed(self) -> bool:
        arguments = classifiers.arguments(classifiers.named(self.estimator))
        return bool(self.plugin) or "random_state" in arguments

    def check(self) -> None:
        estimator = classifiers.made(self.estimator, self.params, 0)
        passes = self._passes(estimator)
        if self.log_every and not passes:
            raise BadInput(f"{self.estimator} has no curve, so it takes no train.log_every.")

    def _passes(self, estimator: Any) -> int:
        """How often `partial_fit` is called, or 0 for one call of `fit`.

        scikit-learn's own are baselines, and so are fitted as everybody fits them.
        """
        if not self.plugin or not hasattr(estimator, "partial_fit"):
            return 0
        key, passes = self._count(estimator)
        is_count = isinstance(passes, int) and passes >= 1
        if hasattr(estimator, "fit") and (not is_count or _replaces_fit(type(estimator))):
            return 0
        if not is_count:
            raise BadInput(
                f"train.params.{key} is {passes}, but should be a whole number from 1 on."
            )
        return int(passes)

    def _count(self, estimator: Any) -> tuple[str | None, Any]:
        """The argument that counts its passes, if any, and their number."""
        given = classifiers.arguments(type(estimator)) | self.params
        return next(((key, given[key]) for key in COUNTS if key in given), (None, PASSES))

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        plugin = self.plugin.sha256 if self.plugin else ""
        with _as_a_guest(seed, 0):
            if plugin:
                classifiers.start_afresh()
            estimator = classifiers.made(self.estimator, self.params, seed)
        x = examples.x.astype(np.float64) / examples.bias
        y = 1 - examples.y if n_classes == 2 else examples.y.copy()
        trained, passes = (
            SklearnPredictor(estimator, n_classes, examples.bias, plugin),
            self._passes(estimator),
        )
        if passes:
            for epoch in self._make_passes(estimator, x, y, n_classes, seed):
                if epoch < passes:
                    now = SklearnPredictor(
                        copy.deepcopy(estimator), n_classes, examples.bias, plugin
                    )
                    yield Checkpoint(epoch, epoch * len(y), None, now)
        else:
            with _as_a_guest(seed, 1):
                _fit(estimator, x, y)
        if plugin:
            arguments = classifiers.seeded(self.estimator, self.params, seed)
            with _as_a_guest(seed, 0):
                trained = storing.as_stored(trained, arguments, examples.x)
        position, reason = (passes, "max_epochs") if passes else (1, "fitted")
        yield Checkpoint(position, position * len(y), None, trained, reason)

    def _make_passes(
        self, estimator: Any, x: Array, y: Array, n_classes: int, seed: int
    ) -> Iterator[int]:
        passes, stream = self._passes(estimator), random_stream(seed, "order")
        if hasattr(estimator, "fit") and not self._count(estimator)[0]:
            progress.tell(
                f"{self.estimator} is trained by {passes} calls of partial_fit, and not by its "
                "fit. For another number, give it an argument `epochs`."
            )
        takes_classes = "classes" in classifiers.arguments(estimator.partial_fit)
        more = {"classes": np.arange(n_classes)} if takes_classes else {}
        for epoch in range(1, passes + 1):
            order = stream.permutation(len(y))
            if self.params.get("shuffle") is False:
                order.sort()
            with _as_a_guest(seed, epoch):
                estimator.partial_fit(x[order], y[order], **more)
            report(epoch, passes)
            yield epoch


def _replaces_fit(kind: type) -> bool:
    """Whether its `fit` is newer than its `partial_fit`, which then knows nothing of its rule."""
    methods = next(filter(None, ({"fit", "partial_fit"} & set(vars(k)) for k in kind.__mro__)))
    return methods == {"fit"}


@contextmanager
def _as_a_guest(seed: int, step: int) -> Iterator[None]:
    """Others' code finds `random` and `np.random` seeded, and prints to stderr."""
    before = random.getstate(), np.random.get_state()
    random.seed(f"{seed} {step}")
    np.random.seed([seed, step])
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def _fit(estimator: Any, x: Array, y: Array) -> None:
    """In a thread, because compiled solvers don't hear Ctrl-C."""
    done: Future[object] = Future()

    def fit() -> None:
        try:
            done.set_result(estimator.fit(x, y))
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=fit, daemon=True).start()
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
