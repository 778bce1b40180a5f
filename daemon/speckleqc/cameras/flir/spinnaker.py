"""A Teledyne FLIR camera, such as the BFS-U3-120S4M, through the vendor's PySpin.

The SDK lends each frame's buffer until `Release`, reports a lost camera under many error codes, and aborts
the process if it is released while anything still refers to a camera.
"""

import gc
import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speckleqc.cameras.base import Edge
from speckleqc.cameras.driver import FROZEN, BadFrame, Opened, repeats
from speckleqc.cameras.flir import spinnaker_setup as setup
from speckleqc.cameras.flir.nodes import Nodes
from speckleqc.cameras.pulses import PulseLedger
from speckleqc.errors import CameraError
from speckleqc.images import Image
from speckleqc.settings.cameras import SpinnakerSettings

TIMED_OUT = -1011
IN_USE = (-1004, -1005, -1022)
USB_CURE = "Use a USB 3 port and cable without a hub, and run speckleqc doctor."
SDK_CURE = "Install the Spinnaker SDK, then pass its spinnaker_python wheel to deploy/install.sh --pyspin."
NO_SDK = f"PySpin, the camera's SDK, is not installed. {SDK_CURE}"
PRODUCER = Path("/opt/spinnaker/lib/spinnaker-gentl/Spinnaker_GenTL.cti")
FIRST_FRAME_TRIES = 3
NO_CLOCK = "Its timestamps cannot be checked, so frames are told apart by their ids alone."
NO_COUNTER = "It cannot count pulses, so one that the sensor ignores gives no result."
COUNTER_STALLED = (
    "Frames come, but the camera's pulse counter does not count, so a pulse that the sensor ignores gives no "
    "result. Update the camera's firmware, and have the line reject a part that gets no result."
)


@dataclass(frozen=True)
class Frame:
    id: int
    camera_ns: int
    image: Image | None  # None if frozen or incomplete; then the id and time may be zero


def import_sdk() -> Any:
    # The vendor sets this in the shell's profile, which neither systemd nor sudo reads.
    if PRODUCER.is_file():
        os.environ.setdefault("SPINNAKER_GENTL64_CTI", str(PRODUCER))
    try:
        import PySpin
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "PySpin":
            raise CameraError(NO_SDK) from None
        raise CameraError(
            f"PySpin cannot be loaded ({error}). Its wheel must match the SDK's version and Python's, "
            f"with numpy 1 on Python 3.10 and numpy 2 on 3.12. {SDK_CURE}"
        ) from None
    return PySpin


