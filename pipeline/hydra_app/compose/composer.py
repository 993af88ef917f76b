"""Makes configs from overrides and `conf/`: one, a grid of them, or variations of stored ones."""

import itertools
import json
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from pipeline import learners
from pipeline.config import Config, Tracking
from pipeline.config.data import DataConfig
from pipeline.config.keys import flatten
from pipeline.config.learner import ByData
from pipeline.hydra_app.compose import class_names, job_config, ranges, settings, sweeper
from pipeline.hydra_app.compose.conf import Conf, as_words, using_hydra
from pipeline.hydra_app.compose.masking import refusal
from pipeline.hydra_app.compose.overrides import JobValidator, apply, grid, put
from pipeline.runtime import environ, progress, secrets
from pipeline.runtime.errors import BadInput
from pipeline.validation import validate_tracking

# When a rerun chooses another dataset or learner, these keys always come from the new choice.
FROM_NEW_CHOICE = ("name", "keep", "pair")
# These keys mean the same for every learner, so they keep a value that the user had changed.
SAME_FOR_ALL_LEARNERS = ("epochs", "shuffle", "balance")

Section = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """What a command line asks for: one run, a grid of them, or a search."""

    configs: list[Config]  # for a search, a few configs at the ends of its ranges, to check
    words: list[tuple[str, ...]]  # the overrides of each config
    tracking: Tracking
    is_sweep: bool
    is_search: bool
    recipe: str | None


