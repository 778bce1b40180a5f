"""The `cameras` section of a station."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from speckleqc.settings.section import FilePath, NonNegative, Section, Text


class CameraSettings(Section):
    source: ClassVar[Literal["live", "replay", "simulated"]] = "live"
    delay_s: Annotated[NonNegative, Field(le=10)] = 0  # from the trigger to the capture


class ReplaySettings(CameraSettings):
    source = "replay"
    type: Literal["replay"]
    path: FilePath


class SimulatedSettings(CameraSettings):
    source = "simulated"
    type: Literal["simulated"]
    seed: Annotated[int, Field(ge=0)] = 0
    size_px: Annotated[int, Field(ge=100, le=4000)] = 1000  # the speckle frame's side


class SpinnakerSettings(CameraSettings):
    type: Literal["spinnaker"]
    serial: Text | None = None


class UvcSettings(CameraSettings):
    type: Literal["uvc"]
    path: FilePath


SpeckleSettings = ReplaySettings | SimulatedSettings | SpinnakerSettings
MicroscopeSettings = ReplaySettings | SimulatedSettings | UvcSettings


class Cameras(Section):
    speckle: Annotated[SpeckleSettings, Field(discriminator="type")] | None = None
    microscope: Annotated[MicroscopeSettings, Field(discriminator="type")] | None = None
