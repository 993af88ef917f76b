"""From the words of a command line to validated configs. Hydra's objects go no further in."""

from pipeline.compose.composer import Composer, Request
from pipeline.compose.flags import answer, only_asks, parse_flags
from pipeline.compose.guards import hydra_state

__all__ = ["Composer", "Request", "answer", "hydra_state", "only_asks", "parse_flags"]
