"""A lens's radial distortion. Places are complex numbers, x + iy, in pixels."""

import math
from dataclasses import dataclass

import numpy as np

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.rigid import Points


@dataclass(frozen=True)
class Lens:
    """What is seen at a distance d from the centre lies at d (1 + k1 r^2 + k2 r^4).

    Here r is d over half of the frame's diagonal. Barrel distortion has a positive k1.
    """

    frame_px: tuple[int, int]  # width and height
    centre_px: tuple[float, float]
    k1: float
    k2: float = 0.0

    def undistorted(self, seen: Points | complex) -> Points:
        """Where a lens without distortion, and with the same scale at its centre, would show these."""
        offset, r2 = self._offset(seen)
        return np.asarray(seen + offset * r2 * (self.k1 + self.k2 * r2))

    def steps(self, seen: Points) -> tuple[Points, Points]:
        """The steps in the image that make one undistorted pixel along x, and one along y."""
        offset, r2 = self._offset(seen)
        slope = self.k1 + 2 * self.k2 * r2
        even = 1 + r2 * (self.k1 + self.k2 * r2 + slope)
        radial = slope * (offset / self._radius_px) ** 2
        area = even**2 - np.abs(radial) ** 2
        return (even - radial) / area, 1j * (even + radial) / area

    def _offset(self, seen: Points | complex) -> tuple[Points, Doubles]:
        offset = np.asarray(seen - complex(*self.centre_px))
        return offset, np.abs(offset / self._radius_px) ** 2

    @property
    def _radius_px(self) -> float:
        return math.hypot(*self.frame_px) / 2
