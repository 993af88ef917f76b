"""`train.tune`: the candidates that it lists. `stages.tune` chooses one by cross-validation."""

import itertools
import json
import math
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from pipeline.config.learner import Learner
from pipeline.runtime.errors import BadInput, KeyOfAnotherKind
from pipeline.runtime.text import listed, shortened

Choice = dict[str, Any]  # a value for each tuned key, such as `margin` or `params.C`

MAX_CANDIDATES = 1000
PARAM_PREFIX = "tuned."  # a run stores its choice for `train.KEY` as the param `tuned.KEY`
# These keys say which learner it is, so they are swept and not tuned.
NOT_TUNABLE = (*Learner.model_fields, "estimator", "in_plugin", "one_vs_rest", "params")


def check(learner: Learner) -> None:
    """Raises BadInput unless the learner, or else each of its candidates, can be trained."""
    if learner.tune:
        candidates(learner)
    else:
        learner.check()


def candidates(learner: Learner) -> dict[Learner, Choice]:
    """Returns the learner for each combination of the values, in the order of the lists.

    Each is checked. A combination lacks the keys that have no effect in it, such as `degree`
    beside `kernel=rbf`, so no candidate is trained twice. With no tuning, the learner is alone.
    """
    if not (grid := learner.tuning_grid):
        return {learner: {}}
    _check_keys(learner)
    found: dict[Learner, Choice] = {}
    refusals: dict[str, KeyOfAnotherKind] = {}
    for values in itertools.product(*grid.values()):
        candidate, choice = _candidate(learner, dict(zip(grid, values, strict=True)), refusals)
        found.setdefault(candidate, choice)
    for key, error in refusals.items():
        if key in grid and not any(key in choice for choice in found.values()):
            raise KeyOfAnotherKind(f"train.tune.{key} can't be used. {error}", f"train.tune.{key}")
        if key not in grid and not any(key in candidate.dotted() for candidate in found):
            raise error
    return found


def choices(learner: Learner, has_text: bool) -> list[Choice]:
    """Returns the different choices to try on the data, with what `auto` means for that data."""
    found: dict[Learner, Choice] = {}
    for candidate, choice in candidates(learner).items():
        settled = candidate.for_data(has_text)
        values = {key: getattr(settled, key) for key in choice if key in settled.by_data}
        found.setdefault(settled, choice | values)
    return list(found.values())


def _check_keys(learner: Learner) -> None:
    grid, kind = learner.tuning_grid, type(learner)
    tunable = [key for key in kind.model_fields if key not in NOT_TUNABLE]
    has_params = "params" in kind.model_fields
    for key in grid:
        if key in tunable or (has_params and key.startswith("params.")):
            continue
        if has_params and key not in NOT_TUNABLE:
            advice = f"For an argument of the classifier, write train.tune.params.{key}."
        elif has_params:
            advice = f"To compare values of train.{key}, sweep them with -m."
        else:
            advice = f"It can tune {listed(get_close_matches(key, tunable, 1) or tunable, 20)}."
        raise KeyOfAnotherKind(
            f"train={learner.title} has no {shortened(key)} to tune. {advice}", f"train.tune.{key}"
        )
    if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
        raise BadInput(
            f"train.tune lists {count:,} combinations, and the limit is {MAX_CANDIDATES:,}. Give "
            "fewer values, or search with hydra/sweeper=optuna."
        )


def _candidate(
    learner: Learner, choice: Choice, refusals: dict[str, KeyOfAnotherKind]
) -> tuple[Learner, Choice]:
    """Returns one checked combination. Adds to `refusals` why any key had to be left out."""
    left_out: list[str] = []
    while True:
        try:
            candidate = learner.with_values(choice, left_out)
            candidate.check()
            for key, reason in candidate.ineffective_keys().items():
                if key in choice:
                    raise KeyOfAnotherKind(f"It has no effect: {reason}.", f"train.{key}")
            values = candidate.dotted()
            return candidate, {key: values.get(key, choice[key]) for key in choice}
        except KeyOfAnotherKind as error:
            key = error.key.removeprefix("train.")
            if key in left_out:
                raise
            refusals.setdefault(key, error)
            if key in choice:
                del choice[key]
            else:
                left_out.append(key)
        except ValidationError as error:
            problem = error.errors()[0]
            reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise BadInput(f"train.tune can't try {in_words(choice)}: {reason}.") from None


def ineffective_keys(learner: Learner) -> dict[str, str]:
    """Returns the learner's keys that have no effect in any candidate, each with the reason."""
    if not learner.tune:
        reason = "nothing is tuned. Add train.tune.KEY=[…]"
        return learner.ineffective_keys() | dict.fromkeys(("tune_folds", "tune_metric"), reason)
    first, *others = (candidate.ineffective_keys() for candidate in candidates(learner))
    common = {key: why for key, why in first.items() if all(key in other for other in others)}
    return common | {key: f"train.tune.{key} chooses it" for key in learner.tuning_grid}


def in_words(choice: Mapping[str, Any]) -> str:
    """Returns a choice as people read it.

    >>> in_words({"margin": 5.0, "params.kernel": "rbf"})
    'margin=5, kernel=rbf'
    """
    return ", ".join(f"{key.removeprefix('params.')}={shown(v)}" for key, v in choice.items())


def shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return shortened(text.removesuffix(".0"))
