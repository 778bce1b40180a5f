"""Pictures, drawn one at a time in a process of low priority, as Matplotlib would hold the daemon's GIL."""

import os
import threading
from collections.abc import Hashable

from speckleqc.child import Child, NoAnswer
from speckleqc.errors import Refused, SpeckleError

MAX_WAITING = 32
MAX_CACHE_BYTES = 8_000_000
NICENESS = 10
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
DRAW_S = 120  # at that priority, beside an inspection that takes every core


class Studio:
    """Safe to use from any thread. The process starts at the first picture."""

    def __init__(self) -> None:
        self._cache: dict[Hashable, bytes] = {}
        self._seats = threading.Semaphore(MAX_WAITING)
        self._drawing = threading.Lock()
        self._painter: Child | None = None
        self._closed = False

    def draw(self, key: Hashable, name: str, *arguments: object) -> bytes:
        """Call a function of `drawings`, unless the picture of this key is at hand. Raises SpeckleError."""
        if picture := self._cache.get(key):
            return picture
        if not self._seats.acquire(blocking=False):
            raise Refused("Too many pictures are being drawn. Try again in a moment.")
        try:
            with self._drawing:
                picture = self._cache[key] = self._cache.get(key) or self._ask(name, arguments)
                while sum(map(len, self._cache.values())) > MAX_CACHE_BYTES:
                    del self._cache[next(iter(self._cache))]
                return picture
        finally:
            self._seats.release()

    def close(self) -> None:
        self._closed = True
        if painter := self._painter:
            painter.process.kill()
        with self._drawing:
            self._stop_painter()

    def _ask(self, name: str, arguments: tuple[object, ...]) -> bytes:
        if self._painter and self._painter.process.poll() is not None:
            self._stop_painter()
        if self._closed:
            raise Refused("The station is stopping.")
        try:
            answer: bytes | SpeckleError = (self._painter or self._start_painter()).ask(
                (name, arguments), DRAW_S
            )
        except (NoAnswer, OSError):
            self._stop_painter()
            raise Refused(
                "The picture could not be drawn. Try again; if this repeats, see the station's log."
            ) from None
        if isinstance(answer, SpeckleError):
            raise answer
        return answer

    def _start_painter(self) -> Child:
        self._painter = painter = Child("speckleqc.web.painter", environment=ONE_THREAD)
        os.setpriority(os.PRIO_PROCESS, painter.process.pid, os.nice(0) + NICENESS)
        threading.Thread(
            target=painter.process.wait, name="painter", daemon=True
        ).start()  # reaps it once idle
        return painter

    def _stop_painter(self) -> None:
        if painter := self._painter:
            self._painter = None
            painter.close()
