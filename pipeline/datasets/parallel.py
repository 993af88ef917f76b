"""Shares work among threads. That pays for Arrow and NumPy, which release the GIL."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(function: Callable[[Item], Result], items: Collection[Item]) -> list[Result]:
    """Returns the results in order, from as many threads as Arrow has. It obeys OMP_NUM_THREADS."""
    if (count := min(len(items), pa.cpu_count())) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, items))
