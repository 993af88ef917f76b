"""Settings of the whole process, changed by work that may run in several threads at once."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class Shared:
    """A context that threads share. The first thread enters it, and the last one leaves it.

    If each thread saved and restored a setting by itself, the first to finish would undo the
    setting while the others still need it, and the last would restore the first thread's value.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[object]]) -> None:
        self._context, self._inside = context, 0
        self._lock, self._stack = threading.Lock(), ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._stack.enter_context(self._context())
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._stack.close()
