"""A driver in a process of its own, which can be killed, and the memory that its frames cross in."""

import ctypes
import mmap
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from speckleqc.images import MAX_PIXELS, Image
from speckleqc.settings.cameras import LiveSettings

DRIVER_MODULE = "speckleqc.cameras.driver_main"
MFD_CLOEXEC = 1
RELEASE_S = 5  # for the driver to release its device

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


class DriverProcess:
    """The kernel kills it when the thread that started it ends, so start it from one that stays."""

    def __init__(self, settings: LiveSettings, frame: SharedFrame, *, wired: bool) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            fds = (theirs.fileno(), frame.fd)
            self._process = subprocess.Popen(
                [sys.executable, "-m", DRIVER_MODULE, str(os.getpid()), *map(str, fds)],
                pass_fds=fds,
                stdin=subprocess.DEVNULL,
                stdout=2,  # the SDK prints
                cwd="/",
                env=os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)},
                start_new_session=True,
            )
            self._connection = Connection(os.dup(self._socket.fileno()))
            self._connection.send((settings, wired))

    def call(self, method: str, *arguments: Any, timeout_s: float) -> DriverReply:
        """Call a method of the driver. A hang or a crash comes back as a fatal error."""
        try:
            self._connection.send((method, arguments))
            if self._connection.poll(timeout_s):
                reply: DriverReply = self._connection.recv()
                return reply
            self._process.kill()
            cause = f"hung for {timeout_s:.0f} s and was killed"
        except (EOFError, OSError):
            cause = self._ending()
        cure = "If this repeats, check the camera's cable and power, and run speckleqc doctor."
        return DriverReply(error=f"The camera's driver {cause}. {cure}", fatal=True)

    def hang_up(self) -> None:
        """End a call in progress, from any thread. The driver then releases its device and exits."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        if self._wait(RELEASE_S) is None:
            self._process.kill()
            self._wait(RELEASE_S)  # bounded, as a process stuck in the kernel outlasts even this
        self._connection.close()
        self._socket.close()

    def _wait(self, timeout_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout_s)
        return None

    def _ending(self) -> str:
        status = self._wait(0.2)
        return f"crashed ({signal.strsignal(-status)})" if status and status < 0 else "stopped"
