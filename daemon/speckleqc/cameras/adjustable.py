"""A station's camera, which set-up can open again with other settings while the pipeline holds on to it."""

import threading

from speckleqc.cameras.base import Camera, Edge, WiredCamera, camera_alarm
from speckleqc.cameras.factory import open_camera
from speckleqc.cameras.live import OPEN_S, LiveCamera
from speckleqc.errors import CameraError
from speckleqc.health import Health
from speckleqc.images import Image
from speckleqc.settings.cameras import AnySettings


class AdjustableCamera(Camera):
    """A `WiredCamera` too, which gives no pulses unless it was opened `wired`."""

    def __init__(self, role: str, settings: AnySettings, health: Health, *, wired: bool) -> None:
        self._role, self._health = role, health
        self._wired = threading.Event()
        self._changing, self._closed = threading.Lock(), False
        self._open(settings, wired)

    @property
    def ready(self) -> bool:
        return self._camera.ready

    @property
    def settings(self) -> AnySettings:
        """With the values that the device chose for itself, so that these give the same picture again."""
        opened = self._camera.opened if isinstance(self._camera, LiveCamera) else None
        return opened.settings if opened else self._settings

    def reopen(self, settings: AnySettings, *, wired: bool) -> None:
        """Raises CameraError if it does not open. It then keeps trying with these settings."""
        with self._changing:
            if self._closed or (settings, wired) == (self.settings, self._wired.is_set()):
                return
            self._wired.clear()
            self._camera.close()
            self._open(settings, wired)
        if isinstance(self._camera, LiveCamera) and not self._camera.wait_ready(OPEN_S):
            raise CameraError(self._health.alarms().get(camera_alarm(self._role), "The camera did not open."))

    def present(self, part_id: str | None, *, for_reference: bool) -> None:
        self._camera.present(part_id, for_reference=for_reference)

    def grab(self) -> Image:
        image = self._camera.grab()
        self.began_s = self._camera.began_s
        return image

    def preview(self, *, chessboard: bool) -> Image:
        return self._camera.preview(chessboard=chessboard)

    def edges(self, timeout_s: float) -> list[Edge]:
        if self._wired.wait(timeout_s) and isinstance(self._camera, WiredCamera):
            return self._camera.edges(timeout_s)
        return []

    def close(self) -> None:
        with self._changing:
            self._closed = True
            self._camera.close()

    def _open(self, settings: AnySettings, wired: bool) -> None:
        self._camera = open_camera(self._role, settings, self._health, wired=wired)
        self._settings = settings
        if wired:
            self._wired.set()
