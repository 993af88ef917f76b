"""Storing a trained classifier, and checking that the stored copy predicts as the original."""

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.datasets.data import Examples
from pipeline.learners.sklearn import classifiers
from pipeline.model import sklearn_predictor
from pipeline.model.predictor import decide
from pipeline.model.sklearn_predictor import SklearnPredictor
from pipeline.runtime import secrets
from pipeline.runtime.errors import Failure, describe
from pipeline.runtime.text import listed

CHECKED_ROWS = 200  # the stored copy is compared with the original on so many training rows


class TrainedClassifier(SklearnPredictor):
    """A classifier that was just trained. Its file is made only on demand, so never for a fold."""

    def __init__(
        self,
        estimator: Any,
        n_classes: int,
        examples: Examples,
        plugin: str,
        arguments: Mapping[str, Any],
        own_secrets: Mapping[str, str],
        context: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`own_secrets` is keyed by argument. The classifier's code is run inside `context`."""
        super().__init__(estimator, n_classes, examples.bias, plugin)
        self._rows = examples.x[:: len(examples) // CHECKED_ROWS + 1]
        self._arguments, self._own_secrets, self._context = dict(arguments), own_secrets, context
        self.secrets = {secrets.variable_for(name): text for name, text in own_secrets.items()}

    @cached_property
    def stored(self) -> bytes:
        """The skops file, without the attributes that can't be stored safely, such as a lambda.

        When a plugin's classifier is loaded, its `__init__` makes those attributes again.
        """
        with self._context():
            expected = self.scores(self._rows)
            with suppress(Exception):  # most classifiers can be stored whole
                if self._agrees(content := self._dumps(self.estimator), expected):
                    return content
            partial = copy.copy(self.estimator)
            state = getattr(partial, "__dict__", {})
            left_out = [name for name, value in state.items() if not self._can_store(value)]
            for name in left_out:
                del state[name]
            try:
                needs_init = self.plugin and left_out
                content = self._dumps((partial, self._arguments) if needs_init else partial)
                if self._agrees(content, expected):
                    return content
                fault = "predicts differently"
            except Exception as error:  # the classifier may miss an attribute in any way
                fault = f"does not predict ({describe(error)})"
        raise Failure(
            f"A stored copy of {type(partial).__name__} {fault}. {self._advice(left_out)}"
        )

    def _advice(self, left_out: list[str]) -> str:
        if not self.plugin:
            return "It can't be stored with these train.params, so try others."
        if not left_out:
            return "Keep all that it learns on `self`, and draw no random numbers while predicting."
        secret = ", and a secret only as text" if self._own_secrets else ""
        return (
            f"Its {listed(left_out)} can't be stored: keep what it learns in numbers, arrays, "
            f"lists and dicts{secret}."
        )

    def _agrees(self, content: bytes, expected: Any) -> bool:
        """Whether the classifier that is loaded from `content` gives the `expected` scores."""
        loaded = SklearnPredictor(content, self.n_classes, self.unit, self.plugin)
        loaded.secrets = self.secrets
        if self.plugin:
            classifiers.reload_plugin()  # what the training left in its globals must not count
        z = loaded.scores(self._rows)
        return np.array_equal(decide(z), decide(expected)) and np.allclose(z, expected)

    def _can_store(self, value: Any) -> bool:
        if inspect.ismethod(value):  # a bound method would bring its whole object along
            return False
        try:
            sklearn_predictor.loads(self._dumps(value), self.plugin, self.secrets)
        except Exception:  # skops has many ways to refuse
            return False
        return True

    def _dumps(self, value: Any) -> bytes:
        from skops import io

        content = bytes(io.dumps(value))
        if self.plugin:
            content = sklearn_predictor.rewritten(content, _with_public_name)
        return without_secrets(content, self._own_secrets) if self._own_secrets else content


def _with_public_name(node: sklearn_predictor.Node) -> sklearn_predictor.Node:
    """Our estimators are stored under their documented names, because their modules may move."""
    is_ours = node["__module__"].startswith("pipeline.estimators")
    return node | {"__module__": "pipeline"} if is_ours else node


def without_secrets(content: bytes, by_argument: Mapping[str, str]) -> bytes:
    """Returns a skops file with a placeholder for each secret in its texts.

    Raises ValueError if a secret remains elsewhere, such as in bytes or in an array.
    """

    def hidden(text: str) -> str:
        for argument, secret in sorted(by_argument.items(), key=lambda pair: -len(pair[1])):
            text = secrets.replaced(text, secret, sklearn_predictor.placeholder(argument))
        return text

    content = sklearn_predictor.rewritten(
        content, lambda node: sklearn_predictor.with_text_changed(node, hidden)
    )
    for argument, secret in by_argument.items():
        # A short secret, or one that is part of its argument's name, would be found by chance.
        if len(secret) >= secrets.SHORTEST and secret not in argument:
            spellings = (secret.encode(), secret.encode("utf-32-le"), json.dumps(secret).encode())
            if any(spelling in content for spelling in spellings):
                raise ValueError(f"it holds train.params.{argument}, a secret, but not as text")
    return content
