"""Replaces cv2.VideoCapture's V4L2 backend in a process that starts with this folder on its path.

As in the kernel, four buffers fill and then keep their old frames until they are read. As in OpenCV, an
unknown control reads -1, values are clamped, and the capture stays "open" after an unplug.
"""

import os
from collections import deque

import cv2
from support.fake_cameras import FakeMicroscope

RealCapture = cv2.VideoCapture
BUFFERS = 4
CONTROLS = {  # the value at power-on, the lowest, the highest, and the automatic control that blocks it
    "AUTO_EXPOSURE": (3, 1, 3, None),
    "AUTO_WB": (1, 0, 1, None),
    "AUTOFOCUS": (1, 0, 1, None),
    "EXPOSURE": (156, 1, 5000, ("AUTO_EXPOSURE", 1)),
    "WB_TEMPERATURE": (4600, 2800, 6500, ("AUTO_WB", 0)),
    "FOCUS": (30, 0, 255, ("AUTOFOCUS", 0)),
    "GAIN": (0, 0, 100, None),
}
NAMES = {getattr(cv2, f"CAP_PROP_{name}"): name for name in CONTROLS}
FORMATS = [cv2.VideoWriter.fourcc(*name) for name in ("YUYV", "MJPG")]


class Capture:
    def __init__(self, source):
        self.device = FakeMicroscope(os.environ["FAKE_V4L2"])
        self.plugs = self.device.state["plugs"]
        self.fourcc = FORMATS[0]
        self.queue = deque()
        self.buffers = deque(maxlen=BUFFERS)  # the frames last read, whose memory is used again in turn
        self.last = None
        self.device.set(pid=os.getpid(), source=source)
        self.device.record("calls", "open")

    def isOpened(self):
        return True

    def release(self):
        self.device.record("calls", "release")

    def get(self, control):
        if control == cv2.CAP_PROP_FOURCC:
            return float(self.fourcc)
        name, state = NAMES.get(control), self.device.state
        if name is None or name in state["lacks"]:
            return -1.0
        return float(state["nodes"].get(name, CONTROLS[name][0]))

    def set(self, control, value):
        if control == cv2.CAP_PROP_FOURCC and value in FORMATS:
            self.fourcc = value
        if control not in NAMES or self.get(control) < 0:
            return False
        _, low, high, automatic = CONTROLS[NAMES[control]]
        if automatic and self.get(getattr(cv2, f"CAP_PROP_{automatic[0]}")) not in (-1, automatic[1]):
            return False
        with self.device.edit() as state:
            if NAMES[control] not in state["stuck"]:
                state["nodes"][NAMES[control]] = min(max(round(value), low), high)
        return True

    def grab(self, fault=None):
        state = self.device.state
        if state["plugs"] != self.plugs:
            return False
        if not (state["frozen"] and self.last is not None):
            self.last = self.queue.popleft() if self.queue else self.expose()
        if fault == "cut_short":
            self.last[40:] = self.buffers[0][40:]
        self.buffers.append(self.last)
        while len(self.queue) < BUFFERS + 1:  # and one that the sensor is exposing
            self.queue.append(self.expose())
        return True

    def read(self):
        found = self.grab(self.device.take_fault())
        return (True, cv2.cvtColor(self.last, cv2.COLOR_GRAY2BGR)) if found else (False, None)

    def expose(self):
        noisy = self.device.with_noise
        return noisy(noisy(self.device.scene()[::-1])[::-1])


cv2.VideoCapture = lambda source, api: Capture(source) if api == cv2.CAP_V4L2 else RealCapture(source, api)
