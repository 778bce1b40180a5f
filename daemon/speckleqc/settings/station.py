"""A station: what is attached, and where results go."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from speckleqc.records import Source
from speckleqc.settings.cameras import MAX_WIRED_DELAY_S, Cameras, SpinnakerSettings
from speckleqc.settings.mqtt import MqttSettings, SparkplugSettings
from speckleqc.settings.section import LOOPBACK, FilePath, Port, Positive, Section, Text, TopicName
from speckleqc.settings.triggers import AnyTrigger, MqttTrigger
from speckleqc.settings.yaml_file import YamlFile


class StorageSettings(Section):
    max_age_days: Positive = 365
    max_results_mb: Annotated[Positive, Field(ge=5)] = 5_000
    max_images_mb: Positive = 10_000
    max_references_mb: Positive = 20_000
    pass_images_every: Annotated[int, Field(ge=1)] = 100


class AlarmSettings(Section):
    rejects_in_a_row: Annotated[int, Field(ge=1, le=100_000)] = 10


class WebSettings(Section):
    host: Text = LOOPBACK
    port: Port = 8080
    https_port: Port | None = None  # for logins from other machines
    https_certificate: FilePath | None = None  # with its key; by default the station makes its own
    stale_after_s: Positive | None = None  # a verdict's age; by default 60, or 2.5 trigger intervals


class Station(Section):
    station: TopicName
    data_dir: FilePath = Field(Path("data"), validate_default=True)
    recipe: FilePath  # number 1
    other_recipes: dict[Annotated[int, Field(ge=2, le=65535)], FilePath] = Field(default_factory=dict)
    cameras: Cameras
    trigger: AnyTrigger = Field(default_factory=lambda: MqttTrigger(type="mqtt"))
    mqtt: MqttSettings = Field(default_factory=MqttSettings)
    sparkplug: SparkplugSettings | None = None
    storage: StorageSettings = Field(default_factory=StorageSettings)
    alarms: AlarmSettings = Field(default_factory=AlarmSettings)
    web: WebSettings | None = None

    @property
    def source(self) -> Source:
        """The least real of the cameras' sources, so that a half-simulated station never reads as live."""
        sources = {camera.source for _, camera in self.cameras if camera}
        return "simulated" if "simulated" in sources else "replay" if "replay" in sources else "live"


def load_station(path: Path) -> Station:
    file = YamlFile(path)
    station = file.parse(Station)
    if not station.cameras.speckle and not station.cameras.microscope:
        raise file.error(("cameras",), "is empty. Add a 'speckle' camera, a 'microscope', or both")
    if station.trigger.type == "hardware":
        _check_wired_camera(file, station.cameras)
    return station


def _check_wired_camera(file: YamlFile, cameras: Cameras) -> None:
    if not isinstance(cameras.speckle, SpinnakerSettings):
        raise file.error(("trigger", "type"), "is 'hardware', which needs a speckle camera of type spinnaker")
    if cameras.speckle.delay_s > MAX_WIRED_DELAY_S:
        raise file.error(
            ("cameras", "speckle", "delay_s"),
            f"is {cameras.speckle.delay_s:g} s, over the {MAX_WIRED_DELAY_S:g} s that the camera can wait "
            "after a pulse. Shorten it, and send the pulse later",
        )
