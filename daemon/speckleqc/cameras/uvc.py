"""A USB Video Class camera, such as the ViTiny UM12, through OpenCV's V4L2 backend.

The kernel queues frames that nobody reads, a stalled device may repeat its last frame, and a capture still
looks open after an unplug. Newer kernels also pass on a frame that was cut short, and OpenCV ignores their
flag for it. A video file in place of the device gives one frame for each capture, in a loop.
"""

import os
import time
from collections import Counter, deque
from pathlib import Path

import cv2
import numpy as np

from speckleqc.cameras.driver import FROZEN, BadFrame, Opened, repeats
from speckleqc.errors import CameraError
from speckleqc.images import Image, luma, size_text
from speckleqc.settings.cameras import UvcSettings

QUEUED_FRAMES = 4  # OpenCV's default
REPEATS_BEFORE_FROZEN = 3  # at long exposures some devices fill their frame rate with repeats
NO_FRAME = "The microscope sends no frames. Check its cable, and close other programs that use it."

LOCKS = {  # the automatic control, and its value for manual
    "exposure": (cv2.CAP_PROP_AUTO_EXPOSURE, 1),
    "white balance": (cv2.CAP_PROP_AUTO_WB, 0),
    "focus": (cv2.CAP_PROP_AUTOFOCUS, 0),
}
CONTROLS = {  # the setting, its control, and the setting's units in one step of the control
    "exposure_us": (cv2.CAP_PROP_EXPOSURE, 100),
    "gain": (cv2.CAP_PROP_GAIN, 1),
    "white_balance_k": (cv2.CAP_PROP_WB_TEMPERATURE, 1),
    "focus": (cv2.CAP_PROP_FOCUS, 1),
}


def stable_paths() -> list[Path]:
    """The attached video devices, under names that do not depend on the order of plugging."""
    return sorted(Path("/dev/v4l/by-id").glob("*-video-index0"))


class UvcDriver:
    def __init__(self, settings: UvcSettings) -> None:
        self.counts: Counter[str] = Counter()
        self.alarms: dict[str, str] = {}
        self.began_s = 0.0
        self._settings = settings
        self._is_file = False
        self._usual_grab_s = 0.0  # a grab that takes longer counts as having begun late
        self._recent: deque[Image] = deque(maxlen=QUEUED_FRAMES)  # what each of the kernel's buffers holds
        self._capture: cv2.VideoCapture

    def open(self) -> Opened:
        path = self._settings.path
        if not os.access(path, os.F_OK):
            attached = ", ".join(map(str, stable_paths())) or "none"
            raise CameraError(
                f"The microscope {path} is absent; attached: {attached}. Plug it in, or correct its path."
            )
        self._is_file = path.is_file()
        self._capture = cv2.VideoCapture(
            str(path.resolve()), cv2.CAP_FFMPEG if self._is_file else cv2.CAP_V4L2
        )
        if not self._capture.isOpened():
            raise CameraError(
                f"Cannot open {path} as a video source. Check that the user is in the group video, that no "
                "other program has it open, and that the name ends in video-index0."
            )
        if self._is_file:
            return Opened(f"the video file {path}", self._settings)
        self._set_format()
        self.check()  # start the stream first, as some devices reset their controls then
        unlocked = [name for name in LOCKS if not self._lock(name)]
        held = {key: value for key in CONTROLS if (value := self._hold(key)) is not None}
        facts = [f"{path.name}, {size_text(self.grab())}", *(f"{key} {held[key]}" for key in held)]
        # With no frame queued: the slow case.
        self._usual_grab_s = min(self._timed_grab(), self._timed_grab())
        doubt = f"It has no control to lock its {' or '.join(unlocked)}. Check that it stays as you set it."
        return Opened(", ".join(facts), self._settings.model_copy(update=held), doubt if unlocked else "")

    def grab(self) -> Image:
        asked_s = time.monotonic()
        if not self._is_file:
            for _ in range(QUEUED_FRAMES + 1):  # the last one's exposure may have begun before the trigger
                self._recent.append(self._read())
        for _ in range(REPEATS_BEFORE_FROZEN):
            image = self._read()
            if not self._is_file and self._cut_short(image):
                self.counts["incomplete"] += 1
                raise BadFrame("The microscope's frame was incomplete. Check its cable, and use no hub.")
            repeated = repeats(image, self._recent[-1] if self._recent else None)
            self._recent.append(image)
            if not repeated:
                self.began_s = max(asked_s, time.monotonic() - self._usual_grab_s)
                return self._sized(image)
        raise CameraError(FROZEN)

    def check(self) -> None:
        if not self._is_file and not self._capture.grab():
            raise CameraError(NO_FRAME)

    def close(self) -> None:
        if hasattr(self, "_capture"):
            self._capture.release()

    def _timed_grab(self) -> float:
        asked_s = time.monotonic()
        self.grab()
        return time.monotonic() - asked_s

    def _read(self) -> Image:
        found, pixels = self._capture.read()
        if not found and self._is_file:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            found, pixels = self._capture.read()
        if not found:
            raise CameraError(NO_FRAME)
        return luma(pixels)

    def _cut_short(self, image: Image) -> bool:
        """Whether it ends in what its buffer held before. A row that never changes proves nothing."""
        in_buffer, previous = self._recent[0], self._recent[-1]
        return np.array_equal(image[-1], in_buffer[-1]) and not np.array_equal(image[-1], previous[-1])

    def _sized(self, image: Image) -> Image:
        width, height = self._settings.width_px, self._settings.height_px
        if width and image.shape != (height, width):
            raise CameraError(
                f"The microscope sends {size_text(image)}, not {width} x {height} px. "
                "Choose a size and fourcc that v4l2-ctl --list-formats-ext shows."
            )
        return image

    def _set_format(self) -> None:
        settings = self._settings
        if settings.fourcc:
            code = int.from_bytes(settings.fourcc.encode(), "little")
            self._capture.set(cv2.CAP_PROP_FOURCC, code)
            if self._capture.get(cv2.CAP_PROP_FOURCC) != code:
                raise CameraError(
                    f"The microscope has no format {settings.fourcc}. "
                    "Choose a fourcc that v4l2-ctl --list-formats-ext shows."
                )
        if settings.width_px and settings.height_px:
            self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width_px)
            self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height_px)

    def _lock(self, name: str) -> bool:
        """Turn an automatic control off. Returns False if the device has none."""
        control, manual = LOCKS[name]
        accepted = self._capture.set(control, manual)
        mode = self._capture.get(control)
        if mode != manual and (accepted or mode > 0):
            raise CameraError(f"The microscope keeps its automatic {name} on. Replug it, or use another.")
        return mode == manual

    def _hold(self, key: str) -> int | None:
        """Write a control if it is set, and return its value, or None if the device cannot set it."""
        control, unit = CONTROLS[key]
        wanted = getattr(self._settings, key)
        if wanted is None:
            steps = round(self._capture.get(control))
            return steps * unit if steps >= 0 and self._capture.set(control, steps) else None
        steps = round(float(wanted) / unit)
        if not self._capture.set(control, steps) or self._capture.get(control) != steps:
            raise CameraError(
                f"The microscope does not take {key} {wanted:g}. Choose a value that "
                f"v4l2-ctl --list-ctrls allows, or leave {key} out."
            )
        return steps * unit
