"""A monochrome camera: beam fall-off, shot noise, read noise and saturation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.synth.speckle import Light


@dataclass(frozen=True)
class Sensor:
    level: float = 0.22  # mean brightness in the middle of the beam, as a share of full scale
    corner: float = 0.55  # brightness of the Gaussian beam in a corner, as a share of the middle's
    full_well_electrons: float = 10_000
    read_noise_electrons: float = 3.0
    bits: int = 8

    def expose(self, rng: np.random.Generator, light: Light) -> NDArray[Any]:
        """One frame: uint8 for 8 bits, and uint16 for more."""
        down, across = (
            self.corner ** (np.linspace(-1, 1, n, dtype=np.float32) ** 2 / 2) for n in light.shape
        )
        electrons = light * across * (down[:, None] * (self.level * self.full_well_electrons))
        spread = np.sqrt(electrons + self.read_noise_electrons**2)
        electrons += spread * rng.standard_normal(light.shape, np.float32)
        top = 2**self.bits - 1
        counts = np.rint(electrons * (top / self.full_well_electrons)).clip(0, top)
        return np.asarray(counts, np.uint8 if self.bits <= 8 else np.uint16)
