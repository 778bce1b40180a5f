"""Timing and tables."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result], seconds: float = 1.0) -> tuple[Result, float]:
    """The result of `work`, and the best milliseconds of the runs that start within `seconds`."""
    deadline, best = time.perf_counter() + seconds, float("inf")
    while True:
        start = time.perf_counter()
        result = work()
        end = time.perf_counter()
        best = min(best, end - start)
        if end >= deadline:
            return result, 1000 * best


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = heading, ["---"] * len(heading), *rows
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
