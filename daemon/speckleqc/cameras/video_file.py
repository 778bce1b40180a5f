"""A video file in place of the microscope, for trials. It gives one frame for each capture, in a loop."""

import time
from collections import Counter

import cv2

from speckleqc.cameras.driver import FROZEN, REPEATS_BEFORE_FROZEN, Opened, of_wanted_size, repeats
from speckleqc.errors import CameraError
from speckleqc.images import Image, luma
from speckleqc.settings.cameras import UvcSettings


class VideoFileDriver:
    def __init__(self, settings: UvcSettings) -> None:
        self.counts: Counter[str] = Counter()
        self.alarms: dict[str, str] = {}
        self.began_s = 0.0
        self._settings = settings
        self._capture = cv2.VideoCapture()
        self._last: Image | None = None

    def open(self) -> Opened:
        path = self._settings.path
        if not self._capture.open(str(path.resolve()), cv2.CAP_FFMPEG):
            raise CameraError(f"Cannot open {path} as a video. Name a video file or a video device.")
        return Opened(f"the video file {path}", self._settings)

    def grab(self) -> Image:
        for _ in range(REPEATS_BEFORE_FROZEN):
            last, self._last = self._last, self._read()
            if not repeats(self._last, last):
                self.began_s = time.monotonic()
                return of_wanted_size(self._last, self._settings)
        raise CameraError(FROZEN)

    def check(self) -> None:
        """An open file cannot go away."""

    def close(self) -> None:
        self._capture.release()

    def _read(self) -> Image:
        found, pixels = self._capture.read()
        if not found:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
            found, pixels = self._capture.read()
        if not found:
            raise CameraError(f"The video {self._settings.path} has no frames. Save or copy it again.")
        return luma(pixels)