class Composer(Conf):
    """Makes the validated configs of one command's jobs."""

    def request(self) -> Request:
        """Returns the config of each job. Jobs with equal configs count once."""
        with using_hydra():
            settings.check(self.master, self.typed, self.is_sweep)
            for override in self.typed:
                if not self.is_sweep and override.is_sweep_override():
                    key = override.key_or_group
                    if key.startswith("train.tune."):
                        raise BadInput(f'{key} takes a list in brackets: "{key}=[A,B,C]".')
                    raise BadInput(f"{key} has several values. Add -m to sweep them.")
            overrides, validator = self.overrides, JobValidator()
            jobs: dict[str, tuple[Config, tuple[str, ...]]] = {}
            trackings = []
            for words in sweeper.probes(overrides) if self.is_search else grid(overrides):
                plain = self.job_values(words, len(jobs) if self.is_sweep else None)
                tracking_keys = plain.pop("tracking", None)
                config = validator.validate(plain)
                trackings.append(validate_tracking(tracking_keys))
                own = [o for o in self.reader.read(words) if not o.is_hydra_override()]
                jobs.setdefault(identity(config), (config, as_words(own)))
        configs, job_words = map(list, zip(*jobs.values(), strict=True))
        validator.refuse_unused_keys(configs)
        if len({(tracking.uri, tracking.experiment) for tracking in trackings}) > 1:
            raise BadInput(
                "The jobs of a sweep share one store and one experiment. Give tracking.uri and "
                "tracking.experiment one value each."
            )
        if len({tracking.name for tracking in trackings}) > 1:
            raise BadInput(
                "tracking.name names the whole sweep, so it can't depend on a swept key. "
                "Give it one name."
            )
        if any(tracking.tags != trackings[0].tags for tracking in trackings):
            raise BadInput("A sweep and its jobs share their tracking.tags. Give each one value.")
        if self.is_search:
            sweeper.require_validation_part(configs)
        values = (o for o in self._stored_overrides() if not self.reader.needs_hydra(o))
        typed = flatten({o.key_or_group: o.value() for o in values if not o.is_delete()})
        _tell_ineffective(typed, configs)
        recipe = self.master.hydra.runtime.choices.get("experiment")
        return Request(configs, job_words, trackings[0], self.is_sweep, self.is_search, recipe)

    @cached_property
    def overrides(self) -> list[Override]:
        """The overrides of the recipe and of the command line. The command line wins."""
        params = self.master.hydra.sweeper.get("params")
        recipe: Any = OmegaConf.to_container(params) if params else {}  # each job resolves `${…}`
        listed = self.reader.read(f"{key}={value}" for key, value in recipe.items())
        return list({o.key_or_group: o for o in (*listed, *self.typed)}.values())

    def job_values(self, words: Sequence[str], number: int | None) -> dict[str, Any]:
        """Returns a job's values, resolved but not validated. `number` is its place in a sweep."""
        overrides = self.reader.read(words)
        in_full = self.with_long_form(overrides)
        plain = self.defaults(self.reader.hydra_part(in_full))
        for override in in_full:
            if not self.reader.needs_hydra(override):
                apply(plain, override)
        known, interpolated = set[str](), []
        if "${" in repr(plain):
            interpolated = [key for key, value in flatten(plain).items() if "${" in repr(value)]
            plain, known = self._resolved(plain, overrides, number)
        # Each secret becomes `***`, in the values and in the stored command line.
        for key, value in self.masker.masked_values(flatten(plain), known, interpolated).items():
            put(plain, key, value)
            self.flags.command = secrets.redact(self.flags.command)
        class_names.resolve_classifier(plain, self.overrides)
        class_names.resolve_steps(plain)
        return plain

    def _resolved(
        self, plain: dict[str, Any], overrides: Sequence[Override], number: int | None
    ) -> tuple[dict[str, Any], set[str]]:
        """Returns the values with `${…}` filled in, and the secrets that this has brought in."""
        text = " ".join(map(str, flatten(plain).values()))
        if "${hydra" not in repr(plain) and not self.master.hydra.job.env_set:
            config = OmegaConf.create(plain)
            OmegaConf.copy_cache(self.master, config)
            resolved: Any = OmegaConf.to_container(config, resolve=True)
            known = secrets.referenced_in(text)
        else:  # only now is the job's whole Hydra config needed, which is slow to build
            composed = self._compose(self.reader.hydra_part(self.with_long_form(overrides)))
            OmegaConf.copy_cache(self.master, composed)
            own = as_words([o for o in overrides if not o.is_hydra_override()])
            config = job_config.job_config(composed, plain, own, number)
            with job_config.current(config), environ.changed(dict(config.hydra.job.env_set)):
                resolved = {key: _as_plain(config[key]) for key in plain}
                known = secrets.referenced_in(text)
        OmegaConf.copy_cache(config, self.master)  # `${now:…}` is one moment for all jobs
        return dict(resolved), known

    def vary_all(self, stored: Sequence[Config]) -> list[Config]:
        """Returns the configs for a rerun. Each override changes the configs that have its key."""
        for override in self.typed:
            if override.is_sweep_override():
                raise BadInput(
                    f"A rerun takes one value for {override.key_or_group}. To add several to a "
                    "sweep, use `perceptron resume`."
                )
        for key in (one.key_or_group for one in self._stored_overrides() if one.is_delete()):
            names = (name for config in stored for name in config.params())
            if "." not in key or not any(f"{name}.".startswith(f"{key}.") for name in names):
                raise BadInput(
                    f"~{key} can't be used. To delete a key, name one that is inside a section of "
                    "the run's config.yaml, as in ~train.params.C."
                )
        return self._varied(stored)

    def grow(self, stored: Sequence[Config]) -> list[Config]:
        """Varies each stored config with each job of this command's grid. Returns the new ones."""
        known = {identity(config) for config in stored}
        # Configs that differ only in keys that are about to be replaced would give the same jobs.
        replaced = [override.key_or_group for override in self.changes()]
        bases = {identity(config, replaced): config for config in stored}
        varied = self._varied(list(bases.values()))
        new = [c for name, c in {identity(c): c for c in varied}.items() if name not in known]
        ranges.check_job_count(len(stored) + len(new))
        return new

    def changes(self) -> list[Override]:
        """Returns the typed overrides that change a stored config. A secret changes nothing."""
        return [o for o in self._stored_overrides() if secrets.MASK not in str(o.input_line)]

    def tell_of_own_test_part(self, config: Config, name: str) -> None:
        """Warns of a typed `dataset.test_fraction` for a dataset that has its own test part."""
        key = "dataset.test_fraction"
        is_typed = any(override.key_or_group == key for override in self.typed)
        if is_typed and key not in config.ineffective_keys():  # or `request` has warned of it
            progress.tell(f"{key} has no effect on {name}, which comes with its own test part.")

    def _stored_overrides(self) -> list[Override]:
        """Returns the typed overrides of the keys that a run stores."""
        ours = [o for o in self.typed if not o.is_hydra_override()]
        return [o for o in ours if not o.key_or_group.startswith("tracking")]

    def _varied(self, stored: Sequence[Config]) -> list[Config]:
        """Returns each stored config, varied by each job of the grid.

        Values come from the stored config. `conf/` is read only for a typed `dataset=` or `train=`.
        """
        validator, configs, typed = JobValidator(), [], set[str]()
        with using_hydra():
            jobs = grid(self._stored_overrides())
            ranges.check_job_count(len(stored) * len(jobs))
            for config, words in itertools.product(stored, jobs):
                plain, overrides = config.plain(), self.with_long_form(self.reader.read(words))
                if in_clear := getattr(config.train, "stored_in_clear", None):
                    plain["train"]["params"] |= in_clear
                for override in self.reader.hydra_part(overrides):
                    group = override.key_or_group
                    if group not in ("dataset", "train"):
                        raise BadInput(
                            f"A stored run can't take another {group}. Choose with dataset= or "
                            "train=, or change its keys one by one."
                        )
                    old = self.defaults(self.reader.read([f"{group}={plain[group]['name']}"]))
                    new = self.defaults([override])
                    plain[group] = _switched(group, plain[group], old[group], new[group])
                for override in itertools.filterfalse(self.reader.needs_hydra, overrides):
                    apply(plain, override, literal=True)
                    values = flatten({override.key_or_group: override.value()})
                    typed.update(values)
                    for key, value in self._secrets_given_again(values, config).items():
                        put(plain, key, value)
                if any(o.key_or_group == "train.estimator" for o in overrides):
                    class_names.resolve_classifier(plain, self.typed)
                if any(o.key_or_group == "features.steps" for o in overrides):
                    class_names.resolve_steps(plain)
                configs.append(validator.validate(plain))
        validator.refuse_unused_keys(configs, among=list(typed))
        _tell_ineffective(typed, configs)
        return configs

    def _secrets_given_again(self, typed: dict[str, Any], stored: Config) -> dict[str, Any]:
        """Returns the typed values that hold a secret, masked.

        A part of a typed value is also a secret if the stored value has `***` in its place.
        """
        before, known = stored.dotted(), set[str]()
        for key, value in typed.items():
            for name in secrets.ENV_REFERENCE.findall(str(value)):
                if secrets.is_secret_variable(name) or secrets.is_secret_name(key):
                    if name in os.environ:
                        raise refusal(key)
                    raise BadInput(f"{key} names the variable {name}, which is not set.")
            known |= secrets.behind_masks(str(before.get(key)), str(value))
        masked = self.masker.masked_values(typed, known, typed)
        self.flags.command = secrets.redact(self.flags.command)
        return masked


