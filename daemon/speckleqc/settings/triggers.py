"""The `trigger` section of a station."""

from typing import Annotated, Literal

from pydantic import Field

from speckleqc.settings.section import LOOPBACK, ComposedText, Number, Port, Positive, Section, Text

MAX_PLC_FIGURES = 50  # so that one request reads them with the verdict


class TriggerSettings(Section):
    max_wait_s: Positive = 0.25  # a live capture that cannot start within this is an overrun


class MqttTrigger(TriggerSettings):
    type: Literal["mqtt"]


class IntervalTrigger(TriggerSettings):
    type: Literal["interval"]
    seconds: Annotated[Number, Field(ge=0.001, le=604_800)]


class HardwareTrigger(TriggerSettings):
    type: Literal["hardware"]


class ModbusTrigger(TriggerSettings):
    type: Literal["modbus"]
    host: Text = LOOPBACK
    port: Port = 5020  # 502 needs a privilege that the service does not have
    figures: Annotated[tuple[ComposedText, ...], Field(max_length=MAX_PLC_FIGURES)] = ()  # that the PLC reads


AnyTrigger = Annotated[
    MqttTrigger | IntervalTrigger | HardwareTrigger | ModbusTrigger, Field(discriminator="type")
]
