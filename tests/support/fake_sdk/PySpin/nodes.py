"""A Blackfly S's node maps: access that depends on state, and limits that move with other nodes."""

from .rules import ACCESS, INVALID_HANDLE, INVALID_PARAMETER, OUT_OF_RANGE, device, require

ENTRIES = {  # the first is the value at power-on
    "UserSetSelector": ["Default", "UserSet0"],
    "AcquisitionMode": ["SingleFrame", "Continuous"],
    "PixelFormat": ["Mono12p", "Mono8", "Mono16"],
    "AdcBitDepth": ["Bit10", "Bit12"],
    "SensorShutterMode": ["Rolling", "GlobalReset"],
    "ExposureMode": ["Timed", "TriggerWidth"],
    "ExposureAuto": ["Continuous", "Once", "Off"],
    "GainAuto": ["Continuous", "Once", "Off"],
    "TriggerMode": ["Off", "On"],
    "TriggerSelector": ["AcquisitionStart", "FrameStart"],
    "TriggerSource": ["Line3", "Software", "Line0", "Line2"],
    "TriggerActivation": ["LevelLow", "RisingEdge", "FallingEdge"],
    "TriggerOverlap": ["Off", "ReadOut"],
    "CounterSelector": ["Counter0", "Counter1"],
    "CounterEventSource": ["MHzTick", "Line0", "Line2", "Line3"],
    "CounterEventActivation": ["LevelLow", "RisingEdge", "FallingEdge"],
    "CounterTriggerSource": ["Off", "UserOutput0", "Line0", "Line2", "Line3"],
    "CounterTriggerActivation": ["RisingEdge", "LevelHigh"],
    "CounterResetSource": ["ExposureStart", "Off"],
    "UserOutputSelector": ["UserOutput1", "UserOutput0"],
    "LineSelector": ["Line0", "Line1", "Line2", "Line3"],
    "LineMode": ["Input", "Output"],
    "LineSource": ["Off", "ExposureActive"],
    "LineInputFilterSelector": ["Deglitch", "Debounce"],
    "StreamBufferCountMode": ["Auto", "Manual"],
    "StreamBufferHandlingMode": ["NewestOnly", "OldestFirst"],
}
INTEGERS = {"Width": 0, "Height": 0, "OffsetX": 0, "OffsetY": 0, "StreamBufferCountManual": 10}
INTEGERS |= {"TimestampLatchValue": 0, "CounterValue": 0, "CounterDuration": 1}
FLOATS = {"ExposureTime": 15000.0, "Gain": 9.0, "TriggerDelay": 29.0, "LineFilterWidth": 0.0}
BOOLEANS = {"GammaEnable": True, "SharpeningEnable": True, "AcquisitionFrameRateEnable": False}
BOOLEANS |= {"LineInverter": False, "UserOutputValue": False}
STRINGS = {"DeviceSerialNumber": "", "DeviceModelName": "Blackfly S BFS-U3-120S4M"}
COMMANDS = ["UserSetLoad", "TriggerSoftware", "TimestampLatch"]
ENUMERATIONS = {name: entries[0] for name, entries in ENTRIES.items()}
DEFAULTS = ENUMERATIONS | INTEGERS | FLOATS | BOOLEANS | STRINGS

# These nodes have a value for each entry of their selectors, kept under a key such as "LineMode Line2".
SELECTORS = {name: ["LineSelector"] for name in ("LineMode", "LineSource", "LineInverter")}
SELECTORS["LineFilterWidth"] = ["LineSelector", "LineInputFilterSelector"]
SELECTORS["UserOutputValue"] = ["UserOutputSelector"]
FIXED_MODES = {"LineMode Line0": "Input", "LineMode Line1": "Output", "LineMode Line3": "Input"}

READ_ONLY = {"TimestampLatchValue", "CounterValue", *STRINGS, *FIXED_MODES}
LOCKED_BY_STREAM = {"Width", "Height", "PixelFormat", "AdcBitDepth", "AcquisitionMode", "SensorShutterMode"}
LOCKED_BY_STREAM |= {"UserSetLoad", "StreamBufferCountMode", "StreamBufferCountManual"}
NEEDS = {
    "ExposureTime": ("ExposureAuto", "Off"),
    "Gain": ("GainAuto", "Off"),
    "TriggerSource": ("TriggerMode", "Off"),
    "TriggerSelector": ("TriggerMode", "Off"),
    "TriggerSoftware": ("TriggerSource", "Software"),
    "CounterTriggerSource": ("CounterResetSource", "Off"),
    "CounterResetSource": ("CounterTriggerSource", "Off"),
    "LineSource": ("LineMode", "Output"),
    "LineFilterWidth": ("LineMode", "Input"),
    "StreamBufferCountManual": ("StreamBufferCountMode", "Manual"),
}
ROW_US = 11


