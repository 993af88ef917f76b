"""Optuna proposes a search's trials, and is told their scores."""

import itertools
import math
import random
import warnings
from collections.abc import Sequence

import optuna
from optuna import distributions
from optuna.importance import MeanDecreaseImpurityImportanceEvaluator
from optuna.trial import TrialState, create_trial

from pipeline import store
from pipeline.hydra_app.compose.ranges import check_job_count
from pipeline.hydra_app.compose.sweeper import Dimension
from pipeline.hydra_app.launch.search import GRID, Proposal, Search
from pipeline.runtime.errors import BadInput, describe

MIN_TRIALS = 5  # with fewer trials, the importance of keys is mostly noise


class Study:
    """A seeded Optuna study. A search resumes by telling a new study its earlier trials."""

    def __init__(self, search: Search) -> None:
        self._space = {one.key: _distribution(one) for one in search.dimensions}
        self._asked: dict[int, tuple[optuna.Trial, Proposal]] = {}
        # Optuna's own grid can't be told its last score outside `optimize`.
        self._grid = _shuffled_grid(search) if search.sampler == GRID else None
        name = "RandomSampler" if self._grid else search.sampler
        try:
            with warnings.catch_warnings(action="ignore"):
                sampler = getattr(optuna.samplers, name)(**search.arguments)
        except (TypeError, ValueError) as error:
            raise BadInput(f"Check hydra.sweeper.sampler. {describe(error)}") from None
        with store.settings():  # this keeps Optuna from logging that it has made a study
            self._study = optuna.create_study(sampler=sampler, direction="maximize")

    def ask(self, number: int, stored: Proposal | None = None) -> Proposal:
        """Returns the values for a trial. If the trial is already `stored`, returns those."""
        trial = self._study.ask(self._space)
        proposal = stored or (self._grid[number] if self._grid else dict(trial.params))
        self._asked[number] = (trial, proposal)
        return proposal

    def tell(self, number: int, score: float | None) -> None:
        trial, proposal = self._asked.pop(number)
        if score is not None and proposal == trial.params:
            self._study.tell(trial, score)
            return
        self._study.tell(trial, state=TrialState.FAIL)
        if score is not None:  # the trial ran with other values than Optuna would propose now
            with warnings.catch_warnings(action="ignore"):  # Optuna warns of experimental calls
                ran = create_trial(params=proposal, distributions=self._space, value=score)
                self._study.add_trial(ran)

    def importance(self) -> dict[str, float]:
        """Returns each key's importance to the score, by a random forest, if the trials suffice."""
        trials = self._study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
        keys = [key for key in self._space if len({trial.params[key] for trial in trials}) > 1]
        if len(trials) < MIN_TRIALS or len(keys) < 2 or len({t.value for t in trials}) < 2:
            return {}
        shares = MeanDecreaseImpurityImportanceEvaluator(seed=0).evaluate(self._study, keys)
        return {key.lstrip("+"): float(share) for key, share in shares.items()}


def _distribution(one: Dimension) -> distributions.BaseDistribution:
    if one.choices:
        return distributions.CategoricalDistribution(one.choices)
    if one.whole:
        return distributions.IntDistribution(
            int(one.low), int(one.high), one.log, int(one.step or 1)
        )
    return distributions.FloatDistribution(one.low, one.high, one.log, one.step)


def _shuffled_grid(search: Search) -> Sequence[Proposal]:
    axes = [one.values() for one in search.dimensions]
    check_job_count(math.prod(map(len, axes)))
    keys = [one.key for one in search.dimensions]
    grid = [dict(zip(keys, values, strict=True)) for values in itertools.product(*axes)]
    random.Random(search.arguments["seed"]).shuffle(grid)
    return grid
