"""What the page knows of a running station, and whether its last verdict may still be shown as current."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from speckleqc.images import Image
from speckleqc.records.result import Result
from speckleqc.records.status import StationStatus
from speckleqc.settings.station import Station

STATUS_EVERY_S = 1  # status takes the database's lock, which inspection needs too
STALE_AFTER_S = 60
STALE_AFTER_INTERVALS = 2.5
SLOW_PART_S = 5


class WatchedPart(Protocol):
    @property
    def result(self) -> Result: ...

    @property
    def images(self) -> Mapping[str, Image]: ...


class WatchedLine(Protocol):
    @property
    def latest(self) -> WatchedPart | None: ...

    @property
    def busy_s(self) -> float: ...


@dataclass(frozen=True)
class Banner:
    result: Result | None  # None until the first part since the start
    age_s: float
    stale_because: str | None


class Watch:
    def __init__(self, station: Station, line: WatchedLine, status: Callable[[], StationStatus]) -> None:
        self.station = station
        self.line = line
        self.fresh_status = status
        self._last: tuple[Result | None, float] = None, time.monotonic()
        self._status: StationStatus | None = None
        self._status_due_s = 0.0
        self._status_lock = threading.Lock()

    def on_result(self, result: Result) -> None:
        if not self._last[0] or self._last[0].verdict != result.verdict:
            self._status_due_s = 0.0  # or a PASS would stand under the alarm that it has cleared
        self._last = result, time.monotonic()  # so that no step of the clock makes an old verdict young

    def status(self) -> StationStatus:
        with self._status_lock:
            if not self._status or time.monotonic() >= self._status_due_s:
                self._status, self._status_due_s = self.fresh_status(), time.monotonic() + STATUS_EVERY_S
            return self._status

    def banner(self) -> Banner:
        status = self.status()
        result, judged_s = self._last
        age_s = time.monotonic() - judged_s
        cause = trouble(status)
        if not cause and self.line.busy_s > SLOW_PART_S:
            cause = "The next part is taking too long"
        if not cause and result and age_s > self._stale_after_s:
            cause = "No new part"
        return Banner(result, age_s, cause)

    @property
    def _stale_after_s(self) -> float:
        web, trigger = self.station.web, self.station.trigger
        if web and web.stale_after_s:
            return web.stale_after_s
        return (
            max(STALE_AFTER_INTERVALS * trigger.seconds, SLOW_PART_S)
            if trigger.type == "interval"
            else STALE_AFTER_S
        )


def trouble(status: StationStatus) -> str | None:
    """Why the station cannot inspect now, if it cannot."""
    if any(alarm.code == "stuck" for alarm in status.alarms):
        return "The station is stuck"
    return None if status.ready else "The station is not ready"
