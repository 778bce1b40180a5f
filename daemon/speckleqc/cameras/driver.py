"""What a camera's process asks of the code that talks to the device."""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from speckleqc.errors import CameraError
from speckleqc.images import Image, size_text
from speckleqc.settings.cameras import LiveSettings, UvcSettings

REPEATS_BEFORE_FROZEN = 3  # at long exposures some video devices fill their frame rate with repeats
FROZEN = (
    "The camera is frozen: it sent the same frame twice, byte for byte. "
    "If this repeats, replug it or change its cable."
)


class BadFrame(CameraError):
    """One frame was lost or damaged, but the device still answers. Any other error reopens it."""


@dataclass(frozen=True)
class Opened:
    """A device that is ready to capture."""

    description: str  # the model, and the values read back from it
    settings: LiveSettings  # with what was left open filled in, so that a reopen gives the same picture
    doubt: str = ""  # what is amiss, though it captures


class Driver(Protocol):
    """May hang or crash in any call, which is why it has a process to itself."""

    counts: Counter[str]  # of lost, late and incomplete frames; the caller empties it
    alarms: dict[str, str]  # that are active although it captures, by code
    began_s: float  # when the last grab really began to capture, on the monotonic clock

    def open(self) -> Opened:
        """Find the device, write every setting and read it back."""

    def grab(self) -> Image:
        """Return a frame exposed after this call."""

    def check(self) -> None:
        """Raise if the device has gone. Quick."""

    def close(self) -> None:
        """Release whatever is held, even after `open` failed halfway."""


def repeats(image: Image, last: Image | None) -> bool:
    """Whether a frame is the last one again. A sensor's noise never repeats, unless it is all clipped."""
    if last is None or not np.array_equal(image[0], last[0]):  # one row settles it for a working camera
        return False
    return np.array_equal(image, last) and bool(image.min() != image.max())


def of_wanted_size(image: Image, settings: UvcSettings) -> Image:
    width, height = settings.width_px, settings.height_px
    if width and image.shape != (height, width):
        raise CameraError(
            f"The microscope sends {size_text(image)}, not {width} x {height} px. "
            "Choose a size and fourcc that v4l2-ctl --list-formats-ext shows."
        )
    return image
