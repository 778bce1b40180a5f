"""A displacement field: what the tracker says about every cell."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.lens import Lens
from speckleqc.displacement.part import PartArea
from speckleqc.displacement.rigid import Points, Rigid, fit_rigid
from speckleqc.displacement.strain import StrainField, strain_of, strain_sigma_of, strain_stride
from speckleqc.errors import InputError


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


def among(status: NDArray[np.uint8], *kinds: Status) -> NDArray[np.bool_]:
    """As np.isin, which is slow to start."""
    table = np.zeros(len(Status), bool)
    table[list(kinds)] = True
    return table[status]


class Spot(NamedTuple):
    """A place in the reference that the motion does not explain."""

    x: float
    y: float
    size_px: float  # the diameter of a disc of the same area
    width_px: float = 0  # of the smallest box that holds it and has its centre at (x, y)
    height_px: float = 0


class EdgeCell(NamedTuple):
    """A vector from a narrow arm, or from the strip that the grid leaves at the right or at the bottom."""

    x: float
    y: float
    dx: float
    dy: float
    sigma: float


@dataclass(frozen=True)
class Field:
    """Where the reference's material went: x right, y down, in pixels; NaN where not valid.

    Material at (x, y) in the reference lies at (x + dx, y + dy) in the image.
    """

    cell_px: int
    x: Doubles  # cell centres in the reference
    y: Doubles
    dx: Doubles
    dy: Doubles
    sigma: Doubles  # standard uncertainty of each of dx and dy
    quality: Doubles  # correlation of the cell with its match, up to 1
    status: NDArray[np.uint8]  # a Status
    overlap: Doubles  # cell sides added around the cell's own search window; NaN where it needed none
    step_px: int = 0  # from cell to cell; cell_px if it is not given
    background: NDArray[np.bool_] | bool = False  # cells in which the reference shows too little of the part
    part: PartArea | None = None
    needed_cell_px: int | None = None  # if the cells are too small for the reference's speckle
    smeared: bool = False  # whether most ambiguous cells are so because the part moved during the exposure
    speckless: bool = False  # whether it was measured without the dark specks on faint speckle
    layered: bool = False  # whether cells are ambiguous because the two frames show a still layer in front
    peak_px: Doubles | float = 0.0  # how much further than its vector a narrow peak in a cell may have moved
    window_share: float | None = None  # of the pattern, in the dirtiest place; None if it is not known
    coarse: "Field | None" = None  # the cells that do not overlap, where these do
    edge_cells: Sequence[EdgeCell] = ()
    spots: Sequence[Spot] = ()  # largest first
    smallest_spot_px: float | None = None  # that would have been seen; None if no pixel could be checked
    lens: Lens | None = None  # whose distortion is gone from dx and dy; x and y stay places in the image
    scaling: bool = False  # whether a change of scale counts as rigid motion, and not as strain

    def __post_init__(self) -> None:
        object.__setattr__(self, "step_px", self.step_px or self.cell_px)

    @property
    def cell_share(self) -> float:
        """The part of a cell's area that each one adds to a patch of overlapping cells."""
        return (self.step_px / self.cell_px) ** 2

    @property
    def gauge_px(self) -> int:
        """The length over which each strain is measured: the virtual strain gauge of the iDICs guide."""
        return self.cell_px + 2 * self.step_px * strain_stride(self.cell_px, self.step_px)

    @property
    def valid(self) -> NDArray[np.bool_]:
        return np.equal(self.status, Status.VALID)

    @property
    def on_part(self) -> NDArray[np.bool_]:
        return np.not_equal(self.status, Status.MASKED) & np.logical_not(self.background)

    @cached_property
    def strain_sigma(self) -> Doubles:
        """The standard uncertainty of each cell's strain, in its least certain direction."""
        return strain_sigma_of(self._vectors, self.sigma, self.cell_px, self.step_px)

    @cached_property
    def strain(self) -> StrainField:
        # Behind a lens the grid is uneven, so differences of a large turn would read as strain.
        field = self.without_rigid() if self.lens or self.scaling else self
        axes = self.lens.steps(self._places) if self.lens else None
        return strain_of(field._vectors, self.sigma, self.cell_px, self.step_px, axes)

    @cached_property
    def rigid(self) -> Rigid | None:
        """The motion of the largest set of cells that move as one; None with under three valid cells."""
        valid = self.valid
        return fit_rigid(
            self._from_centre(self._places)[valid],
            self._vectors[valid],
            self.sigma[valid],
            scaling=self.scaling,
        )

    def without_rigid(self) -> "Field":
        """What is left of each vector after the rigid motion; the field itself if that is unknown."""
        if (rigid := self.rigid) is None:
            return self
        # Turned back as well, so that the rest lies along the part's own axes and its strain is unchanged.
        return self._with(lambda at, vectors: (vectors - rigid.vectors(self._from_centre(at))) / rigid.turn)

    def through(self, lens: Lens) -> "Field":
        """Without the lens's distortion."""
        true = lens.undistorted
        return replace(self._with(lambda at, vectors: true(at + vectors) - true(at)), lens=lens)

    def true_places(self, at: Points | complex) -> Points:
        """Places of the reference, in the coordinates that the vectors have."""
        return self.lens.undistorted(at) if self.lens else np.asarray(at)

    def _with(self, new_vectors: Callable[[Points, Points], Points]) -> "Field":
        """`new_vectors` is given places and their vectors."""
        vectors = new_vectors(self._places, self._vectors)
        x, y, dx, dy, _ = np.reshape(self.edge_cells, (-1, 5)).T
        at_edges = zip(self.edge_cells, new_vectors(x + 1j * y, dx + 1j * dy).tolist(), strict=True)
        edge_cells = [cell._replace(dx=vector.real, dy=vector.imag) for cell, vector in at_edges]
        return replace(self, dx=vectors.real, dy=vectors.imag, edge_cells=edge_cells)

    def _from_centre(self, at: Points) -> Points:
        return self.true_places(at) - self.true_places(complex(self.x.mean(), self.y.mean()))

    @property
    def _places(self) -> Points:
        return np.asarray(self.x + 1j * self.y, np.complex128)

    @property
    def _vectors(self) -> Points:
        return np.asarray(self.dx + 1j * self.dy, np.complex128)


def refuse_many_points(shape: tuple[int, ...], cell_px: int, step_px: int, most: int, task: str) -> None:
    def count(step_px: int) -> int:
        return math.prod((length - cell_px) // step_px + 1 for length in shape)

    if count(step_px) > most:
        fitting_px = next(each for each in range(step_px, max(shape) + 1) if count(each) <= most)
        raise InputError(
            f"A step of {step_px} px gives {count(step_px):,} cells, and {most:,} is the most to {task}. "
            f"Set step_px to {fitting_px} or more."
        )
