"""The pages that promise a complete list have one."""

import re
from pathlib import Path
from typing import get_args

from pydantic import TypeAdapter

from speckleqc.records.reasons import Breach, Doubt
from speckleqc.settings import cameras, mqtt, station, triggers

DOCS = Path(__file__).parents[2] / "docs"
SECTIONS = {
    "Camera `spinnaker`": cameras.SpinnakerSettings,
    "Its `region`": cameras.SensorRegion,
    "Camera `uvc`": cameras.UvcSettings,
    "Camera `replay`": cameras.ReplaySettings,
    "Camera `simulated`": cameras.SimulatedSettings,
    "Trigger `mqtt`": triggers.MqttTrigger,
    "Trigger `interval`": triggers.IntervalTrigger,
    "Trigger `modbus`": triggers.ModbusTrigger,
    "Trigger `hardware`": triggers.HardwareTrigger,
    "`mqtt`": mqtt.MqttSettings,
    "`sparkplug`": mqtt.SparkplugSettings,
    "`storage`": station.StorageSettings,
    "`alarms`": station.AlarmSettings,
    "`web`": station.WebSettings,
}


def test_every_reason_is_explained():
    page = (DOCS / "troubleshooting.md").read_text("utf-8").partition("## Alarms")[0]
    assert [code for code in (*get_args(Breach), *get_args(Doubt)) if f"`{code}`" not in page] == []


def test_every_station_key_is_listed_with_its_default():
    page = (DOCS / "configuration.md").read_text("utf-8")
    assert [key for key in station.Station.model_fields if f"`{key}" not in page] == []
    rows = dict(re.findall(r"^\| (.+?) \| (.*) \|.*\|$", page.partition("## Defaults")[2], re.MULTILINE))
    for name, section in SECTIONS.items():
        listed = dict(re.findall(r"`(\w+)`(?: \((.+?)\))?", rows[name]))
        assert listed.keys() == section.model_fields.keys() - {"type"}, name
        for key, text in listed.items():
            field = section.model_fields[key]
            if field.is_required() or field.default in (None, ()):
                assert text == ("required" if field.is_required() else ""), key
            else:
                assert TypeAdapter(field.annotation).validate_python(text) == field.default, key
