"""A reference subset made ready for fitting: its pixels, their weighted slopes, and sums over its blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.lanes import (
    LANES,
    Lanes,
    absolute,
    aligned_zeros,
    broadcast,
    counted_from,
    load,
    prefetch,
    store,
    total,
)
from speckleqc.compute.pool import per_thread
from speckleqc.displacement.motion import Motion, motion_in
from speckleqc.displacement.patches import find_patch
from speckleqc.displacement.subpixel.resample import BEFORE, TAPS, patch_planes, patch_stride, slope

EDGE_PX = 2  # nearer the image's edge than this, a pixel cannot be interpolated

BLOCKS = 32  # room for the 5 x 5 blocks of a subset, in whole lanes

# Rows of Workspace.planes. T is the cell, J its match, and G the noise-weighted slope of T.
SEEN, T, GX, GY, FINE, J, SPARE = range(7)
# Rows of Workspace.sums, each a sum over every block; then whether the fit uses the block, where it is, and
# how badly it matches.
N, ST, STT, SFINE, FINE_T, HXX, HXY, HYY, SJ, STJ, SJJ, FINE_J, BX, BY, USED, X, Y, MISMATCH = range(18)


class Workspace(NamedTuple):
    """One thread's scratch memory, for cells of one size."""

    side: int
    stride: int
    edges: NDArray[np.int64]  # where the cell is cut into blocks, along either axis
    planes: Floats
    columns: Floats  # (sum, row of blocks, stride): the sums down each column of pixels
    sums: Floats
    normal: Doubles  # the normal equations, and then their solution


@per_thread
def workspace(side: int) -> Workspace:
    stride = patch_stride(side)
    edges = np.linspace(0, side, 6 if side >= 40 else 5).round().astype(np.int64)
    middles = (edges[:-1] + edges[1:] - side) / 2
    sums = aligned_zeros(MISMATCH + 1, BLOCKS)
    sums[X : Y + 1, : middles.size**2] = np.reshape(np.meshgrid(middles, middles), (2, -1))
    columns = aligned_zeros(USED, middles.size, stride)
    return Workspace(side, stride, edges, patch_planes(SPARE + 1, side), columns, sums, np.zeros((6, 7)))


@inner
def keep_columns(work: Workspace, first: int, band: int, column: int, sums: tuple[Lanes, ...]) -> None:
    """Keep sums down these columns of one row of blocks. They are for the rows of `sums` from `first` on."""
    for i in range(len(sums)):
        store(work.columns, ((first + i) * work.columns.shape[1] + band) * work.stride + column, sums[i])


@inner
def sum_blocks(work: Workspace, first: int, last: int) -> None:
    """Add the kept columns up to blocks, for these rows of `sums`."""
    blocks = work.edges.size - 1
    for block in range(blocks):
        start, final = work.edges[block], work.edges[block + 1] - 1
        last_start = final - (final - start) % LANES
        in_block = counted_from(last_start) <= final
        for row in range(first, last + 1):
            for band in range(blocks):
                line = (row * blocks + band) * work.stride
                along = in_block * load(work.columns, line + last_start)
                for column in range(start, last_start, LANES):
                    along += load(work.columns, line + column)
                work.sums[unsigned(row), unsigned(band * blocks + block)] = total(along)


@inner
def of_blocks(sums: Floats, row: int, first: int) -> Lanes:
    return load(sums, row * BLOCKS + first)


@inner
def used_sum(work: Workspace, row: int) -> float:
    found = broadcast(0)
    for first in range(0, BLOCKS, LANES):
        found += of_blocks(work.sums, USED, first) * of_blocks(work.sums, row, first)
    return float(np.float64(total(found)))


@inner
def mark_seen(work: Workspace, mask: NDArray[np.bool_], left: int, top: int, motion: Motion) -> float:
    """Mark the unmasked pixels that `motion` keeps in view, and return their share of the unmasked."""
    side, middle, seen = work.side, (work.side - 1) / 2, work.planes[SEEN]
    half_height, half_width = (mask.shape[0] - 1) / 2, (mask.shape[1] - 1) / 2
    unmasked = in_view = broadcast(0)
    for start in range(0, side, LANES):
        column = min(start, side - LANES)  # the last lanes end with the cell, and may repeat some pixels
        across, new = counted_from(column - middle), start <= counted_from(column)
        x = (1 + motion.xx) * across + (left + middle + motion.dx - motion.xy * middle - half_width)
        y = motion.yx * across + (top + motion.dy - motion.yy * middle - half_height)
        down = broadcast(0)
        for row in range(side):
            wanted = load(mask, (top + row) * mask.shape[1] + left + column)
            inside = wanted * (absolute(x + motion.xy * down) <= half_width - EDGE_PX)
            inside *= absolute(y + (1 + motion.yy) * down) <= half_height - EDGE_PX
            store(seen, row * work.stride + column, inside)
            unmasked, in_view, down = unmasked + new * wanted, in_view + new * inside, down + 1
    for row in range(top, top + side):
        prefetch(mask, row * mask.shape[1] + left + side + work.stride)
    return float(total(in_view) / total(unmasked))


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
    planes, stride = work.planes, work.stride
    patch, first, step = find_patch(
        reference, left - BEFORE, top - BEFORE, work.side + TAPS, stride, planes[SPARE:]
    )
    following = top * reference.shape[1] + left + work.side + LANES  # the cell to the right is likely next
    for band in range(work.edges.size - 1):
        for column in range(0, work.side, LANES):
            n = st = stt = sfine = fine_t = hxx = hxy = hyy = broadcast(0)
            for row in range(work.edges[band], work.edges[band + 1]):
                at = row * stride + column
                here = first + (row + BEFORE) * step + column + BEFORE
                prefetch(reference, following + row * reference.shape[1] + column)
                seen = load(planes[SEEN], at)
                cell = seen * load(patch, here)
                around = load(patch, here - 1) + load(patch, here + 1)
                fine = 4 * cell - seen * (around + load(patch, here - step) + load(patch, here + step))
                tx, ty = slope(patch, here, 1), slope(patch, here, step)
                weight = seen / (1 + shot_share * cell)
                gx, gy = weight * tx, weight * ty
                store(planes[T], at, cell)
                store(planes[FINE], at, fine)
                store(planes[GX], at, gx)
                store(planes[GY], at, gy)
                n, st, stt = n + seen, st + cell, stt + cell * cell
                sfine, fine_t = sfine + fine, fine_t + fine * cell
                hxx, hxy, hyy = hxx + gx * tx, hxy + gx * ty, hyy + gy * ty
            keep_columns(work, N, band, column, (n, st, stt, sfine, fine_t, hxx, hxy, hyy))
    sum_blocks(work, N, HYY)