def _tell_ineffective(typed: Iterable[str], configs: Sequence[Config]) -> None:
    """Tells of each typed key that has no effect in any of the jobs that have it."""
    reasons: dict[str, str] = {}
    undecided = set(typed)
    for config in configs:
        if not undecided:
            return
        ineffective, values = config.ineffective_keys(), config.dotted()
        reasons = ineffective | reasons
        undecided = {key for key in undecided if key in ineffective or key not in values}
    for key in sorted(undecided & reasons.keys()):
        progress.tell(f"{key} has no effect: {reasons[key]}.")


def identity(config: Config, apart_from: Collection[str] = ()) -> str:
    """Returns a text that is equal for equal configs, ignoring the dotted keys `apart_from`."""
    values = config.plain()
    if apart_from:
        values = {key: value for key, value in flatten(values).items() if key not in apart_from}
    return json.dumps(values, sort_keys=True)


def _as_plain(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node


def _switched(group: str, stored: Section, old: Section, new: Section) -> Section:
    """Returns a stored `dataset` or `train` section after the user has chosen another.

    `old` and `new` are the defaults of the stored choice and of the new one.
    """
    shared = [key for key in stored if key in new and key not in FROM_NEW_CHOICE]
    if stored["name"] == new["name"]:
        kept = [*shared, *stored.keys() & {"in_plugin"}]
    elif group == "dataset":
        kept = [key for key in shared if key in (*DataConfig.model_fields, "source")]
    else:
        changed = [key for key in shared if stored[key] != old.get(key)]
        kept = [key for key in changed if _means_the_same(key, old, new)]
    return new | {key: stored[key] for key in kept}


def _means_the_same(key: str, old: Section, new: Section) -> bool:
    """Whether two learners mean the same by a key. Different defaults imply different scales."""
    if key == "log_every":  # it counts passes or iterations
        return ("epochs" in old) == ("epochs" in new)
    if key in SAME_FOR_ALL_LEARNERS:
        return True
    return old.get(key) == new[key] and _rule_by_data(key, old) == _rule_by_data(key, new)


def _rule_by_data(key: str, defaults: Section) -> ByData | None:
    """Returns what a learner means by `auto` for the key, if that depends on the data."""
    name = defaults["name"]
    return learners.named(name).by_data.get(key) if name in learners.LEARNERS else None
