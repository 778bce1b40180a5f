"""A real camera, kept open: when it hangs, crashes or is unplugged, it is reopened in the background."""

import logging
import threading
import time
from typing import Any

from speckleqc.cameras.base import BAD_FRAMES_BEFORE_ALARM, IDLE_CHECK_S, Camera, Edge, camera_alarm
from speckleqc.cameras.driver import Opened
from speckleqc.cameras.process import DriverProcess, SharedFrame
from speckleqc.errors import CameraError
from speckleqc.health import Health
from speckleqc.images import Image
from speckleqc.settings.cameras import LiveSettings

log = logging.getLogger(__name__)

OPEN_S = 30  # the SDK takes seconds to start
RELEASE_S = 5  # for the driver to release its device
HANG_S = 2  # how far a driver may overstay its own timeout
BUSY_S = 0.25  # a capture that starts later than this could show the next part
EDGE_POLL_S = 0.2
FIRST_RETRY_S, LAST_RETRY_S = 0.1, 5
MAX_EDGES_AT_ONCE = 16


class LiveCamera(Camera):
    """A `Camera`, or a `WiredCamera` if `wired`. While it is down, the alarm `<role>_camera` says why."""

    def __init__(self, role: str, settings: LiveSettings, health: Health, *, wired: bool = False) -> None:
        self.opened: Opened | None = None  # as of the last time that it opened
        self._role, self._settings, self._health, self._wired = role, settings, health, wired
        self._limit_s = settings.timeout_s + (settings.exposure_us or 0) / 1e6 + HANG_S
        self._frame = SharedFrame.create()
        self._process: DriverProcess | None = None
        self._in_call = threading.Lock()
        self._fault = "The camera is still opening."  # empty while it is open
        self._driver_alarms: dict[str, str] = {}
        self._bad_frames = 0
        self._answered_s = 0.0
        self._retry_s: float = FIRST_RETRY_S
        self._tried, self._wake, self._closing = threading.Event(), threading.Event(), threading.Event()
        self._keeper = threading.Thread(target=self._keep_open, name=f"{role} camera", daemon=True)
        self._keeper.start()

    @property
    def ready(self) -> bool:
        return not self._fault and not self._closing.is_set()

    def wait_ready(self, timeout_s: float) -> bool:
        """Wait for the first attempt to open to end, and say whether the camera is open."""
        self._tried.wait(timeout_s)
        return self.ready

    def grab(self) -> Image:
        if self._wired:
            raise CameraError("The camera takes a frame only on a pulse at its trigger input.")
        _, image, error = self._call("grab")
        if image is None:
            raise CameraError(error)
        return image

    def edges(self, timeout_s: float) -> list[Edge]:
        deadline_s = time.monotonic() + timeout_s
        found: list[Edge] = []
        while len(found) < MAX_EDGES_AT_ONCE and not self._closing.is_set():
            wait_s = 0 if found else min(max(deadline_s - time.monotonic(), 0), EDGE_POLL_S)
            edges, image, error = self._call("edges", wait_s)
            if edges:
                found += [*edges[:-1], Edge(edges[-1].time_s, image)]
            elif found or time.monotonic() >= deadline_s:
                break
            elif error:
                self._closing.wait(wait_s)
        return found

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        if self._process:
            self._process.hang_up()
        self._keeper.join()

    def _call(self, method: str, *arguments: Any) -> tuple[Any, Image | None, str]:
        """Return the driver's answer, its frame and its error, and take note of a fault."""
        if not self.ready or not self._in_call.acquire(timeout=BUSY_S):
            return None, None, self._fault or "The camera is busy or closing."
        try:
            if not self.ready or not self._process:
                return None, None, self._fault or "The camera is closing."
            reply = self._process.call(method, *arguments, timeout_s=self._limit_s)
            self._answered_s = time.monotonic()
            for name, amount in reply.counts.items():
                self._health.count(f"{self._role}_frames_{name}", amount)
            self._show_alarms(reply.alarms)
            if reply.layout:
                self._bad_frames, self._retry_s, self.began_s = 0, FIRST_RETRY_S, reply.began_s
            elif reply.error or reply.value:
                self._bad_frames += 1
            if reply.fatal:
                self._fail(reply.error)
            elif self._bad_frames >= BAD_FRAMES_BEFORE_ALARM:
                self._fail("Several frames in a row were lost or incomplete. Check the cable and the port.")
            image = self._frame.read(reply.layout) if reply.layout else None
            return reply.value, image, reply.error if self.ready else self._fault or "The camera is closing."
        finally:
            self._in_call.release()

    def _show_alarms(self, alarms: dict[str, str]) -> None:
        for code in self._driver_alarms.keys() - alarms.keys():
            self._health.clear(code)
        for code, message in alarms.items():
            self._health.alarm(code, message)
        self._driver_alarms = alarms

    def _fail(self, message: str) -> None:
        if not self._closing.is_set():
            self._fault = message
            self._health.alarm(camera_alarm(self._role), message)
        self._wake.set()

    def _keep_open(self) -> None:
        while not self._closing.is_set():
            try:
                self._process = DriverProcess(self._settings, self._frame, wired=self._wired)
            except OSError as error:
                self._fail(f"Cannot start the camera's process: {error.strerror}. Check memory and limits.")
            else:
                if not self._closing.is_set():
                    self._open(self._process)
                self._tried.set()
                self._watch()
                with self._in_call:
                    self._process.close(RELEASE_S)
            self._tried.set()
            self._closing.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)
        self._frame.close()
        self._show_alarms({})
        self._health.clear(camera_alarm(self._role))
        self._tried.set()

    def _open(self, process: DriverProcess) -> None:
        reply = process.call("open", timeout_s=OPEN_S + self._limit_s)
        if reply.error:
            self._fail(reply.error)
            return
        if self.opened:
            self._health.count(f"{self._role}_reopens")
        self.opened, self._settings = reply.value, reply.value.settings
        log.info("The %s camera is open: %s. %s", self._role, reply.value.description, reply.value.doubt)
        with self._in_call:  # so that a fault in the first capture cannot come before its alarm is cleared
            self._wake.clear()
            self._fault, self._bad_frames = "", 0
            self._health.clear(camera_alarm(self._role))

    def _watch(self) -> None:
        """Return once the camera is down or closing. An idle one is asked now and then if it is there."""
        while self.ready and not self._wake.wait(IDLE_CHECK_S):
            if time.monotonic() - self._answered_s >= IDLE_CHECK_S and not self._in_call.locked():
                self._call("check")