class NodeMap:
    def __init__(self, pointer, kind):
        self.pointer, self.kind = pointer, kind  # a node map keeps its camera alive

    def GetNode(self, name):
        kind = "device" if name in STRINGS else "stream" if name.startswith("Stream") else "camera"
        # The driver passes over a node that a model lacks, so one that is unknown here would go untested.
        require(name in DEFAULTS or name in COMMANDS, INVALID_PARAMETER, f"the fake has no node {name}")
        require(kind == self.kind, INVALID_PARAMETER, f"{name} is not in the {self.kind} node map")
        return None if name in device.state["lacks"] else Node(self.pointer, name)


class Node:
    def __init__(self, pointer, name):
        self.pointer, self.sensor, self.name = pointer, pointer.sensor, name

    @property
    def key(self):
        return self.sensor.key(self.name)

    def readable(self):
        return self.name not in COMMANDS

    def writable(self):
        if self.key in READ_ONLY or (self.name in LOCKED_BY_STREAM and device.state["locked"]):
            return False
        return self.name not in NEEDS or self.sensor.value(NEEDS[self.name][0]) == NEEDS[self.name][1]

    def limits(self):
        values, (height, width) = self.sensor.values, self.sensor.shape
        return {
            "Width": (8, width - values["OffsetX"], 4),
            "Height": (6, height - values["OffsetY"], 2),
            "OffsetX": (0, width - values["Width"], 4),
            "OffsetY": (0, height - values["Height"], 2),
            "StreamBufferCountManual": (3, 80, 1),
            "ExposureTime": (10.0, 30e6, None),
            "Gain": (0.0, 27.05, None),
            "TriggerDelay": (29.0, 65520.0, None),
            "LineFilterWidth": (0.0, 65520.0, None),
            "CounterDuration": (1, device.state["counter_period"], 1),
        }[self.name]

    def read(self, ignore_cache=False):
        """As in GenApi, the host answers from what it last read or wrote, unless told not to."""
        if self.name in STRINGS:
            return self.sensor.values[self.name]
        if ignore_cache or self.key not in self.sensor.cache:
            self.sensor.answer()
            self.sensor.take_pulses()
            self.sensor.cache[self.key] = self.sensor.value(self.name)
        return self.sensor.cache[self.key]

    def write(self, value):
        self.sensor.answer()
        require(self.writable(), ACCESS, f"{self.name} is not writable")
        self.sensor.cache[self.key] = value
        if self.name not in device.state["stuck"]:
            self.sensor.store({self.key: value})


class Pointer:
    """As in the SDK, wrapping the wrong kind of node gives a null pointer, which fails when used."""

    names = ()

    def __init__(self, node):
        self._node = node if node is not None and node.name in self.names else None

    @property
    def node(self):
        require(self._node, INVALID_HANDLE, f"a null {type(self).__name__} was used")
        return self._node

    def GetValue(self, Verify=False, IgnoreCache=False):
        return self.node.read(IgnoreCache)


class CStringPtr(Pointer):
    names = STRINGS


class CBooleanPtr(Pointer):
    names = BOOLEANS

    def SetValue(self, value):
        self.node.write(value)


class CFloatPtr(Pointer):
    names = FLOATS

    def GetMin(self):
        return self.node.limits()[0]

    def GetMax(self):
        return self.node.limits()[1]

    def SetValue(self, value):
        require(self.GetMin() <= value <= self.GetMax(), OUT_OF_RANGE, f"{self.node.name} is out of range")
        self.node.write(round(value / ROW_US) * ROW_US if self.node.name == "ExposureTime" else value)


class CIntegerPtr(CFloatPtr):
    names = INTEGERS

    def GetInc(self):
        return self.node.limits()[2]

    def SetValue(self, value):
        on_step = isinstance(value, int) and (value - self.GetMin()) % self.GetInc() == 0
        require(on_step, OUT_OF_RANGE, f"{self.node.name} is off its increment")
        super().SetValue(value)


class Entry:
    def __init__(self, name, symbol):
        self.name, self.symbol = name, symbol

    def readable(self):
        return True

    def GetValue(self):
        return 100 + ENTRIES[self.name].index(self.symbol)

    def GetSymbolic(self):
        return self.symbol


class CEnumerationPtr(Pointer):
    names = ENTRIES

    def GetEntryByName(self, symbol):
        name = self.node.name
        require(symbol in ENTRIES[name], INVALID_PARAMETER, f"the fake has no entry {symbol} of {name}")
        return Entry(name, symbol)

    def GetCurrentEntry(self, Verify=False, IgnoreCache=False):
        return Entry(self.node.name, self.node.read(IgnoreCache))

    def GetIntValue(self, Verify=False, IgnoreCache=False):
        return self.GetCurrentEntry(Verify, IgnoreCache).GetValue()

    def SetIntValue(self, code):
        self.node.write(ENTRIES[self.node.name][code - 100])


class CCommandPtr(Pointer):
    names = COMMANDS

    def Execute(self):
        self.node.sensor.answer()
        require(self.node.writable(), ACCESS, f"{self.node.name} is not writable")
        self.node.sensor.execute(self.node.name)


def IsAvailable(node):
    return node is not None


def IsReadable(node):
    return node is not None and node.readable()


def IsWritable(node):
    return node is not None and node.writable()
