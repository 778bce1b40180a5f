"""A displacement field: what the tracker says about every cell."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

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
