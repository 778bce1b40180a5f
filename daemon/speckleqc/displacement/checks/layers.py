"""Finding a surface that moves behind a fixed pattern, such as dust or a dirty window.

The fixed pattern matches itself, so its cells read as still. It cancels in the difference of the two
images, which then holds the surface twice: where it is, less where it was. So however strong the pattern,
that difference correlates with itself by -0.5 at the surface's shift. A surface that only changed does not.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import kernel
from speckleqc.compute.lanes import LANES, broadcast, load, total
from speckleqc.displacement.blocks import grown
from speckleqc.displacement.criteria import ECHO_SIGMAS, MAX_STRETCH, MIN_ECHO, SECOND_ECHO, STILL_PX
from speckleqc.displacement.motion import Motion
from speckleqc.displacement.patches import copy_patch
from speckleqc.displacement.prepare.contrast import Contrast
from speckleqc.displacement.prepare.reference import PreparedReference
from speckleqc.displacement.search import propagation
from speckleqc.displacement.search.matches import Matches
from speckleqc.displacement.search.windows import Rectangle, echoes
from speckleqc.displacement.subpixel.resample import resampled
from speckleqc.displacement.subpixel.subset import GX, GY, SEEN, SPARE, J, T, Workspace, mark_seen, workspace

TRIES = 8  # separate motions at most
# Cells count in squares of four, as a single row of them may only lie across the edge of a slip.
_SQUARE = np.ones((2, 2), np.uint8)


def falsely_still(reference: PreparedReference, image: Contrast, matches: Matches) -> Flags:
    """The cells whose match is a fixed pattern. The search starts where still cells match worst."""
    cells, grid = matches.cells, reference.grid
    quality = cells[..., propagation.QUALITY]
    suspect = (quality > 0) & (np.hypot(cells[..., 0], cells[..., 1]) < STILL_PX)
    found = np.zeros(grid.shape, bool)
    for _ in range(TRIES):
        mismatch = _least_of_square(np.where(suspect & ~found, 1 - quality, 0))
        if not mismatch.any():
            break
        row, column = divmod(int(mismatch.argmax()), grid.shape[1])
        if (shift := _hidden_shift(reference, image, Rectangle(row, row + 2, column, column + 2))) is None:
            break
        near = np.zeros_like(suspect)
        near[row, column] = True
        if not _behind(reference, matches.pair, shift, suspect & grown(near, 2)).any():
            break  # the echo came from the edge of a slip, or by chance
        behind = _behind(reference, matches.pair, shift, suspect)
        if not (behind & ~found).any():
            break
        found |= behind
    return found


def still_specks(reference: PreparedReference, image: Contrast, matches: Matches) -> Flags:
    """Still cells in which a speck of dust outweighs a surface that moved as it did next to them."""
    cells, grid = matches.cells, reference.grid
    matched, length_px = cells[..., propagation.QUALITY] > 0, np.hypot(cells[..., 0], cells[..., 1])
    moved = matched & (length_px > _least_echo_px(reference))
    found = matched & (length_px < STILL_PX) & grown(moved, 1)
    if found.any():
        shifts = matches.borrowed(moved, found)[:, :2].round().astype(np.int64)
        echo = np.zeros(len(shifts))
        _sign_echoes(reference.contrast.full, image.full, grid.corners[found], shifts, grid.cell_px, echo)
        found[found] = echo > _least_echo(reference)
    return found


def held_back(matches: Matches) -> Flags:
    """The cells that read between a still layer and a surface that moved by about a speckle."""
    stretch = matches.cells[..., propagation.STRETCH : propagation.STRETCH + 2]
    mixed = np.asarray(stretch.any(axis=-1))
    if not mixed.any():
        return mixed
    moments = np.dstack(
        [stretch, np.square(stretch).sum(axis=-1), matches.cells[..., propagation.QUALITY] > 0]
    )
    sums = cv2.boxFilter(moments, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT)[mixed]
    count = sums[:, 3]
    mean = np.hypot(sums[:, 0], sums[:, 1]) / count
    scatter = np.sqrt(np.maximum(sums[:, 2] / count - mean**2, 0) / (2 * count))
    found = np.zeros_like(mixed)
    found[mixed] = mean > MAX_STRETCH + 3 * scatter
    return found


def _least_echo_px(reference: PreparedReference) -> float:
    """Nearer than this, a shift of a fraction of a pixel has an echo too."""
    return max(2.5, 1.5 * reference.speckle.diameter_px)


def _least_echo(reference: PreparedReference) -> float:
    return max(MIN_ECHO, ECHO_SIGMAS * math.sqrt(reference.speckle_area) / reference.grid.cell_px)


def _least_of_square(values: Doubles) -> Doubles:
    """For the square of four that each cell is the top left of; 0 where that leaves the grid."""
    return np.asarray(cv2.erode(values, _SQUARE, anchor=(0, 0), borderValue=(0,)))


def _hidden_shift(reference: PreparedReference, image: Contrast, square: Rectangle) -> Doubles | None:
    """The (dx, dy) of a surface behind these cells, or its opposite."""
    peaks = echoes(reference.contrast.half, image.half, reference.grid.pixels(square), reference.reach_px)
    peaks = peaks[np.hypot(peaks[:, 0], peaks[:, 1]) > _least_echo_px(reference)]
    # A surface has one echo each way. Fringes and the edges of shadows have many.
    return peaks[0, :2] if len(peaks) and (peaks[2:, 2] < SECOND_ECHO * peaks[0, 2]).all() else None


def _behind(reference: PreparedReference, pair: propagation.Pair, shift: Doubles, cells: Flags) -> Flags:
    """Those of the cells where the difference is the negative of itself at `shift`, one way or the other."""
    work, corners, found = workspace(reference.grid.cell_px), pair.corners[cells], cells.copy()
    both_ways = np.empty((2, len(corners)))
    for (dx, dy), echo in zip((shift, -shift), both_ways, strict=True):
        _value_echoes(pair, work, corners, dx, dy, echo)
    found[cells] = (both_ways > _least_echo(reference)).any(axis=0)
    return found & grown(_least_of_square(found.astype(float)) > 0, 2)


@kernel
def _value_echoes(
    pair: propagation.Pair, work: Workspace, corners: NDArray[np.int64], dx: float, dy: float, found: Doubles
) -> None:
    """For each cell, the correlation of the images' difference with itself at the shift, negated."""
    planes, side, stride, shift = work.planes, work.side, work.stride, Motion(dx, dy, 0.0, 0.0, 0.0, 0.0)
    after, before, later, earlier = planes[T], planes[GX], planes[GY], planes[J]  # used as scratch
    for index in range(len(corners)):
        top, left = corners[index, 0], corners[index, 1]
        in_view = mark_seen(work, pair.mask, left, top, shift)
        copy_patch(pair.image, left, top, side, stride, after)
        copy_patch(pair.reference, left, top, side, stride, before)
        resampled(pair.image, left, top, shift, side, stride, planes[SPARE], later)
        resampled(pair.reference, left, top, shift, side, stride, planes[SPARE], earlier)
        both = energy = broadcast(0)
        for at in range(0, side * stride, LANES):
            seen, here = load(planes[SEEN], at), load(after, at) - load(before, at)
            there = load(later, at) - load(earlier, at)
            both, energy = both + seen * here * there, energy + seen * (here * here + there * there)
        # What leaves the view has no echo, so that a few pixels cannot give one by chance.
        found[index] = -2 * total(both) / (total(energy) + 1e-20) * 2 * in_view / (1 + in_view)


@kernel
def _sign_echoes(
    reference: Floats,
    image: Floats,
    corners: NDArray[np.int64],
    shifts: NDArray[np.int64],
    side: int,
    found: Doubles,
) -> None:
    """The share of each cell whose difference has the other sign at its shift, less that with the same.

    Every pixel counts alike, so a cell that only reaches into a slip has little echo.
    """
    height, width = image.shape
    for index in range(len(corners)):
        top, left, dx, dy = corners[index, 0], corners[index, 1], shifts[index, 0], shifts[index, 1]
        first, end, changed = max(left, -dx), min(left + side, width - dx), 0
        for row in range(max(top, -dy), min(top + side, height - dy), 2):
            after, before = image[row, first:], reference[row, first:]
            later, earlier = image[row + dy, first + dx :], reference[row + dy, first + dx :]
            for i in range(end - first):
                product = (after[i] - before[i]) * (later[i] - earlier[i])
                changed += int(product < 0) - int(product > 0)
        found[index] = 2 * changed / side**2
