"""The `cameras` section of a station."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints, model_validator

from speckleqc.settings.section import AnyCase, FilePath, NonNegative, Number, Positive, Section, Text

MAX_WIRED_DELAY_S = 0.0655  # a Blackfly S times the delay after a pulse in 16 bits of microseconds
SIMULATED_EXPOSURE_US = 5000  # suits the simulated light
UVC_CONTROLS = {  # the setting, its control's V4L2 id, and the setting's units in one step of the control
    "exposure_us": (0x9A0902, 100),
    "gain": (0x980913, 1),
    "white_balance_k": (0x98091A, 1),
    "focus": (0x9A090A, 1),
    "zoom": (0x9A090D, 1),
    "brightness": (0x980900, 1),
    "contrast": (0x980901, 1),
    "saturation": (0x980902, 1),
    "hue": (0x980903, 1),
    "gamma": (0x980910, 1),
    "sharpness": (0x98091B, 1),
    "backlight_compensation": (0x98091C, 1),
}

Side = Annotated[int, Field(ge=16, le=16384)]
Timeout = Annotated[Positive, Field(le=10)]


class CameraSettings(Section):
    source: ClassVar[Literal["live", "replay", "simulated"]] = "live"
    type: str
    delay_s: Annotated[NonNegative, Field(le=10)] = 0  # from the trigger to the capture

    @property
    def geometry(self) -> str:
        """What a reference is tied to: with another value, the same surface gives another picture."""
        return self.type

    @property
    def shape(self) -> tuple[int, int] | None:
        """The frame's height and width, if the settings tell them."""
        return None


class ReplaySettings(CameraSettings):
    source = "replay"
    type: Literal["replay"]
    path: FilePath


class SensorRegion(Section):
    """The part of the sensor that is read."""

    x_px: Annotated[int, Field(ge=0)] = 0
    y_px: Annotated[int, Field(ge=0)] = 0
    width_px: Side
    height_px: Side

    def __str__(self) -> str:
        return f"{self.width_px}x{self.height_px}+{self.x_px}+{self.y_px}"


class SimulatedSettings(CameraSettings):
    source = "simulated"
    type: Literal["simulated"]
    seed: Annotated[int, Field(ge=0)] = 0
    size_px: Annotated[int, Field(ge=100, le=4000)] = 1000  # the speckle frame's side
    exposure_us: Annotated[Positive, Field(le=5e6)] = SIMULATED_EXPOSURE_US
    gain_db: Annotated[NonNegative, Field(le=48)] = 0
    region: SensorRegion | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return (self.region.height_px, self.region.width_px) if self.region else (self.size_px, self.size_px)

    @property
    def geometry(self) -> str:
        return f"{self.type} {self.region}" if self.region else self.type


class SpinnakerSettings(CameraSettings):
    type: Literal["spinnaker"]
    serial: Text | None = None  # may be left out while only one camera is attached
    exposure_us: Annotated[Positive, Field(le=5e6)] = 5000
    gain_db: NonNegative = 0
    pixel_format: Annotated[Literal["mono8", "mono16"], AnyCase] = "mono8"
    region: SensorRegion | None = None
    shutter: Annotated[Literal["rolling", "global_reset"] | None, AnyCase] = None
    trigger_line: Annotated[Literal["line0", "line2", "line3"], AnyCase] = "line0"
    trigger_edge: Annotated[Literal["rising", "falling"], AnyCase] = "rising"
    debounce_us: Positive | None = None  # after an edge on the trigger line, further ones are ignored
    strobe_line: Annotated[Literal["line1", "line2"] | None, AnyCase] = None  # signals each exposure
    strobe_inverted: bool = False
    timeout_s: Timeout = 1  # for a frame to arrive, after its exposure

    @model_validator(mode="after")
    def _one_use_for_a_line(self) -> "SpinnakerSettings":
        if self.strobe_line == self.trigger_line:
            raise ValueError(f"has {self.trigger_line} as both trigger_line and strobe_line. Change one")
        return self

    @property
    def shape(self) -> tuple[int, int] | None:
        return (self.region.height_px, self.region.width_px) if self.region else None

    @property
    def geometry(self) -> str:
        return " ".join(str(each) for each in (self.type, self.serial, self.region) if each)


class UvcSettings(CameraSettings):
    """A control that is left out keeps the value at which the station last held it, or else the device's."""

    type: Literal["uvc"]
    path: FilePath
    fourcc: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9 ]{4}$", to_upper=True)] | None = None
    width_px: Side | None = None
    height_px: Side | None = None
    exposure_us: Annotated[Number, Field(ge=100, le=1e6)] | None = None
    gain: Annotated[int, Field(ge=0)] | None = None
    white_balance_k: Annotated[int, Field(ge=0)] | None = None
    focus: Annotated[int, Field(ge=0)] | None = None
    zoom: int | None = None
    brightness: int | None = None
    contrast: int | None = None
    saturation: int | None = None
    hue: int | None = None
    gamma: int | None = None
    sharpness: int | None = None
    backlight_compensation: int | None = None
    timeout_s: Timeout = 3  # for the queued frames to be passed over and a fresh one to arrive

    @model_validator(mode="after")
    def _whole_size(self) -> "UvcSettings":
        if (self.width_px is None) != (self.height_px is None):
            raise ValueError("has only half a size. Give both width_px and height_px, or neither")
        return self


LiveSettings = SpinnakerSettings | UvcSettings
SpeckleSettings = ReplaySettings | SimulatedSettings | SpinnakerSettings
MicroscopeSettings = ReplaySettings | SimulatedSettings | UvcSettings
AnySettings = SpeckleSettings | MicroscopeSettings


class Cameras(Section):
    speckle: Annotated[SpeckleSettings, Field(discriminator="type")] | None = None
    microscope: Annotated[MicroscopeSettings, Field(discriminator="type")] | None = None
