"""Ages that a step of the wall clock does not upset."""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

_START_UNIX_S = time.time() - time.monotonic()


class Moment(NamedTuple):
    unix_s: float
    boot_id: str
    uptime_s: float

    @classmethod
    def now(cls) -> "Moment":
        return cls(time.time(), _boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME))

    @property
    def age_s(self) -> float:
        """Only the wall clock reaches back past a reboot. If it has gone back, count from the boot."""
        now = Moment.now()
        if now.boot_id == self.boot_id:
            return now.uptime_s - self.uptime_s
        return now.unix_s - self.unix_s if now.unix_s >= self.unix_s else now.uptime_s


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def cautious_now_s() -> float:
    """Unix time that ignores forward steps of the clock, so that a step expires and deletes nothing."""
    return min(time.time(), _START_UNIX_S + time.monotonic())
