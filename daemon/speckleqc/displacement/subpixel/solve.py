"""One Gauss-Newton step, from the blocks' sums: a shift alone, or a shift and its gradient.

Each block measures its own small displacement. How far the blocks scatter about the fitted motion gives
the uncertainty, whether the noise comes from the sensor or from speckle that has changed.
"""

import math
from typing import NamedTuple

from speckleqc.compute.arrays import Doubles
from speckleqc.compute.jit import inner
from speckleqc.displacement.motion import Motion
from speckleqc.displacement.subpixel.subset import BX, BY, HXX, HXY, HYY, USED, Workspace, X, Y, used_sum


class Step(NamedTuple):
    change: Motion
    spread: Motion  # the variance of each term


@inner
def _solve_in_place(system: Doubles, size: int) -> None:
    """Gauss-Jordan: the matrix becomes its inverse, and the last column the solution."""
    for pivot in range(size):
        scale = 1 / system[pivot, pivot]
        system[pivot, pivot] = 1
        for column in range(system.shape[1]):
            system[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot]
                system[row, pivot] = 0
                for column in range(system.shape[1]):
                    system[row, column] -= factor * system[pivot, column]


@inner
def _fill_normal(work: Workspace, terms: int) -> None:
    """Unknowns come in (x, y) pairs: the shift, its change along x, its change along y."""
    sums, normal = work.sums, work.normal
    for row in range(6):
        for column in range(7):
            normal[row, column] = 0
    for block in range(sums.shape[1]):
        basis = (1.0, sums[X, block], sums[Y, block])
        for i in range(terms):
            weight = sums[USED, block] * basis[i]
            normal[2 * i, 6] -= weight * sums[BX, block]
            normal[2 * i + 1, 6] -= weight * sums[BY, block]
            for j in range(terms):
                both = weight * basis[j]
                normal[2 * i, 2 * j] += both * sums[HXX, block]
                normal[2 * i, 2 * j + 1] += both * sums[HXY, block]
                normal[2 * i + 1, 2 * j] += both * sums[HXY, block]
                normal[2 * i + 1, 2 * j + 1] += both * sums[HYY, block]


@inner
def _scatter(work: Workspace, change: Motion, terms: int) -> float:
    """The variance of what the blocks leave unexplained, for each unit of their weight."""
    sums, squares, weight_squares = work.sums, 0.0, 0.0
    for block in range(sums.shape[1]):
        dx = change.dx + change.xx * sums[X, block] + change.xy * sums[Y, block]
        dy = change.dy + change.yx * sums[X, block] + change.yy * sums[Y, block]
        left_x = sums[BX, block] + sums[HXX, block] * dx + sums[HXY, block] * dy
        left_y = sums[BY, block] + sums[HXY, block] * dx + sums[HYY, block] * dy
        squares += sums[USED, block] * (left_x * left_x + left_y * left_y)
        weight_squares += sums[USED, block] * (sums[HXX, block] + sums[HYY, block]) ** 2
    weight = used_sum(work, HXX) + used_sum(work, HYY)
    blocks = weight * weight / weight_squares  # those that carry the fit
    if blocks <= terms:
        return math.inf
    return squares / weight * blocks / (blocks - terms) + 1e-12


@inner
def solve_step(work: Workspace, affine: bool) -> Step:
    terms, n = 3 if affine else 1, work.normal
    _fill_normal(work, terms)
    _solve_in_place(n, 2 * terms)
    change = Motion(n[0, 6], n[1, 6], n[2, 6], n[4, 6], n[3, 6], n[5, 6])
    s = _scatter(work, change, terms)
    return Step(change, Motion(s * n[0, 0], s * n[1, 1], s * n[2, 2], s * n[4, 4], s * n[3, 3], s * n[5, 5]))
