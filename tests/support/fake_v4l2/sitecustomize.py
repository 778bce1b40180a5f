"""Stands in for the kernel's video driver in a process that starts with this folder on its path.

As in the kernel, four buffers fill and then keep their old frames until they are read, a buffer holds what
its last frame left in it, and a control's value is clamped. `make video-trial` tries the real kernel.
"""

import errno
import fcntl
import mmap
import os
import struct
import time
from collections import deque

import cv2
import numpy as np
from support.fake_cameras import FakeMicroscope

BUFFERS = 4
PACKET_BYTES = 1012
ERROR_FLAG = 0x40
CONTROLS = {  # id, value at power-on, lowest, highest, and the automatic control that blocks it
    "AUTO_EXPOSURE": (0x9A0901, 3, 1, 3, None),
    "AUTO_WB": (0x98090C, 1, 0, 1, None),
    "AUTOFOCUS": (0x9A090C, 1, 0, 1, None),
    "AUTOGAIN": (0x980912, 1, 0, 1, None),
    "EXPOSURE": (0x9A0902, 156, 1, 5000, ("AUTO_EXPOSURE", 1)),
    "WB_TEMPERATURE": (0x98091A, 4600, 2800, 6500, ("AUTO_WB", 0)),
    "FOCUS": (0x9A090A, 30, 0, 255, ("AUTOFOCUS", 0)),
    "GAIN": (0x980913, 0, 0, 100, None),
    "BRIGHTNESS": (0x980900, 0, -64, 64, None),
    "SHARPNESS": (0x98091B, 2, 0, 7, None),
}
NAMES = {control[0]: name for name, control in CONTROLS.items()}
REQUESTS = {
    0xC0D05605: "set_format",
    0xC0CC5616: "set_rate",
    0xC0145608: "request_buffers",
    0xC0585609: "query_buffer",
    0xC058560F: "queue_buffer",
    0xC0585611: "dequeue_buffer",
    0x40045612: "stream_on",
    0xC008561B: "get_control",
    0xC008561C: "set_control",
}


def fail(code):
    raise OSError(code, os.strerror(code))


class Kernel:
    def __init__(self, fd):
        self.device = FakeMicroscope(os.environ["FAKE_V4L2"])
        self.plugs = self.device.state["plugs"]
        self.memory, self.queued, self.frames = [], deque(), deque()
        self.fourcc = self.last = None
        self.device.set(pid=os.getpid(), source=os.readlink(f"/proc/self/fd/{fd}"))  # noqa: PTH115
        self.device.record("calls", "open")

    def set_format(self, form):
        formats, (height, width) = self.device.state["formats"], self.device.scene().shape
        wanted = bytes(form)[16:20].decode()
        self.fourcc = wanted if wanted in formats else formats[0]
        row_bytes = width * {"GREY": 1, "YUYV": 2, "MJPG": 0}[self.fourcc]
        struct.pack_into("II4sII", form, 8, width, height, self.fourcc.encode(), 1, row_bytes)

    def set_rate(self, _):
        fail(errno.ENOTTY)

    def request_buffers(self, request):
        struct.pack_into("I", request, 0, BUFFERS)
        self.memory = [real_mmap(-1, 2 * self.device.scene().size) for _ in range(BUFFERS)]

    def query_buffer(self, buffer):
        [index] = struct.unpack_from("I", buffer)
        struct.pack_into("QI", buffer, 64, index, len(self.memory[index]))

    def queue_buffer(self, buffer):
        self.queued += struct.unpack_from("I", buffer)

    def stream_on(self, _):
        while len(self.frames) < BUFFERS + 1:  # and one that the sensor is exposing
            self.frames.append(self.encode(self.device.with_noise(self.device.scene())))

    def dequeue_buffer(self, buffer):
        fault, state = self.device.take_fault(), self.device.state
        if fault == "unplug":
            fail(errno.ENODEV)
        if state["stalled"] or not self.queued:
            time.sleep(0.01)
            fail(errno.EAGAIN)
        if not (state["frozen"] and self.last):
            self.last = self.frames.popleft()
            self.stream_on(None)
        data, index, lost_at = self.last, self.queued.popleft(), len(self.last) // 4
        data = {"empty": b"", "lost_packet": data[:lost_at] + data[lost_at + PACKET_BYTES :]}.get(fault, data)
        self.memory[index][: len(data)] = data
        struct.pack_into("IIII", buffer, 0, index, 1, len(data), ERROR_FLAG if fault == "flagged" else 0)

    def encode(self, grey):
        if self.fourcc == "MJPG":
            return cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 100])[1].tobytes()
        if self.fourcc == "YUYV":
            return np.dstack([16 + grey * (219 / 255), np.full_like(grey, 128)]).astype(np.uint8).tobytes()
        return grey.tobytes()

    def value(self, name):
        state = self.device.state
        return None if name is None or name in state["lacks"] else state["nodes"].get(name, CONTROLS[name][1])

    def get_control(self, control):
        value = self.value(NAMES.get(struct.unpack_from("I", control)[0]))
        struct.pack_into("i", control, 4, fail(errno.EINVAL) if value is None else value)

    def set_control(self, control):
        control_id, value = struct.unpack("Ii", control)
        if self.value(name := NAMES.get(control_id)) is None:
            fail(errno.EINVAL)
        *_, low, high, automatic = CONTROLS[name]
        if automatic and self.value(automatic[0]) not in (None, automatic[1]):
            fail(errno.EACCES)
        with self.device.edit() as state:
            if name not in state["stuck"]:
                state["nodes"][name] = min(max(value, low), high)


def fake_ioctl(fd, request, *arguments):
    if request not in REQUESTS:
        return real_ioctl(fd, request, *arguments)
    if fd not in kernels:
        kernels[fd] = Kernel(fd)
    if kernels[fd].device.state["plugs"] != kernels[fd].plugs:
        fail(errno.ENODEV)
    getattr(kernels[fd], REQUESTS[request])(*arguments)
    return 0


def fake_mmap(fd, *arguments, **keys):
    return kernels[fd].memory[keys["offset"]] if fd in kernels else real_mmap(fd, *arguments, **keys)


kernels = {}
real_ioctl, real_mmap = fcntl.ioctl, mmap.mmap
fcntl.ioctl, mmap.mmap = fake_ioctl, fake_mmap
