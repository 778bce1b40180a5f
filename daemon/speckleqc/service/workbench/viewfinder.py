"""One camera's live view. It takes frames only while somebody looks."""

import threading
import time
from dataclasses import dataclass

import cv2
import simplejpeg

from speckleqc.cameras.adjustable import AdjustableCamera
from speckleqc.errors import CameraError
from speckleqc.images import Image, full_scale
from speckleqc.worker import Worker

MAX_FRAMES_PER_S = 20
LONGEST_PX = 1100
CLOSE_UP_PX = 400
FRAME_WAIT_S = 15  # the camera also goes on for this long after a browser last asked
RETRY_S = 0.5
TURN_S = 0.002  # between two frames, for whoever else waits for the camera


@dataclass(frozen=True)
class LiveFrame:
    number: int
    began_s: float  # before its exposure, on the monotonic clock
    image: Image
    before: Image | None  # the frame before, if it showed the same view


class Viewfinder(Worker):
    def __init__(self, role: str, camera: AdjustableCamera) -> None:
        super().__init__(f"{role} view")
        self.camera = camera
        self.in_use = threading.Lock()  # hold it to have the camera to yourself
        self.chessboard = False  # what a simulated camera shows
        self._newest: LiveFrame | None = None
        self._fault = ""
        self._news = threading.Condition()
        self._watched_until_s = 0.0

    def frame(self, after: int = -1) -> LiveFrame:
        """The newest frame, once it is another than number `after`. Raises CameraError."""
        with self._news:
            self._watched_until_s = time.monotonic() + FRAME_WAIT_S
            self._news.notify_all()
            self._news.wait_for(
                lambda: self._fault or (self._newest and self._newest.number != after), FRAME_WAIT_S
            )
            if self._fault or not self._newest:
                raise CameraError(self._fault or "The camera has sent no frame yet.")
            return self._newest

    def fresh_frame(self) -> LiveFrame:
        """One that was taken after this call."""
        self.forget()
        return self.frame()

    def forget(self) -> None:
        with self.in_use, self._news:
            self._newest, self._fault = None, ""

    def rest(self) -> None:
        """Take no more frames until a browser asks again."""
        self._watched_until_s = 0
        self.forget()

    def run(self) -> None:
        number = 0
        while not self.stopping.is_set():
            with self._news:
                if not self._watched:
                    self._newest, self._fault = None, ""
                    self._news.wait()
                    continue
            with self.in_use:
                number, began_s = number + 1, time.monotonic()
                if self._watched:
                    self._take(number, began_s)
            rest_s = RETRY_S if self._fault else began_s + 1 / MAX_FRAMES_PER_S - time.monotonic()
            self.stopping.wait(max(rest_s, TURN_S))

    def stop(self) -> None:
        self.stopping.set()
        while self.is_alive():
            with self._news:
                self._fault = "The station is stopping."
                self._news.notify_all()
            self.join(0.1)

    @property
    def _watched(self) -> bool:
        return time.monotonic() < self._watched_until_s

    def _take(self, number: int, began_s: float) -> None:
        try:
            image, last = self.camera.preview(chessboard=self.chessboard), self._newest
            before = last.image if last and last.image.shape == image.shape else None
            frame, fault = LiveFrame(number, began_s, image, before), ""
        except CameraError as error:
            frame, fault = None, str(error)
        with self._news:
            self._newest, self._fault = frame, fault
            self._news.notify_all()


def as_jpeg(image: Image, *, close_up: bool) -> bytes:
    """The whole frame, or its middle pixel for pixel."""
    if close_up:
        top, left = (max(side - CLOSE_UP_PX, 0) // 2 for side in image.shape)
        shown = image[top : top + CLOSE_UP_PX, left : left + CLOSE_UP_PX]
    else:
        shown = image
        while max(shown.shape) > LONGEST_PX and min(shown.shape) > 1:  # halving is OpenCV's fastest way
            height, width = (side // 2 for side in shown.shape)
            shown = cv2.resize(
                shown[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA
            )
    eight_bits = cv2.convertScaleAbs(shown, alpha=255 / full_scale(image))
    return bytes(simplejpeg.encode_jpeg(eight_bits[..., None], 75, "GRAY", "Gray", fastdct=True))
