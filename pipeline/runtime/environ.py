"""Environment variables that hold for a while, and are then put back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def changed(values: Mapping[str, str], defaults: Mapping[str, str] | None = None) -> Iterator[None]:
    """Set the `values`, and those `defaults` that the user has not set."""
    unset = {name: value for name, value in (defaults or {}).items() if name not in os.environ}
    before = {name: os.environ.get(name) for name in (*unset, *values)}
    os.environ.update({**unset, **values})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
