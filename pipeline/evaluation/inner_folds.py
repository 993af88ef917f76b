"""The cross-validation inside a training part, by which `train.tune` chooses its values."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.config import tuning
from pipeline.datasets import splitting
from pipeline.datasets.data import Dataset, Rows
from pipeline.evaluation import metrics, scoring
from pipeline.evaluation.predictions import Predictions
from pipeline.runtime import progress
from pipeline.runtime.errors import BadInput, describe


def of(rows: Rows, data: Dataset, count: int) -> Iterator[Dataset]:
    """Yields the folds of the training part of `data`, each encoded anew from the raw `rows`.

    They keep groups and times together as the outer folds do. They have only the rows that
    `dataset.train_size` left, with the labels that `dataset.label_noise` gave them.
    """
    order = np.argsort(rows.part.rows)
    places = order[np.searchsorted(rows.part.rows, data.train.rows, sorter=order)]
    training = replace(rows, part=replace(rows.part.take(places), y=data.train.y))
    done = {"test_fraction": 0, "train_size": None, "label_noise": 0.0}
    config = data.resolved_config.model_copy(update=done | {"folds": count, "repeats": 1})
    try:
        yield from splitting.folds(training, config)
    except BadInput as error:
        raise BadInput(str(error).replace("dataset.folds", "train.tune_folds")) from None


def check(rows: Rows, data: Dataset, count: int) -> None:
    """Raises BadInput if the folds can't be made. It looks at the labels, and at no features."""
    labels_only = replace(rows.part, x=rows.part.x[:, :0])
    list(of(replace(rows, part=labels_only, needs_preprocessing=False), data, count))


class Winner(NamedTuple):
    choice: tuning.Choice
    tied_keys: tuple[str, ...] = ()  # those for which another value scored just as well


class Contest:
    """Collects the candidates' predictions, fold by fold. A candidate that fails drops out."""

    def __init__(self, choices: list[tuning.Choice]) -> None:
        self._choices = choices
        self._folds: dict[int, list[Predictions]] = {place: [] for place in range(len(choices))}
        self._errors: dict[int, Exception] = {}

    def __len__(self) -> int:
        return len(self._choices)

    def remaining(self) -> list[tuple[int, tuning.Choice]]:
        """Returns each candidate that has not failed, with its place in the list."""
        return [(place, self._choices[place]) for place in self._folds]

    @contextmanager
    def trial(self, place: int) -> Iterator[list[Predictions]]:
        """Gives a candidate's list of predictions. If all fail, it raises the first error."""
        try:
            yield self._folds[place]
        except Exception as error:  # such as an overflow, or more neighbours than there are rows
            del self._folds[place]
            self._errors[place] = error
            if not self._folds:
                raise next(iter(self._errors.values())) from None

    def winner(self, rows: Rows, metric: str) -> Winner:
        """Returns the choice with the highest mean score over the folds, or the first of equals."""
        for place, error in self._errors.items():
            failed = tuning.in_words(self._choices[place])
            progress.tell(f"Tuning left out {failed}, which failed. {describe(error)}")
        name = metrics.automatic(rows.part.y) if metric == "auto" else metric

        def score(place: int) -> float:
            value = scoring.score(Predictions.joined(self._folds[place]), name, rows.classes)
            # Rounding must not decide between two means that are equal.
            return -math.inf if math.isnan(value) else float(f"{value:.12g}")

        scores = {place: score(place) for place in self._folds}
        highest = max(scores.values())
        first, *equals = (self._choices[place] for place in scores if scores[place] == highest)
        tied = (key for key in first if any(c.get(key, first[key]) != first[key] for c in equals))
        return Winner(first, tuple(tied))
