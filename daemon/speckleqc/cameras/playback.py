"""A folder of images as a camera."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from speckleqc.cameras.base import BAD_FRAMES_BEFORE_ALARM, IDLE_CHECK_S, Camera, camera_alarm
from speckleqc.errors import CameraError, InputError
from speckleqc.health import Health
from speckleqc.images import Image, image_files, read_image

MAX_CACHE_BYTES = 100_000_000  # decoding a frame can take longer than measuring it


class ReplayCamera(Camera):
    """Gives the images in natural name order, one for each capture, and then starts over.

    While the folder is gone or empty, or its files keep failing, the alarm `<role>_camera` says why.
    """

    ready = True

    def __init__(self, role: str, folder: Path, health: Health) -> None:
        self._alarm, self._folder, self._health = camera_alarm(role), folder, health
        self._ahead: list[Path] = []
        self._unreadable: list[Path] = []  # since the last good frame
        self._decoded: dict[tuple[Path, int, int], Image] = {}
        self._decoded_bytes = 0
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._check()
        self._watcher = threading.Thread(target=self._watch, name=f"{role} camera", daemon=True)
        self._watcher.start()

    def grab(self) -> Image:
        return self._frame(self._read_next)

    def preview(self, *, chessboard: bool) -> Image:
        return self._frame(self._peek)

    def _frame(self, read: Callable[[], Image]) -> Image:
        try:
            self._ahead = self._ahead or image_files(self._folder)[::-1]
            image = read()
        except InputError as error:
            self._check()
            raise CameraError(str(error)) from None
        if not self.ready:
            self._check()
        return image

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._health.clear(self._alarm)
        self._decoded.clear()

    def _watch(self) -> None:
        """A PLC sends no trigger to a station that is not ready, so recovery cannot wait for one."""
        while not self._closing.wait(IDLE_CHECK_S):
            if not self.ready or not os.access(self._folder, os.R_OK | os.X_OK):
                self._check()

    def _check(self) -> None:
        with self._lock:
            failed = self._unreadable
            try:
                files = image_files(self._folder)
                if len(failed) >= BAD_FRAMES_BEFORE_ALARM and failed[-1] in files:
                    read_image(failed[-1])
            except InputError as error:
                self.ready = False
                self._health.alarm(self._alarm, str(error))
            else:
                self._health.clear(self._alarm)
                self.ready = True

    def _peek(self) -> Image:
        try:
            return self._read(self._ahead[-1])
        except InputError:
            self._ahead.pop()  # or one bad file would end the live view
            raise

    def _read_next(self) -> Image:
        path = self._ahead.pop()
        try:
            image = self._read(path)
        except InputError:
            self._unreadable = [*self._unreadable, path][-BAD_FRAMES_BEFORE_ALARM:]
            raise
        self._unreadable = []
        return image

    def _read(self, path: Path) -> Image:
        try:
            about = path.stat()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Put the file back.") from None
        key = (path, about.st_ctime_ns, about.st_size)
        if key in self._decoded:
            return self._decoded[key].copy()
        image = read_image(path)
        if self._decoded_bytes + image.nbytes <= MAX_CACHE_BYTES:
            self._decoded[key] = image.copy()
            self._decoded_bytes += image.nbytes
        return image
