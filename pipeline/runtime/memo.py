"""Work that depends only on the data, done once for all the jobs of one worker."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

Value = TypeVar("Value")
Arguments = TypeVarTuple("Arguments")


class Memo:
    """Keeps the latest results of each function that is called through it.

    One thread owns it. It holds live figures, so nothing from it may be handed to a user who
    could then make another run with it.

    >>> memo = Memo()
    >>> memo.of(list, "ab") is memo.of(list, "ab"), memo.of(list, "ab") is Memo().of(list, "ab")
    (True, False)
    """

    def __init__(self) -> None:
        self._kept: dict[object, dict[object, Any]] = {}
        self.seconds: dict[object, float] = {}  # that each function took when it last really ran

    def of(
        self, function: Callable[[*Arguments], Value], *arguments: *Arguments, keep: int = 1
    ) -> Value:
        kept: dict[object, Value] = self._kept.setdefault(function, {})
        if arguments not in kept:
            while len(kept) >= keep:  # first, or two datasets would be in memory at once
                del kept[next(iter(kept))]
            start = time.perf_counter()
            kept[arguments] = function(*arguments)
            self.seconds[function] = time.perf_counter() - start
        return kept[arguments]
