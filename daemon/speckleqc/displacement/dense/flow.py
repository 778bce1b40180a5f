"""The displacement of every block, by one linear step from the motions of the cells that do not overlap.

Each block's pixels constrain its displacement through their slopes (Lucas and Kanade, 1981). The constraints
are summed in a Gaussian window, and the sum is solved again for what it left unexplained (Tukey's twicing).
That follows a curved motion as a second-order shape function does, and all points share the work.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.lanes import LANES, broadcast, load, store
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.criteria import PASSES, SMOOTH_PASSES, WINDOW_SIGMA
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.motion import Motion, carried, motion_in
from speckleqc.displacement.patches import RUN, block_totals, copy_patch
from speckleqc.displacement.search.propagation import Pair
from speckleqc.displacement.subpixel.resample import (
    BEFORE,
    TAPS,
    patch_planes,
    patch_stride,
    resampled,
    slope,
)

# Planes of the sums over each block: the normal equations, then the motion that the image was warped by.
XX, XY, YY, RX, RY, DX, DY = range(7)


def block_flow(pair: Pair, grid: Grid, motions: Doubles, used: Flags) -> tuple[Floats, Floats]:
    """A smooth flow and a sharp one, each as planes (dx, dy), from the `used` blocks alone.

    `motions` has a finite Motion for every cell.
    """
    sums = _sums(pair, grid, motions)
    sums[:DX] *= used
    xx, xy, yy, right_x, right_y, *start = sums
    wide, narrow = gaussian_taps(WINDOW_SIGMA * grid.cell_px, 2.6), cell_taps(grid.cell_px)

    def windowed(plane: Floats, taps: Floats = wide) -> Floats:
        return np.asarray(cv2.sepFilter2D(plane, -1, taps, taps, borderType=cv2.BORDER_CONSTANT))

    def smoothed(plane: Floats) -> Floats:
        """Carried on in a straight line beyond the frame, so that a uniform strain stays as it is."""
        reach = narrow.size // 2
        return windowed(np.pad(plane, reach, "reflect", reflect_type="odd"), narrow)[
            reach:-reach, reach:-reach
        ]

    dx, dy = parallel_map(smoothed, start)
    sum_xx, sum_xy, sum_yy = parallel_map(windowed, [xx, xy, yy])
    determinant = sum_xx * sum_yy - sum_xy**2 + 1e-4 * (sum_xx + sum_yy) ** 2 + np.float32(1e-20)
    for count in range(PASSES):
        if count == SMOOTH_PASSES:
            smooth = np.stack([dx, dy])
        gap_x, gap_y = start[0] - dx, start[1] - dy
        left = right_x + xx * gap_x + xy * gap_y, right_y + xy * gap_x + yy * gap_y
        left_x, left_y = parallel_map(windowed, left)
        dx += (sum_yy * left_x - sum_xy * left_y) / determinant
        dy += (sum_xx * left_y - sum_xy * left_x) / determinant
    return smooth, np.stack([dx, dy])


def gaussian_taps(sigma_px: float, reach_sigmas: float) -> Floats:
    """Along one axis, in blocks."""
    sigma = sigma_px / BLOCK_PX
    return np.asarray(cv2.getGaussianKernel(2 * math.ceil(reach_sigmas * sigma) + 1, sigma), np.float32)


def cell_taps(cell_px: int) -> Floats:
    """The weights with which a point depends on the blocks of its own cell."""
    return gaussian_taps(cell_px / 4, 1.8)


def _sums(pair: Pair, grid: Grid, motions: Doubles) -> Floats:
    sums = np.empty((DY + 1, grid.block_rows[-1], grid.block_columns[-1]), np.float32)
    side = grid.cell_px + BLOCK_PX
    stride = patch_stride(side)

    def sum_row(row: int) -> None:
        planes = patch_planes(3, side)
        cells = motions[row], grid.x[row], grid.y[row, 0], grid.block_rows[row:], grid.block_columns
        _sum_row(pair, *cells, planes, stride, sums)

    parallel_map(sum_row, range(grid.shape[0]))
    return sums


@inner
def _gain(cell: Floats, match: Floats, side: int, stride: int) -> float:
    both = energy = np.float32(1e-12)
    for row in range(side):
        for column in range(side):
            at = unsigned(row * stride + column)
            both += cell[at] * match[at]
            energy += cell[at] * cell[at]
    return max(float(both / energy), 0.3)


@inner
def _sum_band(
    planes: Floats, first: int, stride: int, side: int, motion: Motion, gain: float, shot_share: float
) -> None:
    """The sums over each block of one row of blocks, into the last plane."""
    cell, match, out = planes[0], planes[1], planes[2]
    # The slopes as the image shows them, where the material has turned and stretched.
    area = (1 + motion.xx) * (1 + motion.yy) - motion.xy * motion.yx
    a, b, c, d = (1 + motion.yy) / area, -motion.yx / area, -motion.xy / area, (1 + motion.xx) / area
    for column in range(0, side, LANES):
        xx = xy = yy = right_x = right_y = broadcast(0)
        for line in range(BLOCK_PX):
            at = first + line * stride + column
            here = at + BEFORE * stride + BEFORE
            along_x, along_y = slope(cell, here, 1), slope(cell, here, stride)
            slope_x, slope_y = a * along_x + b * along_y, c * along_x + d * along_y
            weight = 1 / (1 + shot_share * load(cell, here))
            residual = load(cell, here) - load(match, at) / gain
            xx += weight * slope_x * slope_x
            xy += weight * slope_x * slope_y
            yy += weight * slope_y * slope_y
            right_x += weight * slope_x * residual
            right_y += weight * slope_y * residual
        for plane, sums in enumerate((xx, xy, yy, right_x, right_y)):
            store(out, plane * stride + column, sums)
    for plane in range(DX):
        for column in range(0, side, RUN):
            store(out, plane * stride + column // BLOCK_PX, block_totals(out, plane * stride + column))


@kernel
def _sum_row(
    pair: Pair,
    motions: Doubles,
    xs: Doubles,
    y: float,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    planes: Floats,
    stride: int,
    sums: Floats,
) -> None:
    for cell in range(xs.size):
        count = columns[cell + 1] - columns[cell]
        left, top = BLOCK_PX * columns[cell], BLOCK_PX * rows[0]
        side = BLOCK_PX * max(count, rows[1] - rows[0])
        motion = carried(motion_in(motions[cell]), left - xs[cell], top - y)
        patch = planes[0]
        copy_patch(pair.reference, left - BEFORE, top - BEFORE, side + TAPS, stride, patch)
        resampled(pair.image, left, top, motion, side, stride, planes[2], planes[1])
        gain = _gain(patch[BEFORE * stride + BEFORE :], planes[1], side, stride)
        for band in range(rows[1] - rows[0]):
            _sum_band(planes, BLOCK_PX * band * stride, stride, side, motion, gain, pair.shot_share)
            for block in range(count):
                row, column = rows[0] + band, columns[cell] + block
                for plane in range(DX):
                    sums[plane, row, column] = planes[2, unsigned(plane * stride + block)]
                moved = carried(motion, BLOCK_PX * block + 1.5, BLOCK_PX * band + 1.5)
                sums[DX, row, column], sums[DY, row, column] = moved.dx, moved.dy
