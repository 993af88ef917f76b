"""From the words of a command line to validated configs. Hydra's objects go no further in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.compose.flags import answer, only_asks, parse_flags

if TYPE_CHECKING:
    from pipeline.compose.composer import Composer, Request

__all__ = ["Composer", "Request", "answer", "only_asks", "parse_flags"]


def __getattr__(name: str) -> Any:
    """These bring in pydantic, which would take a fifth of the time of `--help`."""
    if name in ("Composer", "Request"):
        return getattr(import_module(f"{__name__}.composer"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
