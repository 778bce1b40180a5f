"""A reference subset made ready for fitting: its pixels, their weighted slopes, and sums over its blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.pool import per_thread
from speckleqc.displacement.motion import Motion, motion_in
from speckleqc.displacement.subpixel.resample import BEFORE, SLOPE, TAPS, convolve, copy_patch

EDGE_PX = 2  # nearer the image's edge than this, a pixel cannot be interpolated

# Rows of Workspace.planes. T is the cell, J its match, and G the noise-weighted slope of T.
SEEN, T, TX, TY, GX, GY, FINE, J, SPARE = range(9)
# Rows of Workspace.sums, each a sum over every block; then whether the fit uses the block, and where it is.
N, ST, STT, SFINE, FINE_T, HXX, HXY, HYY, SJ, STJ, SJJ, FINE_J, BX, BY, USED, X, Y = range(17)


class Workspace(NamedTuple):
    """One thread's scratch memory, for cells of one size."""

    side: int
    stride: int
    edges: NDArray[np.int64]  # where the cell is cut into blocks, along either axis
    planes: Floats
    columns: Floats
    sums: Doubles
    normal: Doubles  # the normal equations, and then their solution


@per_thread
def workspace(side: int) -> Workspace:
    stride = -(-(side + TAPS) // 16) * 16
    edges = np.linspace(0, side, 6 if side >= 40 else 5).round().astype(np.int64)
    middles = (edges[:-1] + edges[1:] - side) / 2
    sums = np.zeros((Y + 1, middles.size**2))
    sums[X], sums[Y] = np.tile(middles, middles.size), np.repeat(middles, middles.size)
    planes = np.zeros((SPARE + 1, (2 * side + 2 * TAPS) * stride), np.float32)
    return Workspace(side, stride, edges, planes, np.zeros(stride, np.float32), sums, np.zeros((6, 7)))


@inner
def block_sums(work: Workspace, first: int, second: int, into: int) -> None:
    """Sum the product of two planes over each block."""
    a, b, out = work.planes[first], work.planes[second], work.sums[into]
    edges, columns, blocks = work.edges, work.columns, work.edges.size - 1
    for band in range(blocks):
        for column in range(work.stride):
            columns[column] = 0
        for row in range(edges[band], edges[band + 1]):
            for column in range(work.stride):
                at = unsigned(row * work.stride + column)
                columns[column] += a[at] * b[at]
        for block in range(blocks):
            total = np.float32(0)
            for column in range(edges[block], edges[block + 1]):
                total += columns[unsigned(column)]
            out[band * blocks + block] = total


@inner
def used_sum(work: Workspace, row: int) -> float:
    total = 0.0
    for block in range(work.sums.shape[1]):
        total += work.sums[USED, block] * work.sums[row, block]
    return total


@inner
def mark_seen(work: Workspace, mask: NDArray[np.bool_], left: int, top: int, motion: Motion) -> float:
    """Mark the unmasked pixels that `motion` keeps in view, and return their share of the unmasked."""
    side, middle = work.side, (work.side - 1) / 2
    half_height, half_width = (mask.shape[0] - 1) / 2, (mask.shape[1] - 1) / 2
    limit_x, limit_y = np.float32(half_width - EDGE_PX), np.float32(half_height - EDGE_PX)
    step_x, step_y = np.float32(1 + motion.xx), np.float32(motion.yx)
    unmasked = in_view = np.float32(0)
    last = np.float32(side - 1)
    for row in range(side):
        x = np.float32(left + motion.dx - motion.xx * middle + motion.xy * (row - middle) - half_width)
        y = np.float32(top + row + motion.dy - motion.yx * middle + motion.yy * (row - middle) - half_height)
        wanted, seen = mask[top + row, left:], work.planes[SEEN, row * work.stride :]
        if max(abs(x), abs(x + step_x * last)) <= limit_x and max(abs(y), abs(y + step_y * last)) <= limit_y:
            count = np.float32(0)
            for column in range(side):
                seen[column] = wanted[column]
                count += seen[column]
            unmasked, in_view = unmasked + count, in_view + count
            continue
        for column in range(side):
            along = np.float32(np.int32(column))
            inside = (abs(x + step_x * along) <= limit_x) & (abs(y + step_y * along) <= limit_y)
            seen[column] = np.float32(wanted[column] & inside)
            unmasked += np.float32(wanted[column])
            in_view += seen[column]
    return float(in_view / unmasked)


@kernel
def shares_in_view(
    work: Workspace, mask: NDArray[np.bool_], corners: NDArray[np.int64], motions: Doubles, shares: Doubles
) -> None:
    for i in range(shares.size):
        shares[i] = mark_seen(work, mask, corners[i, 1], corners[i, 0], motion_in(motions[i]))


@inner
def load_subset(work: Workspace, reference: Floats, left: int, top: int, shot_share: float) -> None:
    """Fill the planes and sums that stay the same while the cell is fitted, over the pixels marked seen.

    `shot_share` of the noise variance at the mean level is in proportion to brightness; the rest is fixed.
    """
    planes, stride, count = work.planes, work.stride, work.side * work.stride
    patch = planes[SPARE]
    copy_patch(reference, left - BEFORE, top - BEFORE, work.side + TAPS, stride, patch)
    convolve(patch[BEFORE * stride :], 1, SLOPE, count, planes[TX])
    convolve(patch[BEFORE:], stride, SLOPE, count, planes[TY])
    seen, cell, fine, first = planes[SEEN], planes[T], planes[FINE], BEFORE * stride + BEFORE
    for i in range(count):
        at = first + i
        around = patch[unsigned(at - 1)] + patch[unsigned(at + 1)]
        around += patch[unsigned(at - stride)] + patch[unsigned(at + stride)]
        cell[i] = seen[i] * patch[unsigned(at)]
        fine[i] = np.float32(4) * cell[i] - seen[i] * around
    tx, ty, gx, gy = planes[TX], planes[TY], planes[GX], planes[GY]
    for i in range(count):
        weight = seen[i] / (np.float32(1) + np.float32(shot_share) * cell[i])
        gx[i], gy[i] = weight * tx[i], weight * ty[i]
    block_sums(work, SEEN, SEEN, N)
    block_sums(work, SEEN, T, ST)
    block_sums(work, T, T, STT)
    block_sums(work, SEEN, FINE, SFINE)
    block_sums(work, FINE, T, FINE_T)
    block_sums(work, GX, TX, HXX)
    block_sums(work, GX, TY, HXY)
    block_sums(work, GY, TY, HYY)
