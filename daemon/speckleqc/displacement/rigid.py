"""The part's motion as a whole. Points and vectors are complex numbers, x + iy."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from speckleqc.displacement.criteria import MIN_RIGID_CELLS, RIGID_PX

Points = NDArray[np.complex128]

GUESSES = 48
JUDGES = 512  # cells at most that vote on the guesses


@dataclass(frozen=True)
class Rigid:
    """A turn about the grid's centre and a shift. Positive degrees turn x towards y: clockwise on screen."""

    dx_px: float
    dy_px: float
    degrees: float
    scale_change: float | None = None  # where it was fitted too; 0.01 if the part looks 1% larger

    @property
    def turn(self) -> complex:
        return cmath.rect(1 + (self.scale_change or 0), math.radians(self.degrees))

    def vectors(self, places: Points) -> Points:
        """The displacement at each place, counted from the grid's centre."""
        return complex(self.dx_px, self.dy_px) + (self.turn - 1) * places


def fit_rigid(
    places: Points, vectors: Points, sigma: NDArray[np.float64], *, scaling: bool = False
) -> Rigid | None:
    """The motion of the largest set of cells that move as one, so that a slip is no part of it.

    The set is found by sample consensus (Torr and Zisserman, 2000), and then fitted by least squares.
    """
    if places.size < MIN_RIGID_CELLS:
        return None
    moved, tolerance = places + vectors, RIGID_PX + 3 * np.nan_to_num(sigma)
    together = _largest_agreement(places, moved, tolerance, scaling)
    for _ in range(6):
        before, after = places[together], moved[together]
        arms = before - before.mean()
        product, spread = np.vdot(arms, after - after.mean()), np.vdot(arms, arms).real
        turn = cmath.rect(abs(product) / spread if scaling and product else 1, cmath.phase(product))
        shift = complex(after.mean() - turn * before.mean())
        agreeing = np.abs(moved - turn * places - shift) < tolerance
        if agreeing.sum() < 2 or np.array_equal(agreeing, together):
            break
        together = agreeing
    return Rigid(shift.real, shift.imag, math.degrees(cmath.phase(turn)), abs(turn) - 1 if scaling else None)


def _largest_agreement(
    places: Points, moved: Points, tolerance: NDArray[np.float64], scaling: bool
) -> NDArray[np.bool_]:
    """Each guess is the motion of two cells, from next neighbours to half the field apart."""
    count = places.size
    first = _spread(GUESSES, count)
    second = (first + np.rint((count / 2) ** np.linspace(0, 1, GUESSES)).astype(int)) % count
    turns = (moved[second] - moved[first]) / (places[second] - places[first])
    turns = turns if scaling else np.exp(1j * np.angle(turns))
    shifts = moved[first] - turns * places[first]
    judges = _spread(JUDGES, count) if count > JUDGES else slice(None)
    misses = np.abs(moved[judges] - turns[:, None] * places[judges] - shifts[:, None])
    best = np.square(np.minimum(misses / tolerance[judges], 1)).sum(axis=1).argmin()
    return np.asarray(np.abs(moved - turns[best] * places - shifts[best]) < tolerance)


def _spread(wanted: int, count: int) -> NDArray[np.int64]:
    """Indices that cover the range evenly, in an order with no period."""
    return (np.arange(wanted) * 0.6180339887 % 1 * count).astype(np.int64)
