"""A driver in a process of its own, which can be killed, and the memory that its frames cross in."""

import ctypes
import mmap
import os
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from speckleqc.child import Child, NoAnswer
from speckleqc.images import MAX_PIXELS, Image
from speckleqc.settings.cameras import LiveSettings

DRIVER_MODULE = "speckleqc.cameras.driver_main"
MFD_CLOEXEC = 1

Layout = tuple[tuple[int, ...], str]  # a frame's shape and pixel type


@dataclass
class DriverReply:
    value: Any = None
    layout: Layout | None = None  # set if a frame waits in the shared memory
    began_s: float = 0.0  # of a grab
    error: str = ""
    fatal: bool = False  # the device must be reopened
    counts: dict[str, int] = field(default_factory=dict)
    alarms: dict[str, str] = field(default_factory=dict)


class SharedFrame:
    """Room for one frame. It has no name, so nothing outlives a crash, and only used pages take memory."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._memory = mmap.mmap(fd, 0)

    @classmethod
    def create(cls) -> "SharedFrame":
        # Straight from the C library, because conda builds Python without os.memfd_create.
        fd = ctypes.CDLL(None, use_errno=True).memfd_create(b"speckleqc-frame", MFD_CLOEXEC)
        if fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.ftruncate(fd, 2 * MAX_PIXELS)
        return cls(fd)

    def write(self, image: Image) -> Layout:
        np.ndarray(image.shape, image.dtype, self._memory)[:] = image
        return image.shape, image.dtype.str

    def read(self, layout: Layout) -> Image:
        return np.ndarray(*layout, self._memory).copy()

    def close(self) -> None:
        self._memory.close()
        os.close(self.fd)


class DriverProcess(Child):
    """The kernel kills it when the thread that started it ends, so start it from one that stays."""

    def __init__(self, settings: LiveSettings, frame: SharedFrame, *, wired: bool) -> None:
        super().__init__(DRIVER_MODULE, os.getpid(), frame.fd, pass_fds=[frame.fd], own_session=True)
        self.connection.send((settings, wired))

    def call(self, method: str, *arguments: Any, timeout_s: float) -> DriverReply:
        """Call a method of the driver. A hang or a crash comes back as a fatal error."""
        try:
            return cast(DriverReply, self.ask((method, arguments), timeout_s))
        except NoAnswer as cause:
            cure = "If this repeats, check the camera's cable and power, and run speckleqc doctor."
            return DriverReply(error=f"The camera's driver {cause}. {cure}", fatal=True)
