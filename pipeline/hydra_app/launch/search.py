"""Describes a search in plain values. Its sweep stores them, so that it can be resumed."""

import copy
import itertools
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any

from omegaconf import OmegaConf
from pydantic import TypeAdapter

from pipeline.config import Config
from pipeline.hydra_app.compose import Composer, settings, sweeper
from pipeline.hydra_app.compose.conf import as_words, using_hydra
from pipeline.hydra_app.compose.overrides import JobValidator, apply, put
from pipeline.hydra_app.compose.ranges import MAX_JOBS
from pipeline.hydra_app.compose.sweeper import Dimension, Value
from pipeline.runtime.errors import BadInput

Proposal = dict[str, Value]  # a trial's value for each key that is searched

GRID = "GridSampler"
SAMPLERS = ("TPESampler", "RandomSampler", "CmaEsSampler", "NSGAIISampler", GRID)
SUPPORTED = ("sampler", "direction", "study_name", "n_trials", "n_jobs", "max_failure_rate")
REFUSED = {
    "storage": "the trials are kept in the MLflow store, and `perceptron resume RUN "
    "hydra.sweeper.n_trials=N` goes on from them",
    "search_space": "give the ranges in hydra.sweeper.params, or on the command line",
    "custom_search_space": "give ranges as overrides. Each applies to the trials with its key",
}


@dataclass
class Search:
    dimensions: list[Dimension]
    trials: int
    batch: int  # the number of trials that are proposed at a time
    max_failure_rate: float
    sampler: str
    arguments: dict[str, Any]  # the sampler's arguments
    groups: list[str]  # the keys that choose a dataset or a learner
    templates: dict[str, dict[str, Any]]  # the values of a trial, for each such choice
    proposals: list[Proposal] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise BadInput("Choose tpe, random, grid, cmaes or nsgaii for hydra/sweeper/sampler.")
        if not self.dimensions:
            raise BadInput('A search needs a range, such as "train.margin=interval(0,5)".')
        if not 1 <= self.trials <= MAX_JOBS or self.batch < 1:
            raise BadInput(
                f"hydra.sweeper.n_trials should be from 1 to {MAX_JOBS:,}, and n_jobs 1 or more."
            )
        if not 0 <= self.max_failure_rate <= 1:
            raise BadInput("hydra.sweeper.max_failure_rate should be from 0 to 1.")
        if self.sampler == GRID:
            self.trials = min(self.trials, math.prod(len(one.values()) for one in self.dimensions))

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Search":
        # Optuna has merged the sampler MOTPE, which searches of format 2 may name, into TPE.
        content = content.replace(b'"MOTPESampler"', b'"TPESampler"')
        content = content.replace(b'"n_ehvi_candidates"', b'"n_ei_candidates"')
        return TypeAdapter(cls).validate_json(content)

    def words(self, proposal: Proposal) -> list[str]:
        return [one.word(proposal[one.key]) for one in self.dimensions]

    def choice(self, proposal: Proposal) -> str:
        """Returns the proposal's choice of groups, which is its key in `templates`."""
        return " ".join(f"{key}={proposal[key]}" for key in self.groups)


def requested(composer: Composer) -> Search:
    """Returns the command's search. Each sweeper setting is either used or refused by name."""
    with using_hydra():
        given = composer.master.hydra.sweeper
        if "OptunaSweeper" not in given._target_:
            raise BadInput("Choose basic or optuna for hydra/sweeper.")
        settings.refuse_unknown_keys(
            composer.master, "hydra.sweeper", ["_target_", "params", *SUPPORTED, *REFUSED]
        )
        for key, way_out in REFUSED.items():
            if given[key]:
                raise BadInput(f"hydra.sweeper.{key} can't be used: {way_out}.")
        if given.direction != "maximize":
            raise BadInput(
                "hydra.sweeper.direction can only be maximize: a search looks for the highest "
                "validation score. Choose which with report.metric."
            )
        arguments: Any = OmegaConf.to_container(given.sampler, resolve=True)
        sampler = arguments.pop("_target_").rpartition(".")[2]
        arguments = {key: value for key, value in arguments.items() if value is not None}
        for key, value in arguments.items():
            if isinstance(value, dict) and "_target_" in value:
                raise BadInput(
                    f"hydra.sweeper.sampler.{key} can't have a _target_, because a search is "
                    "stored as plain data. Leave it out."
                )
        arguments.setdefault("seed", 0)  # the same search proposes the same jobs
        trials = sweeper.whole_number(composer, "n_trials")
        batch = sweeper.whole_number(composer, "n_jobs")
        if not isinstance(rate := given.max_failure_rate, int | float):
            raise BadInput("hydra.sweeper.max_failure_rate should be a number.")

        ranged = [o for o in composer.overrides if o.is_sweep_override()]
        dimensions = [sweeper.dimension(override) for override in ranged]
        groups = [o.get_key_element() for o in ranged if composer.reader.needs_hydra(o)]
        search = Search(dimensions, trials, batch, rate, sampler, arguments, groups, {})
        axes = [one.choices if one.key in groups else [one.first] for one in dimensions]
        for values in itertools.product(*axes):
            proposal: Proposal = dict(zip((one.key for one in dimensions), values, strict=True))
            search.templates[search.choice(proposal)] = _trial_values(composer, search, proposal, 0)
    return search


def composed(composer: Composer, search: Search, proposal: Proposal, number: int) -> Config:
    """Returns the config of a trial of the search that this command asked for."""
    with using_hydra():
        return JobValidator().validate(_trial_values(composer, search, proposal, number))


def replayed(composer: Composer, search: Search, proposal: Proposal, like: Config | None) -> Config:
    """Returns the config of a stored search's trial. `like` is a trial with the same groups."""
    plain = copy.deepcopy(search.templates[search.choice(proposal)])
    if like:  # that trial has the data's present path, which may have changed
        for key, value in like.dotted().items():
            put(plain, key, value)
    with using_hydra():
        for override in composer.reader.read(search.words(proposal)):
            if override.get_key_element() not in search.groups:
                apply(plain, override, literal=True)
    return JobValidator().validate(plain)


def _trial_values(
    composer: Composer, search: Search, proposal: Proposal, number: int
) -> dict[str, Any]:
    fixed = as_words(o for o in composer.overrides if not o.is_sweep_override())
    plain = composer.job_values([*fixed, *search.words(proposal)], number)
    plain.pop("tracking", None)
    return plain
