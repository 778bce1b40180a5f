"""A video device through the kernel's V4L2 interface. The names follow linux/videodev2.h.

OpenCV's capture is not used, because it hides the flag and the length that show a frame to be damaged.
"""

import fcntl
import mmap
import os
import select
import time
from contextlib import suppress
from ctypes import Structure, c_char, c_int32, c_long, c_uint32, c_ulong, sizeof
from dataclasses import dataclass
from pathlib import Path

CAPTURE, MMAP, FIELD_ANY, BUF_FLAG_ERROR = 1, 1, 0, 0x40
REQBUFS, QUERYBUF, QBUF, DQBUF, S_FMT, S_PARM, G_CTRL, S_CTRL = 8, 9, 15, 17, 5, 22, 27, 28
STREAMON = 0x40045612
BUFFERS = 4


def _words(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class _Format(Structure):
    _fields_ = (
        ("type", c_ulong),  # as wide as its padding
        *_words("width height pixelformat field bytesperline"),
        ("rest", c_char * 180),
    )


class _StreamParm(Structure):
    _fields_ = (*_words("type capability capturemode numerator denominator"), ("rest", c_char * 184))


class _RequestBuffers(Structure):
    _fields_ = _words("count type memory capabilities flags")


class _Buffer(Structure):
    _fields_ = (
        *_words("index type bytesused flags field"),
        ("timestamp", c_long * 2),
        ("timecode", c_char * 16),
        *_words("sequence memory"),
        ("offset", c_ulong),
        *_words("length reserved request_fd"),
    )


class _Control(Structure):
    _fields_ = (("id", c_uint32), ("value", c_int32))


@dataclass(frozen=True)
class Format:
    fourcc: str
    width_px: int
    height_px: int
    row_bytes: int  # with padding; 0 if compressed


class VideoDevice:
    """Its calls raise OSError, as when the device is unplugged or another program streams from it."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._buffers: list[mmap.mmap] = []

    @property
    def buffer_count(self) -> int:
        """How many frames the kernel keeps while nobody reads."""
        return len(self._buffers)

    def set_format(self, fourcc: str, width_px: int, height_px: int) -> Format:
        """Return the nearest format that the device has, which it now uses."""
        form = _Format(CAPTURE, width_px, height_px, int.from_bytes(fourcc.encode(), "little"), FIELD_ANY)
        self._exchange(S_FMT, form)
        chosen = form.pixelformat.to_bytes(4, "little").decode("latin-1")
        return Format(chosen, form.width, form.height, form.bytesperline)

    def start(self, frames_per_s: int) -> None:
        with suppress(OSError):  # some devices have only one rate
            self._exchange(S_PARM, _StreamParm(type=CAPTURE, numerator=1, denominator=frames_per_s))
        request = _RequestBuffers(BUFFERS, CAPTURE, MMAP)
        self._exchange(REQBUFS, request)
        for index in range(request.count):
            buffer = _Buffer(index=index, type=CAPTURE, memory=MMAP)
            self._exchange(QUERYBUF, buffer)
            self._buffers.append(mmap.mmap(self._fd, buffer.length, offset=buffer.offset))
            self._exchange(QBUF, buffer)
        fcntl.ioctl(self._fd, STREAMON, c_uint32(CAPTURE))

    def read(self, timeout_s: float) -> bytes:
        """The oldest queued frame; empty if the kernel marked it as damaged. Raises TimeoutError."""
        deadline_s = time.monotonic() + timeout_s
        buffer = _Buffer(type=CAPTURE, memory=MMAP)
        while True:
            with suppress(BlockingIOError):
                self._exchange(DQBUF, buffer)
                break
            if (left_s := deadline_s - time.monotonic()) <= 0:
                raise TimeoutError(f"none came within {timeout_s:g} s")
            select.select([self._fd], [], [], left_s)
        data = b"" if buffer.flags & BUF_FLAG_ERROR else self._buffers[buffer.index][: buffer.bytesused]
        self._exchange(QBUF, buffer)
        return data

    def control(self, control_id: int) -> int | None:
        """None if the device has no such control, or does not answer."""
        control = _Control(control_id)
        with suppress(OSError):
            self._exchange(G_CTRL, control)
            return int(control.value)
        return None

    def set_control(self, control_id: int, value: int) -> bool:
        """Whether the device accepted it. It may still round or ignore the value."""
        with suppress(OSError):
            self._exchange(S_CTRL, _Control(control_id, value))
            return True
        return False

    def close(self) -> None:
        """The kernel then stops the stream and frees the buffers."""
        for buffer in self._buffers:
            buffer.close()
        os.close(self._fd)

    def _exchange(self, number: int, structure: Structure) -> None:
        read_and_write = 3 << 30  # the request is built as the kernel's macro _IOWR does
        fcntl.ioctl(self._fd, read_and_write | sizeof(structure) << 16 | ord("V") << 8 | number, structure)