class SpinnakerDriver:
    def __init__(self, settings: SpinnakerSettings, *, wired: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.alarms: dict[str, str] = {}
        self.began_s = 0.0
        self._settings, self._wired = settings, wired
        self._exposure_s = settings.exposure_us / 1e6
        self._sdk: Any = None
        self._system: Any = None
        self._cameras: Any = None
        self._camera: Any = None
        self._has_clock = self._frozen = False
        self._counter_period: int | None = None  # None if it counts no pulses
        self._last: Image | None = None
        self._next_id = 0
        self._pulses = PulseLedger(self.counts)

    @property
    def _nodes(self) -> Nodes:
        return Nodes(self._sdk, self._camera.GetNodeMap())

    def open(self) -> Opened:
        self._sdk = import_sdk()
        with self._explained():
            self._system = self._sdk.System.GetInstance()
            self._cameras = self._system.GetCameras()
            serial, model = self._select()
            self._camera.Init()
            if not self._nodes.writable("Width"):  # still locked by a program that died while streaming
                self._camera.BeginAcquisition()
                self._camera.EndAcquisition()
            setup.set_picture(self._nodes, self._settings)
            setup.set_buffers(Nodes(self._sdk, self._camera.GetTLStreamNodeMap()))
            setup.set_strobe(self._nodes, self._settings)
            setup.set_software_trigger(self._nodes)
            self._camera.BeginAcquisition()
            self._first_frame()
            if self._wired:
                self._camera.EndAcquisition()
                setup.set_line_trigger(self._nodes, self._settings)
                if self._has_clock:
                    self._counter_period = setup.start_pulse_counter(self._nodes, self._settings)
                self._read_pulse_counter()
                self._camera.BeginAcquisition()
            description = f"{model} {serial}, {self._settings.pixel_format}, {setup.describe(self._nodes)}"
        doubts = {NO_CLOCK: not self._has_clock, NO_COUNTER: self._wired and not self._counter_period}
        doubt = " ".join(text for text, holds in doubts.items() if holds)
        return Opened(description, self._settings.model_copy(update={"serial": serial}), doubt)

    def grab(self) -> Image:
        with self._explained():
            frame = self._trigger()
        if frame and frame.image is not None:
            return frame.image
        self.check()  # an unplugged camera may only time out
        if frame is None:
            self.counts["lost"] += 1
            self._forget_trigger()
            raise BadFrame(f"The camera sent no frame within {self._settings.timeout_s:g} s. {USB_CURE}")
        raise BadFrame(f"The camera's frame was incomplete. {USB_CURE}")

    def edges(self, timeout_s: float) -> list[Edge]:
        """The pulses up to the next frame."""
        try:
            self.check()
            with self._explained():
                self._read_pulse_counter()
                # The host's clock first, so that a stall here makes a pulse seem older, never fresher.
                camera_zero_s = time.monotonic() - self._clock_ns() / 1e9 if self._has_clock else None
                frame = self._next_frame(timeout_s)
        except CameraError:
            if lost := self._pulses.write_off(math.inf):  # the next call meets the error again
                return lost
            raise
        lag_s = self._settings.delay_s + self._exposure_s  # a timestamp marks the end of the exposure
        now_s = time.monotonic()
        if frame is None:
            return self._pulses.write_off(now_s - lag_s - self._settings.timeout_s)
        if frame.image is None:
            return self._pulses.frame(frame.id or None, now_s - lag_s, None)
        exposed_s = now_s if camera_zero_s is None else min(camera_zero_s + frame.camera_ns / 1e9, now_s)
        return self._pulses.frame(frame.id, exposed_s - lag_s, frame.image)

    def check(self) -> None:
        if self._frozen:
            raise CameraError(FROZEN)
        with self._explained():  # either way the device has to answer
            if self._has_clock:
                self._clock_ns()
            else:
                self._nodes.value("Width")

    def close(self) -> None:
        """Release in the SDK's order. After an unplug any step may fail, and the next must still run."""
        if self._system is None:
            return
        if self._camera is not None:
            with suppress(self._sdk.SpinnakerException):
                if self._camera.IsStreaming():
                    self._camera.EndAcquisition()
            with suppress(self._sdk.SpinnakerException, CameraError):
                self._nodes.set_if_offered("TriggerMode", "Off")  # or the vendor's viewer shows nothing
            with suppress(self._sdk.SpinnakerException):
                if self._camera.IsInitialized():
                    self._camera.DeInit()
        self._camera = None
        gc.collect()
        if self._cameras is not None:
            with suppress(self._sdk.SpinnakerException):
                self._cameras.Clear()
        self._cameras = None
        self._system.ReleaseInstance()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.SpinnakerException as error:
            cure = "Close SpinView and other camera programs." if error.errorcode in IN_USE else USB_CURE
            raise CameraError(f"The camera is unplugged, in use or faulty ({error}). {cure}") from None

    def _select(self) -> tuple[str, str]:
        """Take the camera with the wanted serial, and return its serial and model."""
        devices = [
            Nodes(self._sdk, self._cameras.GetByIndex(index).GetTLDeviceNodeMap())
            for index in range(self._cameras.GetSize())
        ]
        serials = [
            device.text("DeviceSerialNumber") if device.readable("DeviceSerialNumber") else "unreadable"
            for device in devices
        ]
        if not serials:
            raise CameraError(f"No FLIR camera is attached, or this user may not open it. {USB_CURE}")
        serial = self._settings.serial or serials[0]
        if serial not in serials or (not self._settings.serial and len(serials) > 1):
            wanted = f"No camera has the serial {serial}" if self._settings.serial else "No serial is set"
            raise CameraError(
                f"{wanted}; attached: {', '.join(sorted(serials))}. Set serial in the station file."
            )
        index = serials.index(serial)
        self._camera = self._cameras.GetByIndex(index)
        named = devices[index].readable("DeviceModelName")
        return serial, devices[index].text("DeviceModelName") if named else "Camera"

    def _first_frame(self) -> None:
        """Throw a frame away, as the first trigger can be ignored. It also proves the timestamps."""
        latches = self._nodes.writable("TimestampLatch") and self._nodes.readable("TimestampLatchValue")
        before_ns = self._clock_ns() if latches else 0
        for attempt in range(FIRST_FRAME_TRIES):
            self._next_id = 0
            frame = self._trigger()
            if frame and frame.image is not None:
                self._has_clock = latches and before_ns <= frame.camera_ns <= self._clock_ns()
                if attempt and not self._has_clock:  # it may be the frame of the try before
                    raise CameraError(f"The camera's frames may lag behind its triggers. {USB_CURE}")
                return
        raise CameraError(f"The camera sends no whole frames. Close other camera programs. {USB_CURE}")

    def _trigger(self) -> Frame | None:
        """Fire, and wait for this trigger's frame. An earlier trigger's has a lower id and an older time."""
        while frame := self._next_frame(0):
            self.counts["late"] += 1
            self._next_id = max(self._next_id, frame.id + 1)
        fired_ns = self._clock_ns() if self._has_clock else 0
        self._nodes.execute("TriggerSoftware")
        self.began_s = time.monotonic()
        own_id, self._next_id = self._next_id, self._next_id + 1
        deadline_s = self.began_s + self._exposure_s + self._settings.timeout_s
        while frame := self._next_frame(deadline_s - time.monotonic()):
            if frame.image is None or (frame.id >= own_id and frame.camera_ns >= fired_ns):
                self._next_id = max(self._next_id, frame.id + 1)
                return frame
            self.counts["late"] += 1
        return None

    def _forget_trigger(self) -> None:
        """After a trigger with no frame the next id is unknown: an ignored trigger uses none up."""
        if self._has_clock:
            self._next_id -= 1  # if its frame still comes, the timestamp gives it away
            return
        with self._explained():  # a new stream cannot hold its frame
            self._camera.EndAcquisition()
            self._camera.BeginAcquisition()
        self._next_id = 0

    def _next_frame(self, timeout_s: float) -> Frame | None:
        try:
            buffer = self._camera.GetNextImage(max(round(timeout_s * 1000), 0))
        except self._sdk.SpinnakerException as error:
            if error.errorcode == TIMED_OUT:
                return None
            raise
        try:
            if buffer.IsIncomplete():
                self.counts["incomplete"] += 1
                return Frame(buffer.GetFrameID(), buffer.GetTimeStamp(), None)
            image = buffer.GetNDArray().copy()
            self._frozen, self._last = repeats(image, self._last), image
            return Frame(buffer.GetFrameID(), buffer.GetTimeStamp(), None if self._frozen else image)
        finally:
            buffer.Release()

    def _clock_ns(self) -> int:
        self._nodes.execute("TimestampLatch")
        return self._nodes.value("TimestampLatchValue")

    def _read_pulse_counter(self) -> None:
        if self._counter_period:
            value = self._nodes.value("CounterValue")
            self._pulses.read_counter(value, self._counter_period, time.monotonic())
            self.alarms = {"pulse_counter": COUNTER_STALLED} if self._pulses.counter_stalled else {}
