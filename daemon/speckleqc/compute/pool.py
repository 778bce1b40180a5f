"""One set of worker threads for every tracker. The work releases the GIL, and idle threads sleep."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(CORES, 8)


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process, as a fork keeps none of the threads."""
    return ThreadPoolExecutor(THREADS, "measure")


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of each item, in order. The caller works too, so it never waits for a busy pool."""
    results: dict[int, Result] = {}
    queue = enumerate(items)

    def drain() -> None:
        for index, item in queue:
            results[index] = work(item)

    helpers = []
    for _ in range(min(THREADS, len(items)) - 1):
        with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            helpers.append(_pool(os.getpid()).submit(drain))
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


def per_thread(make: Callable[[Item], Result], kept: int = 1) -> Callable[[Item], Result]:
    """`make` with a cache for each thread, so that scratch memory is used again but never shared."""
    local = threading.local()

    def own(key: Item) -> Result:
        if not hasattr(local, "make"):
            local.make = lru_cache(kept)(make)
        made: Result = local.make(key)
        return made

    return own


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that do not depend on each other."""
    return parallel_map(lambda job: job(), jobs)
