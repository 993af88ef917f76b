"""Turns the words of a command line into validated configs. Lower layers never see Hydra.

Start at `composer.py`, which makes the configs. `conf.py` reads the command line and `conf/`.

The names load on first use: `Composer` brings in pydantic, which `--help` does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.hydra_app.compose.composer import Composer, Request
    from pipeline.hydra_app.compose.conf import answer, only_asks, parse_flags

__all__ = ["Composer", "Request", "answer", "only_asks", "parse_flags"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "composer" if name in ("Composer", "Request") else "conf"
    return getattr(import_module(f"{__name__}.{home}"), name)
