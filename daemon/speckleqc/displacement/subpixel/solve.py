"""One Gauss-Newton step, from the blocks' sums: a shift alone, or a shift and its gradient.

Each block measures its own small displacement. How far the blocks scatter about the fitted motion gives
the uncertainty, whether the noise comes from the sensor or from speckle that has changed.
"""

import math
from typing import NamedTuple

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import inner
from speckleqc.compute.lanes import LANES, broadcast, total
from speckleqc.displacement.motion import Motion
from speckleqc.displacement.subpixel.subset import (
    BLOCKS,
    BX,
    BY,
    HXX,
    HXY,
    HYY,
    USED,
    Workspace,
    X,
    Y,
    of_blocks,
    used_sum,
)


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
def _moment(sums: Floats, row: int, i: int, j: int) -> float:
    """A row's sum over the blocks in use, times two terms of the shape function: 0 is one, 1 x and 2 y."""
    basis, found = (USED, X, Y), broadcast(0)
    for first in range(0, BLOCKS, LANES):
        weight = of_blocks(sums, USED, first) * of_blocks(sums, basis[i], first)
        found += weight * of_blocks(sums, basis[j], first) * of_blocks(sums, row, first)
    return float(total(found))


@inner
def _fill_normal(work: Workspace, terms: int) -> None:
    """Unknowns come in (x, y) pairs: the shift, its change along x, its change along y."""
    sums, normal = work.sums, work.normal
    for row in range(6):
        for column in range(7):
            normal[row, column] = 0
    for i in range(terms):
        normal[2 * i, 6], normal[2 * i + 1, 6] = -_moment(sums, BX, i, 0), -_moment(sums, BY, i, 0)
        for j in range(terms):
            normal[2 * i, 2 * j] = _moment(sums, HXX, i, j)
            normal[2 * i, 2 * j + 1] = normal[2 * i + 1, 2 * j] = _moment(sums, HXY, i, j)
            normal[2 * i + 1, 2 * j + 1] = _moment(sums, HYY, i, j)


@inner
def _scatter(work: Workspace, change: Motion, terms: int) -> float:
    """The variance of what the blocks leave unexplained, for each unit of their weight."""
    sums = work.sums
    squares = weight_squares = broadcast(0)
    for first in range(0, BLOCKS, LANES):
        x, y, used = of_blocks(sums, X, first), of_blocks(sums, Y, first), of_blocks(sums, USED, first)
        xx, xy, yy = of_blocks(sums, HXX, first), of_blocks(sums, HXY, first), of_blocks(sums, HYY, first)
        dx, dy = change.dx + change.xx * x + change.xy * y, change.dy + change.yx * x + change.yy * y
        left_x = of_blocks(sums, BX, first) + xx * dx + xy * dy
        left_y = of_blocks(sums, BY, first) + xy * dx + yy * dy
        squares += used * (left_x * left_x + left_y * left_y)
        weight_squares += used * (xx + yy) * (xx + yy)
    weight = used_sum(work, HXX) + used_sum(work, HYY)
    blocks = weight * weight / total(weight_squares)  # those that carry the fit
    if blocks <= terms:
        return math.inf
    return float(total(squares) / weight * blocks / (blocks - terms) + 1e-12)


@inner
def solve_step(work: Workspace, affine: bool) -> Step:
    terms, n = 3 if affine else 1, work.normal
    _fill_normal(work, terms)
    _solve_in_place(n, 2 * terms)
    change = Motion(n[0, 6], n[1, 6], n[2, 6], n[4, 6], n[3, 6], n[5, 6])
    s = _scatter(work, change, terms)
    return Step(change, Motion(s * n[0, 0], s * n[1, 1], s * n[2, 2], s * n[4, 4], s * n[3, 3], s * n[5, 5]))
