"""Overrides and `conf/` become configs: one, a grid of them, or variations of stored ones."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from pipeline.config import Config, Tracking
from pipeline.hydra_app.compose import job_config, ranges, search_space, settings, variations
from pipeline.hydra_app.compose.conf import Conf
from pipeline.hydra_app.compose.hydra_errors import explained
from pipeline.hydra_app.compose.overrides import Keys, apply, grid
from pipeline.hydra_app.compose.reader import lines
from pipeline.runtime import environ
from pipeline.runtime.errors import BadInput
from pipeline.validation import validate_tracking


@dataclass(frozen=True)
class Request:
    """What a command line asks for: one run, a grid of them, or a search."""

    configs: list[Config]  # for a search, only probes of the ends of its ranges
    words: list[tuple[str, ...]]  # the overrides that gave each
    tracking: Tracking
    is_sweep: bool
    is_search: bool
    recipe: str | None


class Composer(Conf):
    """Makes the validated configs of one command's jobs."""

    def request(self) -> Request:
        with explained():
            settings.check(self.master, self.typed, self.is_sweep)
            for override in self.typed:
                if not self.is_sweep and override.is_sweep_override():
                    key = override.key_or_group
                    raise BadInput(f"{key} has several values. Add -m to sweep them.")
            overrides, keys = self.overrides(), Keys()
            jobs: dict[str, tuple[Config, tuple[str, ...]]] = {}
            places = []
            for words in search_space.probes(overrides) if self.is_search else grid(overrides):
                plain = self.plain(words, len(jobs) if self.is_sweep else None)
                tracking = plain.pop("tracking", None)
                config = keys.fitted(plain)
                places.append(validate_tracking(tracking))
                own = [o for o in self.reader.read(words) if not o.is_hydra_override()]
                jobs.setdefault(identity(config), (config, lines(own)))
        configs, job_words = map(list, zip(*jobs.values(), strict=True))
        keys.check(configs)
        if len({(place.uri, place.experiment) for place in places}) > 1:
            raise BadInput("The jobs of a sweep share one store and one experiment.")
        if len({place.name for place in places}) > 1:
            raise BadInput(
                "tracking.name names the whole sweep, so it can't follow a value that is swept. "
                "Give it one name."
            )
        if self.is_search:
            search_space.check_validated(configs)
        recipe = self.master.hydra.runtime.choices.get("experiment")
        return Request(configs, job_words, places[0], self.is_sweep, self.is_search, recipe)

    def overrides(self) -> list[Override]:
        """Those of the recipe and of the command line, which wins."""
        params = self.master.hydra.sweeper.get("params")
        recipe: Any = OmegaConf.to_container(params) if params else {}  # each job resolves `${…}`
        listed = self.reader.read(f"{key}={value}" for key, value in recipe.items())
        return list({o.key_or_group: o for o in (*listed, *self.typed)}.values())

    def plain(self, words: Sequence[str], number: int | None) -> dict[str, Any]:
        """The values of a job, resolved but not yet validated. `number` is its place in a sweep."""
        overrides = self.reader.read(words)
        chosen = self._for_hydra(overrides)
        plain = self.defaults(chosen)
        for override in overrides:
            if not self.reader.for_hydra(override):
                apply(plain, override)
        if "${" not in repr(plain):
            return plain
        if "${hydra" not in repr(plain) and not self.master.hydra.job.env_set:
            config = OmegaConf.create(plain)
            OmegaConf.copy_cache(self.master, config)
            resolved: Any = OmegaConf.to_container(config, resolve=True)
        else:
            composed = self._compose(chosen)
            OmegaConf.copy_cache(self.master, composed)
            own = lines([o for o in overrides if not o.is_hydra_override()])
            config = job_config.job_config(composed, plain, own, number)
            with job_config.current(config), environ.changed(dict(config.hydra.job.env_set)):
                resolved = {key: _resolved(config[key]) for key in plain}
        OmegaConf.copy_cache(config, self.master)  # `${now:…}` is one moment for all jobs
        return dict(resolved)

    def vary(self, stored: Config) -> Config:
        """A stored config with this command's overrides. Its other values stay as they were."""
        return self.vary_all([stored])[0]

    def vary_all(self, stored: Sequence[Config]) -> list[Config]:
        """The same for the jobs of a sweep, where a key applies to those that have it."""
        for override in self.typed:
            if override.is_sweep_override():
                raise BadInput(
                    f"A rerun takes one value for {override.key_or_group}. To add several to a "
                    "sweep, use `perceptron resume`."
                )
        return variations.varied(stored, self.changes(), self.reader, self.defaults)

    def grow(self, stored: Sequence[Config]) -> list[Config]:
        """What is new, if each stored config is varied with each job of this command's grid."""
        known, changes = {identity(config) for config in stored}, self.changes()
        # Configs that differ only in what is about to be replaced would all give the same.
        bases = {identity(config, [o.key_or_group for o in changes]): config for config in stored}
        varied = variations.varied(list(bases.values()), changes, self.reader, self.defaults)
        new = [c for name, c in {identity(c): c for c in varied}.items() if name not in known]
        if len(stored) + len(new) > ranges.MAX_JOBS:
            raise ranges.too_many()
        return new

    def changes(self) -> list[Override]:
        """The typed overrides that bear on what a run stores."""
        mine = [o for o in self.typed if not o.is_hydra_override()]
        return [o for o in mine if not o.key_or_group.startswith("tracking")]


def identity(config: Config, apart_from: Iterable[str] = ()) -> str:
    """The same text for configs that are the same."""
    values = config.dotted()
    for key in apart_from:
        values.pop(key, None)
    return json.dumps(values, sort_keys=True)


def _resolved(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
