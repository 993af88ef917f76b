"""Makes `range()` give exact decimal values, and leave out its end as Python's does.

Hydra adds up binary fractions, so its `range(0,0.4,0.1)` has 0.30000000000000004 and ends in 0.4.
It sorts and casts a range by changing its ends, which gives other values altogether.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, RangeSweep

from pipeline.runtime.errors import BadInput

MAX_JOBS = 20_000


def check_job_count(count: int) -> None:
    if count > MAX_JOBS:
        raise BadInput(f"This sweep has more than the limit of {MAX_JOBS:,} jobs. Split it.")


@dataclass(frozen=True)
class ExactRange:
    """The values of a range, in exact arithmetic.

    >>> list(ExactRange.of(RangeSweep(start=0, stop=0.4, step=0.1)))
    [0.0, 0.1, 0.2, 0.3]
    """

    start: Fraction
    step: Fraction
    count: int
    whole: bool  # whether the values are integers

    @classmethod
    def of(cls, sweep: RangeSweep) -> "ExactRange":
        typed: tuple[Any, ...] = (sweep.start, sweep.stop, sweep.step)
        if not sweep.step or not all(map(math.isfinite, typed)):
            raise BadInput("A range needs finite ends, and a step that is not 0.")
        start, stop, step = (Fraction(str(number)) for number in typed)
        count = max(0, math.ceil((stop - start) / step))
        return cls(start, step, count, all(isinstance(number, int) for number in typed))

    def at(self, index: int) -> int | float:
        return self.number(self.start + index * self.step)

    def number(self, value: Fraction) -> int | float:
        return int(value) if self.whole else float(value)

    def __iter__(self) -> Iterator[int | float]:
        check_job_count(self.count)
        return map(self.at, range(self.count))


def _sort(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    sweep = args[0] if len(args) == 1 else kwargs.get("sweep")
    if not isinstance(sweep, RangeSweep):
        return usual(*args, **kwargs)
    steps, descends = ExactRange.of(sweep), sweep.step < 0
    if descends == kwargs.get("reverse", False):
        return replace(sweep, shuffle=False)
    first, stop = steps.at(steps.count - 1), steps.at(-1)  # -1 is one step before the start
    return replace(sweep, start=first, stop=stop, step=-sweep.step, shuffle=False)


def _int(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    sweep = args[0] if len(args) == 1 else kwargs.get("value")
    if not isinstance(sweep, RangeSweep):
        return usual(*args, **kwargs)
    steps = ExactRange.of(sweep)
    if steps.start.denominator == steps.step.denominator == 1:
        start, stop = int(steps.at(0)), int(steps.at(steps.count))
        return replace(sweep, start=start, stop=stop, step=int(steps.step))
    values: list[Any] = list(dict.fromkeys(map(int, steps)))
    return ChoiceSweep(tags=sweep.tags, list=values, shuffle=sweep.shuffle)


# These wrap the functions of the same names in Hydra's override grammar.
FUNCTIONS = {"sort": _sort, "int": _int}
