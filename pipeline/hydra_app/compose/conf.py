"""`conf/` as Hydra composes it for one command. Nothing is validated here."""

import argparse
import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.hydra_app.compose import hydra_internals
from pipeline.hydra_app.compose.hydra_errors import explained
from pipeline.hydra_app.compose.quoting import as_typed
from pipeline.hydra_app.compose.reader import Reader, lines
from pipeline.runtime.errors import BadInput

PACKAGE = "pkg://pipeline.conf"


class Conf:
    """Hydra needs a tenth of a second to compose a config.

    So it is asked once for each choice of groups, and the values that differ from job to job are
    set on plain copies.
    """

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._plain: dict[tuple[str, ...], Any] = {}
        if flags.config_dir and not Path(flags.config_dir).is_dir():
            raise BadInput(f"There is no folder {flags.config_dir}. Check --config-dir.")
        main = str(Path(flags.config_path).absolute()) if flags.config_path else PACKAGE
        extra = f"file://{Path(flags.config_dir).absolute()}" if flags.config_dir else None
        with explained():
            self.loader = hydra_internals.loader(main, extra)
            self.reader = Reader(self.loader)
            typed = self.reader.read(as_typed(word, True) for word in flags.overrides)
            self._fixed = [o for o in self._for_hydra(typed) if not o.is_sweep_override()]
            self.master = self._compose(self._fixed)
            hydra = self.master.hydra
            self.is_sweep = bool(
                flags.multirun or hydra.mode == RunMode.MULTIRUN or hydra.sweeper.get("params")
            )
            if self.is_sweep and (flags.run or hydra.mode == RunMode.RUN):
                raise BadInput("--run and hydra.mode=RUN are for one run, and this is a sweep.")
            self.typed = self.reader.read(as_typed(w, self.is_sweep) for w in flags.overrides)
            self.is_search = "BasicSweeper" not in hydra.sweeper._target_

    def help(self) -> str:
        """Hydra's own takes a second, because it copies all its configs for every group."""
        with explained():
            options = self.loader.get_group_options
            groups = [
                f"{g}: {', '.join(options(g.lstrip('+')))}\n"
                for g in ("dataset", "train", "+experiment")
            ]
            return (
                str(self.master.hydra.help.template)
                .replace("$APP_CONFIG_GROUPS", "".join(groups))
                .replace("$CONFIG", OmegaConf.to_yaml(self.defaults(self._fixed)))
            )

    def defaults(self, choices: Sequence[Override]) -> dict[str, Any]:
        """The values in `conf/` for a choice of groups, as a copy to change."""
        if lines(choices) not in self._plain:
            composed = self._compose(choices)
            own = OmegaConf.masked_copy(composed, [str(k) for k in composed if k != "hydra"])
            self._plain[lines(choices)] = OmegaConf.to_container(own)
        return dict(copy.deepcopy(self._plain[lines(choices)]))

    def _for_hydra(self, overrides: Sequence[Override]) -> list[Override]:
        return [override for override in overrides if self.reader.for_hydra(override)]

    def _compose(self, choices: Sequence[Override]) -> DictConfig:
        words, name = lines(choices), self.flags.config_name or "config"
        if words not in self._composed:
            try:
                config = self.loader.load_configuration(name, list(words), RunMode.MULTIRUN)
            except KeyError as error:  # Hydra reads `os.environ` for `env_copy`
                if isinstance(error, OmegaConfBaseException):
                    raise
                raise BadInput(f"hydra.job.env_copy names {error}, which is not set.") from None
            except (AttributeError, AssertionError):  # OmegaConf can't add to a null dictionary
                if not any(o.key_or_group.startswith("hydra.sweeper.params") for o in choices):
                    raise
                raise BadInput(
                    "hydra.sweeper.params is for a recipe. On the command line, give the values "
                    "as overrides, as in -m seed=1,2."
                ) from None
            self._composed[words] = config
        return self._composed[words]
