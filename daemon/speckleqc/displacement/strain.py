"""Strain from the differences between neighbouring cells. Vectors are complex numbers, dx + i dy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles
from speckleqc.displacement.criteria import SHARED_NOISE, TEAR_PX
from speckleqc.displacement.rigid import Points


@dataclass(frozen=True)
class StrainField:
    """Green-Lagrange strain, which no rotation changes: 0.01 is 1%, and xy is half the engineering shear."""

    xx: Doubles
    yy: Doubles
    xy: Doubles

    @property
    def principal(self) -> Doubles:
        """The principal strain of the larger size: positive if stretched, negative if squeezed."""
        mean = (self.xx + self.yy) / 2
        return mean + np.copysign(np.hypot((self.xx - self.yy) / 2, self.xy), mean)


def strain_stride(cell_px: int, step_px: int) -> int:
    """How many steps away a cell's neighbours for strain lie. Nearer ones hold no more detail."""
    return max(round(cell_px / 4 / step_px), 1)


def strain_of(
    vectors: Points, sigma: Doubles, cell_px: int, step_px: int, axes: tuple[Points, Points] | None = None
) -> StrainField:
    """NaN in a cell with no untorn neighbour along x, or none along y.

    Behind a lens, `axes` are the steps in the grid that make one true pixel along x, and one along y.
    """
    stride = strain_stride(cell_px, step_px)
    by_x = _strided(_slope, vectors.T, sigma.T, stride).T / (stride * step_px)
    by_y = _strided(_slope, vectors, sigma, stride) / (stride * step_px)
    if axes:
        by_x, by_y = (by_x * axis.real + by_y * axis.imag for axis in axes)
    along_x, along_y = 1 + by_x, 1j + by_y
    unknown = np.where(np.isnan(along_x + along_y), np.nan, 0)
    xx, yy = ((np.abs(along) ** 2 - 1) / 2 + unknown for along in (along_x, along_y))
    return StrainField(xx, yy, (along_x * along_y.conj()).real / 2)


def strain_sigma_of(vectors: Points, sigma: Doubles, cell_px: int, step_px: int) -> Doubles:
    stride = strain_stride(cell_px, step_px)
    # Cells that overlap share their errors, which cancel in a difference.
    apart = stride * step_px / cell_px
    of_slope = partial(_slope_sigma, *(np.exp(-((steps * apart / SHARED_NOISE) ** 2)) for steps in (1, 2)))
    along_x, along_y = (
        _strided(of_slope, vectors.T, sigma.T, stride).T,
        _strided(of_slope, vectors, sigma, stride),
    )
    return np.asarray(np.fmax(along_x, along_y) / (stride * step_px))


def _strided(
    of_rows: Callable[[Points, Doubles], NDArray[Any]], vectors: Points, sigma: Doubles, stride: int
) -> NDArray[Any]:
    """Applied to each set of rows that lie `stride` apart."""
    sets = [of_rows(vectors[first::stride], sigma[first::stride]) for first in range(min(stride, len(sigma)))]
    found = np.empty(sigma.shape, sets[0].dtype)
    for first, rows in enumerate(sets):
        found[first::stride] = rows
    return found


def _slope(vectors: Points, sigma: Doubles) -> Points:
    """The change from row to row: the mean of a cell's steps up and down."""
    up, down = _steps(vectors, sigma)
    return np.where(np.isnan(up), down, np.where(np.isnan(down), up, (up + down) / 2))


def _slope_sigma(one_apart: float, two_apart: float, vectors: Points, sigma: Doubles) -> Doubles:
    """The first two are the correlations of the errors of rows that lie so far apart."""
    no_up, no_down = np.isnan(_steps(vectors, sigma))
    above, below = (
        np.where(no_up, sigma, np.roll(sigma, 1, 0)),
        np.where(no_down, sigma, np.roll(sigma, -1, 0)),
    )
    return np.asarray(
        np.hypot(above, below) * np.where(no_up | no_down, np.sqrt(1 - one_apart), np.sqrt(1 - two_apart) / 2)
    )


def _steps(vectors: Points, sigma: Doubles) -> tuple[Points, Points]:
    """Each cell's steps up and down; NaN for one that crosses a tear."""
    steps = np.full((len(vectors) + 3, vectors.shape[1]), np.nan, complex)
    steps[2:-2] = np.diff(vectors, axis=0)
    noise = TEAR_PX + 6 * np.fmax(sigma[1:], sigma[:-1])
    # A smooth field's step lies between those on either side, or beyond them as far as they change in turn.
    changes = np.full((len(steps) + 1, steps.shape[1]), np.nan)
    changes[1:-1] = np.abs(np.diff(steps, axis=0))
    before, after = changes[2:-3], changes[3:-2]
    beyond = (before + after - np.abs(steps[3:-1] - steps[1:-3])) / 2
    beyond = np.where(np.isnan(beyond), np.fmin(before, after), beyond)
    allowed = noise + 2.5 * np.nan_to_num(np.fmin(changes[1:-4], changes[4:-1]))
    steps[2:-2][~(beyond <= allowed)] = np.nan
    return steps[1:-2], steps[2:-1]
