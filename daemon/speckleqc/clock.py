"""The time that ages are measured against."""

import time

_START_UNIX_S = time.time() - time.monotonic()


def cautious_now_s() -> float:
    """Unix time that ignores forward steps of the clock, so that a step expires and deletes nothing."""
    return min(time.time(), _START_UNIX_S + time.monotonic())
