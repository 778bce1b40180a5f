"""Set-up mode: the cameras belong to the page, and the station judges no part."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import ValidationError

from speckleqc.cameras.adjustable import AdjustableCamera
from speckleqc.errors import CameraError, InputError, Refused
from speckleqc.health import Health
from speckleqc.records.event import STATION, Origin
from speckleqc.records.reasons import Reason
from speckleqc.service.workbench.viewfinder import Viewfinder
from speckleqc.settings.cameras import AnySettings

IDLE_S = 600
ADJUSTABLE = ("exposure_us", "gain_db", "gain", "focus", "region")
IN_SETUP = Reason(
    code="setup", message="The station is in set-up, so it judges no part. End the set-up first."
)
NOT_IN_SETUP = "The station is not in set-up. Press 'Start set-up'."


class SetupMode:
    def __init__(self, cameras: Mapping[str, AdjustableCamera], health: Health, *, wired: bool) -> None:
        """`wired` says that the speckle camera has a hardware trigger outside set-up."""
        self._health, self._wired = health, wired
        self.views = {role: Viewfinder(role, camera) for role, camera in cameras.items()}
        self.kept: dict[str, AnySettings] = {}  # what the cameras go back to
        self.active = False
        self._ending = False
        self._lock = threading.Lock()
        self._used_s = 0.0

    @property
    def left_s(self) -> float:
        return max(self._used_s + IDLE_S - time.monotonic(), 0) if self.active else 0

    def begin(self, origin: Origin) -> None:
        with self._lock:
            self.touch()
            if self.active:
                return
            self.active = True
            self.kept = {role: view.camera.settings for role, view in self.views.items()}
            self._health.record("setup", "Set-up began", origin, active=True)
            self._health.alarm("setup", f"{origin.user} began set-up, so no part is judged until it ends.")
            self._restore_cameras(wired=False)

    def end(self, origin: Origin) -> None:
        """Camera settings that were not saved are given up."""
        with self._lock:
            self._end("Set-up ended", origin)

    def end_if_idle(self) -> None:
        if self._lock.acquire(blocking=False):  # or somebody is at work
            try:
                if not self.left_s:
                    self._end(f"Set-up ended, as nobody used it for {IDLE_S // 60} minutes", STATION)
            finally:
                self._lock.release()

    def touch(self) -> None:
        self._used_s = time.monotonic()

    def view(self, role: str) -> Viewfinder:
        if not self.active or self._ending:
            raise Refused(NOT_IN_SETUP)
        if role not in self.views:
            raise InputError(f"This station has no {role} camera.")
        return self.views[role]

    @contextmanager
    def working(self) -> Iterator[None]:
        """For one piece of work at a time, during which set-up cannot end."""
        with self._lock:
            if not self.active:
                raise Refused(NOT_IN_SETUP)
            try:
                yield
            finally:
                self.touch()

    def adjust(self, role: str, changes: Mapping[str, Any]) -> None:
        """Try settings on a camera. If it refuses them, it gets its last ones back."""
        view = self.view(role)
        old = view.camera.settings
        if unknown := changes.keys() - adjustable(old).keys():
            raise InputError(f"The page cannot set {min(unknown)} on this camera.")
        try:
            new = old.model_validate(old.model_dump() | dict(changes))
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, problem['loc'])) or role}: {problem['msg']}.") from None
        try:
            with view.in_use:
                view.camera.reopen(new, wired=False)
            view.fresh_frame()
        except CameraError:
            with view.in_use, suppress(CameraError):
                view.camera.reopen(old, wired=False)
            view.forget()
            raise

    def _end(self, message: str, origin: Origin) -> None:
        if not self.active:
            return
        self._ending = True
        for view in self.views.values():
            view.chessboard = False
            view.rest()
        self._restore_cameras(wired=self._wired)
        self.active = self._ending = False
        self._health.record("setup", message, origin, active=False)
        self._health.clear("setup")

    def _restore_cameras(self, *, wired: bool) -> None:
        for role, view in self.views.items():
            with view.in_use, suppress(CameraError):  # its alarm tells of that, and it keeps trying
                view.camera.reopen(self.kept[role], wired=wired and role == "speckle")


def adjustable(settings: AnySettings) -> dict[str, Any]:
    """The values that the page can set on this camera."""
    return settings.model_dump(mode="json", include=set(ADJUSTABLE))
