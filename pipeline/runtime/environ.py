"""Environment variables that hold for a while, and are then put back.

A process has one environment, and threads leave their blocks in any order. So each variable is
worked out from the blocks that are still open, and the last to leave restores it.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_lock = threading.RLock()
_blocks: dict[object, tuple[Mapping[str, str], Mapping[str, str]]] = {}
_originals: dict[str, str | None] = {}


@contextmanager
def changed(values: Mapping[str, str], defaults: Mapping[str, str] | None = None) -> Iterator[None]:
    """Sets the `values` during the block, and those `defaults` that the user has not set."""
    block, names = object(), {*values, *(defaults or {})}
    try:
        with _lock:
            _blocks[block] = (dict(values), dict(defaults or {}))
            for name in names:
                _originals.setdefault(name, os.environ.get(name))
                _update(name)
        yield
    finally:
        with _lock:
            _blocks.pop(block, None)
            for name in names & _originals.keys():
                _update(name)


def _update(name: str) -> None:
    """Sets a variable to the newest block's value, or else the user's, or the oldest default."""
    values = [given[name] for given, _ in reversed(_blocks.values()) if name in given]
    defaults = [given[name] for _, given in _blocks.values() if name in given]
    choices = [value for value in (*values, _originals[name], *defaults) if value is not None]
    if choices:
        os.environ[name] = choices[0]
    else:
        os.environ.pop(name, None)
    if not values and not defaults:
        del _originals[name]
