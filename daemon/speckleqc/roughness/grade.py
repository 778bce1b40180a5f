"""What a roughness model says of one image, and of itself. Light enough for `speckleqc check`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from speckleqc.errors import InputError
from speckleqc.inference.bundle import SHIPPED, Bundle, Manifest, read_bundle
from speckleqc.settings.section import Section

SIMULATED_BUNDLE = SHIPPED / "roughness-simulated"


@dataclass(frozen=True)
class Refusal:
    code: Literal["size", "dark", "saturated", "blurred", "unfamiliar"]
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

    def check_limit(self, key: str, ra_um: float) -> None:
        """Raise InputError unless the model can tell Ra on one side of this limit from Ra on the other."""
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


def read_roughness_bundle(folder: Path | None = None) -> Bundle[RoughnessManifest]:
    """The verified bundle in `folder`; None gives the shipped model of paper."""
    return read_bundle(folder, RoughnessManifest)
