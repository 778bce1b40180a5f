"""A strict stand-in for the vendor's PySpin, steered by support.fake_cameras.FakeFlir."""

import os
import weakref

from .nodes import CBooleanPtr as CBooleanPtr
from .nodes import CCommandPtr as CCommandPtr
from .nodes import CEnumerationPtr as CEnumerationPtr
from .nodes import CFloatPtr as CFloatPtr
from .nodes import CIntegerPtr as CIntegerPtr
from .nodes import CStringPtr as CStringPtr
from .nodes import IsAvailable as IsAvailable
from .nodes import IsReadable as IsReadable
from .nodes import IsWritable as IsWritable
from .nodes import NodeMap
from .rules import IN_USE, INVALID_PARAMETER, NOT_INITIALIZED, device, require
from .rules import SpinnakerException as SpinnakerException
from .sensor import Sensor

pointers = weakref.WeakSet()


class CameraPtr:
    def __init__(self, sensor):
        self.sensor = sensor
        pointers.add(self)

    def Init(self):
        self.sensor.initialized = True
        device.set(serial=self.sensor.values["DeviceSerialNumber"])
        device.record("calls", "Init")

    def DeInit(self):
        require(not self.sensor.streaming, IN_USE, "DeInit while streaming")
        self.sensor.initialized = False
        device.record("calls", "DeInit")

    def IsInitialized(self):
        return self.sensor.initialized

    def IsStreaming(self):
        return self.sensor.streaming

    def GetNodeMap(self):
        if not self.sensor.initialized:
            raise SpinnakerException(NOT_INITIALIZED, "Camera is not initialized")
        return NodeMap(self, "camera")

    def GetTLDeviceNodeMap(self):
        return NodeMap(self, "device")

    def GetTLStreamNodeMap(self):
        return NodeMap(self, "stream")

    def BeginAcquisition(self):
        self.sensor.answer()
        require(not self.sensor.streaming, IN_USE, "BeginAcquisition while streaming")
        self.sensor.take_pulses(deliver=False)
        self.sensor.streaming = True
        device.set(locked=True)  # and so it stays if this process is killed
        device.record("calls", "BeginAcquisition")

    def EndAcquisition(self):
        require(self.sensor.streaming, NOT_INITIALIZED, "EndAcquisition while not streaming")
        require(not self.sensor.lent, IN_USE, "EndAcquisition with an image not released")
        self.sensor.streaming = False
        self.sensor.queue.clear()
        self.sensor.late.clear()
        device.record("calls", "EndAcquisition")
        self.sensor.answer()
        device.set(locked=False)

    def GetNextImage(self, timeout_ms=None):
        require(
            isinstance(timeout_ms, int) and timeout_ms >= 0, INVALID_PARAMETER, "no whole, finite timeout"
        )
        require(self.sensor.streaming, NOT_INITIALIZED, "GetNextImage while not streaming")
        return self.sensor.next_image(timeout_ms)


class CameraList:
    def __init__(self, sensors):
        self.cameras = [CameraPtr(sensor) for sensor in sensors]

    def GetSize(self):
        return len(self.cameras)

    def GetByIndex(self, index):
        return CameraPtr(self.cameras[index].sensor)

    def Clear(self):
        self.cameras = []
        device.record("calls", "Clear")


class System:
    @staticmethod
    def GetInstance():
        device.set(pid=os.getpid())
        device.record("calls", "GetInstance")
        return System()

    def GetCameras(self):
        state = device.state
        self.sensors = [Sensor(serial) for serial in state["serials"] if state["plugged"]]
        return CameraList(self.sensors)

    def ReleaseInstance(self):
        require(not pointers, IN_USE, "ReleaseInstance while a camera is referenced")
        require(
            not any(sensor.initialized for sensor in self.sensors), IN_USE, "ReleaseInstance before DeInit"
        )
        device.record("calls", "ReleaseInstance")
