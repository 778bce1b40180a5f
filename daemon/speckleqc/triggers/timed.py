"""Triggers that a thread of the station's own waits for: an interval, or a camera's trigger line."""

import math
import time
from collections.abc import Callable, Sequence

from speckleqc.cameras.base import Edge, WiredCamera
from speckleqc.records.commands import Inspect, Submit
from speckleqc.worker import Worker


class Interval(Worker):
    """On the monotonic clock, without drift. A stall skips its ticks rather than bursting."""

    def __init__(self, period_s: float, submit: Submit) -> None:
        super().__init__("trigger")
        self._period_s = period_s
        self._submit = submit

    def run(self) -> None:
        start_s, tick = time.monotonic(), 1
        while not self.stopping.wait(start_s + tick * self._period_s - time.monotonic()):
            self._submit(Inspect(command="inspect"))
            tick = max(tick + 1, math.ceil((time.monotonic() - start_s) / self._period_s))


class TriggerLine(Worker):
    def __init__(self, camera: WiredCamera, take: Callable[[Sequence[Edge]], None]) -> None:
        super().__init__("trigger")
        self._camera = camera
        self._take = take

    def run(self) -> None:
        while not self.stopping.is_set():
            self._take(self._camera.edges(timeout_s=0.5))
