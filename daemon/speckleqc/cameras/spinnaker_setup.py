"""The settings of a Spinnaker camera, in the order that its nodes accept them."""

from speckleqc.cameras.nodes import Nodes
from speckleqc.settings.cameras import Region, SpinnakerSettings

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


def _set_region(nodes: Nodes, region: Region | None) -> None:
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


def set_software_trigger(nodes: Nodes) -> None:
    nodes.set("TriggerMode", "Off")
    nodes.set("TriggerSelector", "FrameStart")
    nodes.set("TriggerSource", "Software")
    nodes.set("TriggerMode", "On")


def set_line_trigger(nodes: Nodes, settings: SpinnakerSettings) -> bool:
    """Take frames on a wire's pulses. Returns whether the camera also counts the pulses."""
    line, edge = settings.trigger_line.capitalize(), f"{settings.trigger_edge.capitalize()}Edge"
    nodes.set("TriggerMode", "Off")
    if nodes.set_if_offered("LineSelector", line):
        nodes.set_if_offered("LineMode", "Input")
    nodes.set("TriggerSource", line, "trigger_line")
    nodes.set("TriggerActivation", edge, "trigger_edge")
    nodes.set_if_offered("TriggerOverlap", "ReadOut")  # or a pulse during readout is ignored
    if settings.delay_s or nodes.writable("TriggerDelay"):
        least_us = nodes.real("TriggerDelay").GetMin() if nodes.readable("TriggerDelay") else 0
        nodes.set("TriggerDelay", float(max(settings.delay_s * 1e6, least_us)), "delay_s")
    nodes.set("TriggerMode", "On")
    counter = {"CounterSelector": "Counter0", "CounterEventSource": line, "CounterEventActivation": edge}
    if not all(nodes.set_if_offered(name, value) for name, value in counter.items()):
        return False
    nodes.set_if_offered("CounterTriggerSource", "Off")  # count from the start, and for as long as it can
    if nodes.writable("CounterDuration"):
        nodes.set("CounterDuration", int(nodes.integer("CounterDuration").GetMax()))
    return nodes.readable("CounterValue")


def describe(nodes: Nodes) -> str:
    """The values that the camera really uses."""
    shutter = f", shutter {nodes.entry('SensorShutterMode')}" if nodes.readable("SensorShutterMode") else ""
    return (
        f"{nodes.integer('Width').GetValue()} x {nodes.integer('Height').GetValue()} px, "
        f"exposure {nodes.real('ExposureTime').GetValue():.0f} µs, "
        f"gain {nodes.real('Gain').GetValue():.1f} dB{shutter}"
    )
