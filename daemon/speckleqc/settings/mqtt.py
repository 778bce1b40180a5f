"""The `mqtt` and `sparkplug` sections of a station."""

from typing import Literal

from speckleqc.settings.section import Port, Section, Text


class MqttSettings(Section):
    host: Text = "127.0.0.1"
    port: Port = 1883
    protocol: Literal["5", "3.1.1"] = "5"
