"""The settings of `hydra.sweeper`, and what a search ranges over, as plain values."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, RangeSweep
from omegaconf import OmegaConf

from pipeline.config import Config
from pipeline.hydra_app.compose import ranges, settings
from pipeline.hydra_app.compose.conf import Conf, using_hydra
from pipeline.hydra_app.compose.masking import refusal
from pipeline.hydra_app.compose.overrides import words_of
from pipeline.hydra_app.compose.ranges import MAX_JOBS
from pipeline.runtime import secrets
from pipeline.runtime.errors import BadInput

Value = str | int | float

N_TRIALS = "hydra.sweeper.n_trials"


@dataclass(frozen=True)
class Dimension:
    """A key that is searched, with either its `choices` or its range from `low` to `high`."""

    key: str
    choices: Sequence[str] = ()
    low: int | float = 0
    high: int | float = 0
    step: int | float | None = None
    log: bool = False

    @property
    def whole(self) -> bool:
        return not self.choices and isinstance(self.low, int)

    @property
    def first(self) -> Value:
        return self.choices[0] if self.choices else self.low

    def word(self, value: Value) -> str:
        """Returns the override for a value, rounded from Optuna's binary steps to decimal ones."""
        if isinstance(value, float) and self.step:
            value = self._stepped(round((value - self.low) / self.step))
        return f"{self.key}={value}"

    def values(self) -> list[Value]:
        """Returns all the values, for the grid sampler."""
        if self.choices:
            return list(self.choices)
        if not self.step:
            raise BadInput(f"The grid sampler needs a list or a range() for {self.key}.")
        count = round((self.high - self.low) / self.step) + 1
        ranges.check_job_count(count)
        return [self._stepped(index) for index in range(count)]

    def _stepped(self, index: int) -> int | float:
        value = Fraction(str(self.low)) + index * Fraction(str(self.step))
        return int(value) if self.whole else float(value)


def dimension(override: Override) -> Dimension:
    """Returns the dimension that an override's interval, range or list of values describes."""
    key, sweep = override.get_key_element(), override.value()
    if override.key_or_group.endswith("seed"):
        raise BadInput(
            f"A search over seeds finds only luck. Give {key} one value here, and afterwards try "
            "the best config with several seeds, in a plain sweep."
        )
    if isinstance(sweep, IntervalSweep):
        assert sweep.start is not None and sweep.end is not None
        low, high = sweep.start, sweep.end
        step = 1 if isinstance(low, int) else None  # int(interval())
        found = Dimension(key, (), low, high, step, "log" in sweep.tags)
    elif isinstance(sweep, RangeSweep):
        steps = ranges.ExactRange.of(sweep)
        if not steps.count:
            raise BadInput(f"This search has no trials: the range of {key} is empty.")
        low, high = sorted((steps.at(0), steps.at(steps.count - 1)))
        found = Dimension(key, (), low, high, steps.number(abs(steps.step)), "log" in sweep.tags)
    else:
        if isinstance(sweep, ChoiceSweep):  # so that the same command proposes the same jobs
            sweep.shuffle = False
        values = [word.removeprefix(f"{key}=") for word in words_of(override)]
        return Dimension(key, list(dict.fromkeys(values)))
    if not -math.inf < found.low <= found.high < math.inf:
        raise BadInput(f"The interval of {key} needs finite ends, the lower one first.")
    if found.log and (found.low <= 0 or (found.step and not (found.whole and found.step == 1))):
        raise BadInput(
            f"A log scale for {key} needs an interval above 0 with no steps, as in "
            "tag(log, interval(0.001, 1))."
        )
    return found


def probes(overrides: Sequence[Override]) -> list[tuple[str, ...]]:
    """Returns jobs that try each key's values in turn, to find a bad one before a search starts."""
    axes = {o.key_or_group: _probed_words(o) for o in overrides}
    groups = [key for key in axes if key in ("dataset", "train", "train.estimator")]
    found = []
    for chosen in itertools.product(*(axes[key] for key in groups)):
        first = {key: words[0] for key, words in axes.items()}
        first.update(zip(groups, chosen, strict=True))
        found.append(tuple(first.values()))
        for key in (key for key in axes if key not in groups):
            found += [tuple((first | {key: word}).values()) for word in axes[key][1:]]
    return found


def _probed_words(override: Override) -> list[str]:
    """Returns a word for each choice or, of a range, for its ends and one value between them."""
    if not override.is_sweep_override():
        return words_of(override)
    one = dimension(override)
    # An interval whose ends are whole still proposes fractions, and dividing by π gives one.
    between = one.low + (one.step or (one.high - one.low) / math.pi)
    values: Sequence[Value] = one.choices or (one.low, one.high, min(between, one.high))
    return [one.word(value) for value in values]


def require_validation_part(configs: Sequence[Config]) -> None:
    for config in configs:
        if not (config.dataset.val_fraction or config.dotted().get("dataset.folds")):
            raise BadInput(
                "A search chooses by a validation score, so it needs a validation part. Add "
                "dataset.val_fraction=0.2 or dataset.folds=5."
            )


def max_batch_size(conf: Conf) -> int:
    """Returns how many jobs of a grid go to the launcher at a time."""
    if conf.is_search:
        return MAX_JOBS
    with using_hydra():
        settings.refuse_unknown_keys(
            conf.master, "hydra.sweeper", ["_target_", "params", "max_batch_size"]
        )
        size = conf.master.hydra.sweeper.max_batch_size
    if size in (None, -1):
        return MAX_JOBS
    if size < 1:
        raise BadInput("hydra.sweeper.max_batch_size should be 1 or more, or null for all.")
    return int(size)


def study_name(conf: Conf) -> str | None:
    with using_hydra():
        settings_text = OmegaConf.to_yaml(conf.master.hydra.sweeper)
        name: str | None = conf.master.hydra.sweeper.get("study_name")
    if name and secrets.masked(name, secrets.referenced_in(settings_text)) != name:
        raise refusal("hydra.sweeper.study_name")
    return name


def refuse_search(conf: Conf) -> None:
    """Refuses a sweeper for jobs that come from the store, as it would have nothing to choose."""
    if conf.is_search or conf.master.hydra.sweeper.get("params"):
        raise BadInput(
            "This command takes its jobs from a stored sweep, so it can't use hydra/sweeper, "
            "hydra.sweeper.params or a recipe. Leave it out."
        )


def trials_wanted(conf: Conf) -> int | None:
    """Returns the typed number of trials for a stored search. No other setting can change."""
    keys = [o.key_or_group for o in conf.typed if o.key_or_group != "hydra/sweeper"]
    for key in keys:
        if key != N_TRIALS and key.startswith(("hydra.sweeper", "hydra/sweeper")):
            raise BadInput(
                f"A resumed search keeps its original {key}. Only {N_TRIALS} can change."
            )
    with using_hydra():
        return whole_number(conf, "n_trials") if N_TRIALS in keys else None


def whole_number(conf: Conf, key: str) -> int:
    """Returns a setting of `hydra.sweeper` that must be a whole number."""
    value = conf.master.hydra.sweeper[key]
    if not isinstance(value, int):
        raise BadInput(f"hydra.sweeper.{key} should be a whole number.")
    return value
