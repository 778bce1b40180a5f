"""The camera behind the SDK: its registers, clock, triggers and frame buffers."""

import math
import time
from collections import deque

import numpy as np

from .nodes import DEFAULTS, FIXED_MODES, SELECTORS
from .rules import INVALID_HANDLE, IO, NOT_INITIALIZED, TIMEOUT, SpinnakerException, device, require

CLOCK_OFFSET_S = 4321.0  # the camera's clock is not the host's


class Image:
    def __init__(self, sensor, frame_id, time_s, pixels, incomplete):
        self.sensor, self.frame_id, self.time_s = sensor, frame_id, time_s
        self.pixels, self.incomplete = pixels, incomplete

    def held(self):
        require(self in self.sensor.lent, INVALID_HANDLE, "an image was used after its release")
        return self

    def IsIncomplete(self):
        return self.held().incomplete

    def GetFrameID(self):
        return self.held().frame_id

    def GetTimeStamp(self):
        return round((self.held().time_s + CLOCK_OFFSET_S) * 1e9)

    def GetNDArray(self):
        require(not self.incomplete, IO, "an incomplete image was read")
        return self.held().pixels

    def Release(self):
        self.sensor.lent.remove(self.held())
        self.pixels[:] = 0  # the buffer is reused


class Sensor:
    def __init__(self, serial):
        self.shape = device.scene().shape
        self.plugs = device.state["plugs"]
        self.factory = DEFAULTS | FIXED_MODES | {"DeviceSerialNumber": serial, "Width": 64, "Height": 64}
        self.values = self.factory | device.state["nodes"]
        self.cache = {}
        self.initialized = self.streaming = self.invalid = False
        self.queue, self.lent, self.late = deque(), [], []
        self.frame_id = self.triggers = 0
        self.last = None
        self.edge_s = -math.inf  # of the last pulse that passed the line's filter

    def key(self, name):
        return " ".join([name, *(self.values[selector] for selector in SELECTORS.get(name, []))])

    def value(self, name):
        return self.values.get(self.key(name), DEFAULTS[name])

    def answer(self):
        require(self.initialized, NOT_INITIALIZED, "the camera is not initialized")
        if self.invalid:
            raise SpinnakerException(NOT_INITIALIZED, "Camera is not valid")
        if device.state["plugs"] != self.plugs:
            raise SpinnakerException(IO, "Failed to write to the device")

    def store(self, values):
        self.values |= values
        with device.edit() as state:
            state["nodes"] |= values

    def execute(self, command):
        if command == "UserSetLoad":
            self.values = dict(self.factory)
            device.set(nodes={})
            self.cache.clear()
        elif command == "TimestampLatch":
            self.cache.pop("TimestampLatchValue", None)
            self.values["TimestampLatchValue"] = round((time.monotonic() + CLOCK_OFFSET_S) * 1e9)
        elif self.streaming:
            self.triggers += 1
            if self.triggers > 1 or not device.state.get("ignores_first_trigger"):
                self.expose(time.monotonic(), device.scene(), device.take_fault())

    def take_pulses(self, deliver=True):
        if not device.state["pulses"]:
            return
        with device.edit() as state:
            pulses, state["pulses"] = state["pulses"], []
        for time_s, name, fault in pulses:
            line = self.values["TriggerSource"]
            bounces = time_s - self.edge_s < self.values.get(f"LineFilterWidth {line} Debounce", 0) / 1e6
            if deliver and self.streaming and line.startswith("Line") and not bounces:
                self.edge_s = time_s
                self.count_pulse(line)
                lag_s = (self.values["TriggerDelay"] + self.values["ExposureTime"]) / 1e6
                time.sleep(max(time_s + lag_s - time.monotonic(), 0))
                self.expose(time_s + lag_s, device.scene(name), fault or device.take_fault())
            (device.folder / name).unlink()

    def count_pulse(self, line):
        """The counter must have been started. At its duration it stops, unless a level starts it again."""
        values = self.values
        started = values.get(f"UserOutputValue {values['CounterTriggerSource']}")
        if started and values["CounterEventSource"] == line and not device.state["counter_stalled"]:
            count, duration = values["CounterValue"] + 1, values["CounterDuration"]
            again = values["CounterTriggerActivation"] == "LevelHigh"
            values["CounterValue"] = count % duration if again else min(count, duration)

    def expose(self, time_s, scene, fault):
        values = self.values
        armed = ("AcquisitionMode", "Continuous"), ("TriggerSelector", "FrameStart"), ("TriggerMode", "On")
        require(all(values[name] == value for name, value in armed), IO, "a trigger came while not armed")
        self.queue += self.late
        self.late = []
        self.invalid = fault == "invalid_handle"
        if fault == "slow":
            time.sleep(0.5)
        if fault in ("ignored", "unplug"):
            return
        pixels = scene[values["OffsetY"] :, values["OffsetX"] :][: values["Height"], : values["Width"]]
        if values["PixelFormat"] == "Mono16" and pixels.dtype == np.uint8:
            pixels = pixels.astype(np.uint16) << 8
        if not (device.state["frozen"] and self.last is not None):
            self.last = device.with_noise(pixels)
        image = Image(self, self.frame_id, time_s, self.last.copy(), fault == "incomplete")
        self.frame_id += 1
        if values["StreamBufferHandlingMode"] == "NewestOnly":
            self.queue.clear()
        if fault != "lost" and len(self.queue) + len(self.lent) < values["StreamBufferCountManual"]:
            (self.late if fault == "late" else self.queue).append(image)

    def next_image(self, timeout_ms):
        deadline_s = time.monotonic() + timeout_ms / 1000
        while True:
            if self.invalid:
                self.answer()
            if device.state["plugs"] == self.plugs:  # an unplugged camera only times out
                self.take_pulses()
            if self.queue:
                self.lent.append(self.queue.popleft())
                return self.lent[-1]
            if time.monotonic() >= deadline_s:
                raise SpinnakerException(TIMEOUT, "Failed waiting for EventData on NEW_BUFFER_DATA event")
            time.sleep(0.005)
