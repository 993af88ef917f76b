"""From the words of a command line to validated configs. Hydra's objects go no further in."""

from pipeline.compose.composer import Composer, Request
from pipeline.compose.flags import answer, only_asks, parse_flags

__all__ = ["Composer", "Request", "answer", "only_asks", "parse_flags"]
