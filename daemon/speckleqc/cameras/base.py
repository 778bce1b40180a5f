"""What the pipeline asks of a camera."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from speckleqc.images import Image

IDLE_CHECK_S = 1  # how often an idle camera is asked whether it is still there
BAD_FRAMES_BEFORE_ALARM = 3  # in a row
GOOD_PART = "good"  # a simulated part whose id ends so has no defect


def camera_alarm(role: str) -> str:
    """The code of the alarm that says why a camera gives no frames."""
    return f"{role}_camera"


@dataclass(frozen=True)
class Edge:
    """One pulse on a camera's trigger input."""

    time_s: float  # on the monotonic clock
    image: Image | None  # None if its frame was lost or incomplete


class Camera(Protocol):
    """A source of monochrome frames: real, replayed or simulated."""

    began_s: float = 0.0  # when a live camera's last good grab began to capture, on the monotonic clock

    @property
    def ready(self) -> bool:
        """False while it cannot give frames. The alarm `<role>_camera` then says why."""
        return True

    def present(self, part_id: str | None, *, for_reference: bool) -> None:
        """Say which part comes next. Only a simulated camera needs to be told."""
        return

    def grab(self) -> Image:
        """Return a frame taken after this call, the caller's to keep, or raise CameraError. Never hangs."""

    def preview(self, *, chessboard: bool) -> Image:
        """A frame for the live view. It uses up no replayed or simulated part.

        Only a simulated camera needs to be told that a chessboard lies before it.
        """
        return self.grab()

    def close(self) -> None:
        """Release the device. Safe to call twice."""


@runtime_checkable
class WiredCamera(Protocol):
    """A camera that a hardware line triggers."""

    def edges(self, timeout_s: float) -> list[Edge]:
        """The pulses since the last call, oldest first; waits up to `timeout_s` for one."""
