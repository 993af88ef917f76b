"""`train=sklearn`: one of scikit-learn's classifiers, or one from the user's plugin."""

import copy
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from pydantic import field_validator

from pipeline.config.learner import Learner
from pipeline.config.values import Text
from pipeline.datasets.data import Examples, random_stream
from pipeline.learners import classifiers
from pipeline.learners.checkpoint import Checkpoint, report
from pipeline.model import Array
from pipeline.model.fitted import Fitted
from pipeline.runtime import plugins, progress
from pipeline.runtime.errors import BadInput

PASSES = 10  # for a class with `partial_fit` that has no argument `epochs` or `max_iter`
PLAIN = (bool, int, float, str, type(None))


class Borrowed(Learner):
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
        passes = self.params.get("epochs", self.params.get("max_iter"))
        return passes if isinstance(passes, int) else PASSES

    @property
    def uses_seed(self) -> bool:
        arguments = classifiers.arguments(classifiers.named(self.estimator))
        return bool(self.plugin) or "random_state" in arguments

    def check(self) -> None:
        estimator = classifiers.made(self.estimator, self.params, 0)
        if self.log_every and not self._learns_in_passes(estimator):
            raise BadInput(f"{self.estimator} has no curve, so it takes no train.log_every.")

    def _learns_in_passes(self, estimator: Any) -> bool:
        """scikit-learn's own are baselines, and so are fitted as everybody fits them."""
        return bool(self.plugin) and hasattr(estimator, "partial_fit")

    def checkpoints(self, examples: Examples, n_classes: int, seed: int) -> Iterator[Checkpoint]:
        estimator = classifiers.made(self.estimator, self.params, seed)
        x = examples.x.astype(np.float64) / examples.bias
        y = 1 - examples.y if n_classes == 2 else examples.y.copy()
        plugin = self.plugin.sha256 if self.plugin else ""
        if not self._learns_in_passes(estimator):
            _fit(estimator, x, y)
            yield Checkpoint(
                1, len(y), None, Fitted(estimator, n_classes, examples.bias, plugin), "fitted"
            )
            return

        given = classifiers.arguments(type(estimator)) | self.params
        passes = max(1, int(given.get("epochs") or given.get("max_iter") or PASSES))
        stream, classes = random_stream(seed, "order"), np.arange(n_classes)
        takes_classes = "classes" in classifiers.arguments(estimator.partial_fit)
        for epoch in range(1, passes + 1):
            order = stream.permutation(len(y))
            estimator.partial_fit(
                x[order], y[order], **({"classes": classes} if takes_classes else {})
            )
            report(epoch, passes)
            now = Fitted(copy.deepcopy(estimator), n_classes, examples.bias, plugin)
            yield Checkpoint(
                epoch, epoch * len(y), None, now, "max_epochs" if epoch == passes else None
            )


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
    used = np.array(getattr(estimator, "n_iter_", 0), float).max()
    if isinstance(limit, int) and 0 < limit <= used:
        name = type(estimator).__name__
        progress.tell(
            f"{name} used all its {limit:,} iterations. Try a larger train.params.max_iter."
        )
