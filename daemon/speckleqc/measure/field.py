"""A displacement field: what the tracker says about every cell."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from speckleqc.measure.rigid import Points, Rigid, fit_rigid
from speckleqc.measure.strain import Strain, strain_of

Cells = NDArray[np.float64]  # (rows, columns)


class Status(IntEnum):
    """Why a cell has, or has not, a vector. The numbers are published and stored."""

    VALID = 0
    MASKED = 1
    OUT_OF_VIEW = 2  # its neighbours' motion carries it out of the image
    DARK = 3
    SATURATED = 4
    NO_TEXTURE = 5
    AMBIGUOUS = 6
    DECORRELATED = 7


@dataclass(frozen=True)
class Field:
    """Where the reference's material went: x right, y down, in pixels; NaN where not valid.

    Material at (x, y) in the reference lies at (x + dx, y + dy) in the image.
    """

    cell_px: int
    x: Cells  # cell centres in the reference
    y: Cells
    dx: Cells
    dy: Cells
    sigma: Cells  # standard uncertainty of each of dx and dy
    quality: Cells  # correlation of the cell with its match, up to 1
    status: NDArray[np.uint8]  # a Status
    overlap: Cells  # cell sides added around the cell's own search window; NaN where it needed none

    @property
    def valid(self) -> NDArray[np.bool_]:
        return np.equal(self.status, Status.VALID)

    @cached_property
    def strain(self) -> Strain:
        return strain_of(self._vectors, self.sigma, self.cell_px)

    @cached_property
    def rigid(self) -> Rigid | None:
        """The motion of the largest set of cells that move as one; None with under three valid cells."""
        valid = self.valid
        return fit_rigid(self._places[valid], self._vectors[valid], self.sigma[valid])

    def without_rigid(self) -> "Field":
        """What is left of each vector after the rigid motion; the field itself if that is unknown."""
        if self.rigid is None:
            return self
        # Turned back as well, so that the rest lies along the part's own axes and its strain is unchanged.
        left = (self._vectors - self.rigid.vectors(self._places)) * np.exp(
            -1j * np.radians(self.rigid.degrees)
        )
        return replace(self, dx=left.real, dy=left.imag)

    @property
    def _vectors(self) -> Points:
        return np.asarray(self.dx + 1j * self.dy, np.complex128)

    @property
    def _places(self) -> Points:
        return np.asarray(self.x - self.x.mean() + 1j * (self.y - self.y.mean()), np.complex128)
