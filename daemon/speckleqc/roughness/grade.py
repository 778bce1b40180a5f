"""What a roughness model says of one image, and of itself. Light enough for `speckleqc check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from speckleqc.errors import InputError
from speckleqc.inference.bundle import SHIPPED, Bundle, Manifest, read_bundle
from speckleqc.settings.section import Section

SIMULATED_BUNDLE = SHIPPED / "roughness-simulated"
COVERAGE = 0.9  # of an interval


@dataclass(frozen=True)
class Refusal:
    code: Literal["size", "dark", "saturated", "blurred", "hazy", "patchy", "unfamiliar"]
    message: str


@dataclass(frozen=True)
class Grade:
    """Every number is None after a refusal; Ra and its interval are None from a model of classes alone."""

    roughness_class: int | None = None  # from 1
    probabilities: tuple[float, ...] | None = None  # one for each class
    ra_um: float | None = None
    interval_um: tuple[float, float] | None = None  # holds the true Ra nine times in ten
    saturated: bool = False  # at an end of what the model can answer, so it cannot PASS
    refusal: Refusal | None = None


class Affine(Section):
    """The map `values @ matrix + bias`."""

    matrix: list[list[float]]
    bias: list[float]


class Screen(Section):
    """What the training images looked like. An image that looks otherwise is refused."""

    min_mean: float  # grey levels
    max_mean: float
    max_clipped: float  # share of pixels
    min_deviation: float = 4.8  # grey levels; where a manifest has none, half of the smoothest paper's
    whitening: Affine  # band energies to less correlated ones, whose length is the distance from the usual
    max_distance: float
    fault_layers: tuple[Affine, Affine]  # band energies, through tanh, to the log odds of each fault
    max_fault_odds: float


class Spoilage(Section):
    """How to notice haze, and a frame that is not one surface. Changes of texture are in the logarithm."""

    haze_layers: tuple[Affine, Affine]  # `haze_features`, through tanh, to the texture that haze has taken
    max_haze: float
    usual_tiles: list[list[list[float]]]  # what the optics alone do to `tile_maps`
    max_deficits: list[list[float]]  # see `deficits`
    unmixing: list[list[float]]  # see `step_share`
    max_step_share: float
    usual_roughest_block: float
    max_repeated_share: float


class Bands(Section):
    """How the band branch reads `haze_features`, and where the training specimens lie in its input."""

    max_shading: float
    whitening: Affine
    specimens: list[list[float]]
    usual_distance: float  # of a new specimen from these; `error_scale` holds at this distance


Spans = list[tuple[float, float]]


class SupportedLimits(Section):
    """The limits that enough held-out specimens lay beyond, and that few of those passed."""

    specimens_beyond: int
    max_ra_um: Spans
    min_ra_um: Spans


def spans_text(spans: Spans) -> str:
    return " or ".join(f"{low:g} to {high:g} µm" for low, high in spans) or "none"


class RoughnessManifest(Manifest):
    kind: ClassVar[str] = "roughness"

    width_px: int
    height_px: int
    magnification: str
    lighting: str
    classes: int
    boundaries_um: tuple[float, ...] | None = None  # the highest Ra of each class but the last
    ra_range_um: tuple[float, float] | None = None  # that the output can represent; None for classes alone
    error_scale: float  # of the logistic error of the output, which is log Ra or a class on a smooth scale
    screen: Screen
    # Format 1 lacks the rest.
    levelled: bool = False  # see `describe`
    image_ids: tuple[str, ...] = ()  # of the training images, which a comparison must leave out
    spoilage: Spoilage | None = None
    bands: Bands | None = None
    supported_limits: SupportedLimits | None = None

    def check_limit(self, key: str, ra_um: float) -> None:
        """Raise InputError unless the model can judge this limit. `key` is max_ra_um or min_ra_um."""
        if self.ra_range_um is None:
            raise InputError(
                f"{key} needs Ra, but the model {self.name!r} was trained on classes alone. "
                "Limit the class instead, or retrain with Ra readings."
            )
        low, high = self.ra_range_um
        if not low < ra_um < high:
            raise InputError(
                f"{key} is {ra_um:g} µm, but the model {self.name!r} can only answer {low:.3g} to "
                f"{high:.3g} µm. Set a limit inside that range, or retrain with specimens around it."
            )
        if not (supported := self.supported_limits):
            return
        spans = getattr(supported, key)
        if not any(low <= ra_um <= high for low, high in spans):
            raise InputError(
                f"{key} is {ra_um:g} µm, but the validation of the model {self.name!r} does not support "
                f"that: fewer than {supported.specimens_beyond} specimens lay beyond it, or too many of "
                f"them passed. Supported: {spans_text(spans)}. Set such a limit, or retrain with more "
                "specimens beyond this one."
            )

    def check_class_limit(self, key: str, number: int) -> None:
        """The same for max_class or min_class, which is a limit on Ra at the edge of that class."""
        edge = number - 1 if key == "max_class" else number - 2
        if self.supported_limits and self.boundaries_um and 0 <= edge < len(self.boundaries_um):
            self.check_limit(key.replace("class", "ra_um"), self.boundaries_um[edge])


def read_roughness_bundle(folder: Path | None = None) -> Bundle[RoughnessManifest]:
    """The verified bundle in `folder`; None gives the shipped model of paper."""
    return read_bundle(folder, RoughnessManifest)
