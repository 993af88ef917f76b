"""Work that depends only on the data, done once for all the jobs of one worker."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, TypeVarTuple

from pipeline.runtime import progress

Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


class Memo:
    """Keeps the latest results of each function that is called through it.

    A memo belongs to one thread. Its results are shared and include figures that get redrawn,
    so they must not be handed to a user while more runs may use the memo.

    >>> memo = Memo()
    >>> memo.of(list, "ab") is memo.of(list, "ab"), memo.of(list, "ab") is Memo().of(list, "ab")
    (True, False)
    """

    def __init__(self) -> None:
        self._kept: dict[object, dict[object, tuple[Any, float]]] = {}
        self.saved = 0.0  # the seconds that reusing results has saved

    def of(
        self, function: Callable[[*Arguments], Value], *arguments: *Arguments, keep: int = 1
    ) -> Value:
        """Returns `function(*arguments)`, from the function's last `keep` results if possible."""
        kept: dict[object, tuple[Value, float]] = self._kept.setdefault(function, {})
        if arguments in kept:
            self.saved += kept[arguments][1]
        else:
            while len(kept) >= keep:  # evict first, so that two datasets are not held at once
                del kept[next(iter(kept))]
            start = time.perf_counter()
            kept[arguments] = function(*arguments), time.perf_counter() - start
        return kept[arguments][0]


class Stopwatch:
    """Times the stages. A result from the memo counts for the time that it first took."""

    def __init__(self, memo: Memo) -> None:
        self.memo = memo
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        progress.report(stage.capitalize(), 0, None)
        start = time.perf_counter() + self.memo.saved
        yield
        self.seconds[stage] = time.perf_counter() + self.memo.saved - start
