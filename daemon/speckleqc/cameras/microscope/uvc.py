"""A USB Video Class camera, such as the ViTiny UM12.

The kernel queues frames that nobody reads, and passes on frames that lost data on the way. A stalled device
may repeat its last frame.
"""

import errno
import os
import time
from collections import Counter
from pathlib import Path

from speckleqc.cameras.driver import FROZEN, REPEATS_BEFORE_FROZEN, BadFrame, Opened, of_wanted_size, repeats
from speckleqc.cameras.microscope.pixel_formats import FOURCCS, decode
from speckleqc.cameras.microscope.uvc_controls import HeldControls
from speckleqc.cameras.microscope.v4l2 import Format, VideoDevice
from speckleqc.errors import CameraError
from speckleqc.images import Image, size_text
from speckleqc.settings.cameras import UvcSettings

DEFAULT_SIZE_PX = (640, 480)
FRAMES_PER_S = 30
FIRST_FRAME_S = 10
OPENING_GRABS = 5  # the first frames of a stream are often damaged
INCOMPLETE = "The microscope's frame was incomplete. Check its cable, and use no hub."


def stable_paths() -> list[Path]:
    """The attached video devices, under names that do not depend on the order of plugging."""
    return sorted(Path("/dev/v4l/by-id").glob("*-video-index0"))


class UvcDriver:
    def __init__(self, settings: UvcSettings) -> None:
        self.counts: Counter[str] = Counter()
        self.alarms: dict[str, str] = {}
        self.began_s = 0.0
        self._settings = settings
        self._timeout_s = settings.timeout_s + (settings.exposure_us or 0) / 1e6
        self._usual_grab_s = 0.0  # a grab that takes longer counts as having begun late
        self._device: VideoDevice
        self._format: Format
        self._controls: HeldControls

    def open(self) -> Opened:
        path = self._settings.path
        if not os.access(path, os.F_OK):
            attached = ", ".join(map(str, stable_paths())) or "none"
            raise CameraError(
                f"The microscope {path} is absent; attached: {attached}. Plug it in, or correct its path."
            )
        try:
            self._device = VideoDevice(path)
            self._format = self._choose_format()
            self._device.start(FRAMES_PER_S)
        except OSError as error:
            cures = {
                errno.EACCES: "Add the station's user to the group video.",
                errno.EBUSY: "Close other programs that use it.",
            }
            cure = cures.get(error.errno or 0, "Check its cable, and that the name ends in video-index0.")
            raise CameraError(f"Cannot open {path} as a video source: {error.strerror}. {cure}") from None
        self._read(FIRST_FRAME_S)  # some devices reset their controls as the stream starts
        self._controls = HeldControls(self._device, self._settings)
        held, unlocked = self._controls.values, " or ".join(self._controls.unlocked)
        facts = [path.name, size_text(self._time_grabs()), self._format.fourcc.strip()]
        facts += [f"{key} {value}" for key, value in held.items()]
        doubt = unlocked and f"It has no control to lock its {unlocked}. Check that it stays as set."
        return Opened(", ".join(facts), self._settings.model_copy(update=held), doubt)

    def grab(self) -> Image:
        asked_s = time.monotonic()
        for _ in range(self._device.buffer_count):
            self._read(self._timeout_s)
        passed_over = self._read(self._timeout_s)  # its exposure may have begun before the trigger
        last = decode(passed_over, self._format)
        for _ in range(REPEATS_BEFORE_FROZEN):
            image = decode(self._read(self._timeout_s), self._format)
            if image is None:
                self.counts["incomplete"] += 1
                raise BadFrame(INCOMPLETE)
            if last is not None and not repeats(image, last):
                self.began_s = max(asked_s, time.monotonic() - self._usual_grab_s)
                self._controls.check()
                return of_wanted_size(image, self._settings)
            last = image
        raise CameraError(FROZEN)

    def check(self) -> None:
        self._read(self._timeout_s)
        self._controls.check()

    def close(self) -> None:
        if hasattr(self, "_device"):
            self._device.close()

    def _read(self, timeout_s: float) -> bytes:
        try:
            return self._device.read(timeout_s)
        except OSError as error:
            raise CameraError(
                f"The microscope sends no frames: {error.strerror or error}. Check its cable, or replug it."
            ) from None

    def _choose_format(self) -> Format:
        settings = self._settings
        size_px = settings.width_px or DEFAULT_SIZE_PX[0], settings.height_px or DEFAULT_SIZE_PX[1]
        for fourcc in FOURCCS:
            if settings.fourcc in (None, fourcc):
                chosen = self._device.set_format(fourcc, *size_px)
                if chosen.fourcc == fourcc:
                    return chosen
        raise CameraError(
            f"The microscope has no format {settings.fourcc or 'at all'} that can be read. Choose a fourcc "
            f"that v4l2-ctl --list-formats-ext shows, and that is one of {', '.join(FOURCCS)}."
        )

    def _time_grabs(self) -> Image:
        """Learn how long a grab takes with no frame queued, which is the slow case. Returns a frame."""
        times_s = []
        for _ in range(OPENING_GRABS):
            asked_s = time.monotonic()
            try:
                image = self.grab()
            except BadFrame:
                continue
            times_s.append(time.monotonic() - asked_s)
            if len(times_s) == 3:
                self._usual_grab_s = min(times_s[1:])  # the first may have found frames queued
                return image
        raise CameraError(f"{INCOMPLETE} If it sends MJPG, try another fourcc.")
