"""The settings of a Spinnaker camera, in the order that its nodes accept them."""

from speckleqc.cameras.flir.nodes import Nodes, Value
from speckleqc.settings.cameras import SensorRegion, SpinnakerSettings

BUFFERS = 16  # frames that can wait while the daemon is busy
SHUTTERS = {"rolling": "Rolling", "global_reset": "GlobalReset"}


def set_picture(nodes: Nodes, settings: SpinnakerSettings) -> None:
    """Write all that shapes a frame. A camera keeps whatever the last program left in it."""
    if nodes.set_if_offered("UserSetSelector", "Default") and nodes.writable("UserSetLoad"):
        nodes.execute("UserSetLoad")
    nodes.set("AcquisitionMode", "Continuous")
    if settings.pixel_format == "mono16":
        nodes.set_if_offered("AdcBitDepth", "Bit12")
    nodes.set("PixelFormat", settings.pixel_format.capitalize(), "pixel_format")
    _set_region(nodes, settings.region)
    if settings.shutter:
        nodes.set("SensorShutterMode", SHUTTERS[settings.shutter], "shutter")
    for linear in ("GammaEnable", "SharpeningEnable"):
        nodes.set_if_offered(linear, False)
    nodes.set_if_offered("AcquisitionFrameRateEnable", False)  # a set rate would cap the exposure
    nodes.set_if_offered("ExposureMode", "Timed")
    nodes.set("ExposureAuto", "Off")
    nodes.set("ExposureTime", float(settings.exposure_us), "exposure_us")
    nodes.set("GainAuto", "Off")
    nodes.set("Gain", float(settings.gain_db), "gain_db")


def _set_region(nodes: Nodes, region: SensorRegion | None) -> None:
    for offset in ("OffsetX", "OffsetY"):  # first, as they limit the size
        nodes.set_if_offered(offset, int(nodes.integer(offset).GetMin()))
    if region is None:
        for side in ("Width", "Height"):
            node = nodes.integer(side)
            nodes.set(side, int(node.GetMax() - (node.GetMax() - node.GetMin()) % node.GetInc()))
        return
    nodes.set("Width", region.width_px, "region.width_px")
    nodes.set("Height", region.height_px, "region.height_px")
    for offset, value, key in (("OffsetX", region.x_px, "x_px"), ("OffsetY", region.y_px, "y_px")):
        if value:
            nodes.set(offset, value, f"region.{key}")


def set_buffers(stream: Nodes) -> None:
    if stream.set_if_offered("StreamBufferCountMode", "Manual"):
        most = stream.integer("StreamBufferCountManual").GetMax()
        stream.set("StreamBufferCountManual", int(min(BUFFERS, most)))
    stream.set("StreamBufferHandlingMode", "OldestFirst")  # the other modes drop or reorder frames


def set_strobe(nodes: Nodes, settings: SpinnakerSettings) -> None:
    if settings.strobe_line:
        nodes.set("LineSelector", settings.strobe_line.capitalize(), "strobe_line")
        nodes.set_if_offered("LineMode", "Output")  # a line that is only an output has no mode to set
        nodes.set("LineSource", "ExposureActive", "strobe_line")
        nodes.set("LineInverter", settings.strobe_inverted, "strobe_inverted")


def set_software_trigger(nodes: Nodes) -> None:
    nodes.set("TriggerMode", "Off")
    nodes.set("TriggerSelector", "FrameStart")
    nodes.set("TriggerSource", "Software")
    nodes.set("TriggerMode", "On")


def set_line_trigger(nodes: Nodes, settings: SpinnakerSettings) -> None:
    """Take frames on a wire's pulses."""
    line, edge = _line_and_edge(settings)
    nodes.set("TriggerMode", "Off")
    if nodes.set_if_offered("LineSelector", line):
        nodes.set_if_offered("LineMode", "Input")
    if settings.debounce_us:
        nodes.set("LineInputFilterSelector", "Debounce", "debounce_us")
        nodes.set("LineFilterWidth", float(settings.debounce_us), "debounce_us")
    nodes.set("TriggerSource", line, "trigger_line")
    nodes.set("TriggerActivation", edge, "trigger_edge")
    nodes.set_if_offered("TriggerOverlap", "ReadOut")  # or a pulse during readout is ignored
    if settings.delay_s or nodes.writable("TriggerDelay"):
        least_us = nodes.real("TriggerDelay").GetMin() if nodes.readable("TriggerDelay") else 0
        nodes.set("TriggerDelay", float(max(settings.delay_s * 1e6, least_us)), "delay_s")
    nodes.set("TriggerMode", "On")


def start_pulse_counter(nodes: Nodes, settings: SpinnakerSettings) -> int | None:
    """Count the wire's pulses. Returns the count at which it starts over, or None if the camera cannot.

    A counter runs only once its trigger source has started it, and stops at its duration. A source that
    is a high level starts it again at once, as in the vendor's example ExtendedTriggerDelay. The source
    here is a user output, a bit inside the camera that no pin shows.
    """
    line, edge = _line_and_edge(settings)
    if not nodes.set_if_offered("CounterSelector", "Counter0") or not nodes.writable("CounterDuration"):
        return None
    duration = int(nodes.integer("CounterDuration").GetMax())
    nodes.set_if_offered("CounterResetSource", "Off")  # while one is set, there can be no trigger source
    steps: dict[str, Value] = {
        "CounterDuration": duration,
        "CounterEventSource": line,
        "CounterEventActivation": edge,
        "CounterTriggerSource": "UserOutput0",
        "CounterTriggerActivation": "LevelHigh",
        "UserOutputSelector": "UserOutput0",
        "UserOutputValue": True,
    }
    started = all(nodes.set_if_offered(name, value) for name, value in steps.items())
    return duration if started and nodes.readable("CounterValue") else None


def _line_and_edge(settings: SpinnakerSettings) -> tuple[str, str]:
    return settings.trigger_line.capitalize(), f"{settings.trigger_edge.capitalize()}Edge"


def describe(nodes: Nodes) -> str:
    """The values that the camera really uses."""
    shutter = f", shutter {nodes.entry('SensorShutterMode')}" if nodes.readable("SensorShutterMode") else ""
    return (
        f"{nodes.integer('Width').GetValue()} x {nodes.integer('Height').GetValue()} px, "
        f"exposure {nodes.real('ExposureTime').GetValue():.0f} µs, "
        f"gain {nodes.real('Gain').GetValue():.1f} dB{shutter}"
    )
