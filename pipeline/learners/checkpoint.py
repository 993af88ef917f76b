"""An old import path, which goes as soon as nothing imports it."""

from pipeline.learners.training import Checkpoint as Checkpoint
from pipeline.learners.training import checked_finite as finite
from pipeline.learners.training import report_progress as report

__all__ = ["Checkpoint", "finite", "report"]
