"""Every pixel of the image, warped back by the measured motion, against the reference.

Both are compared as square roots of the light, whose noise is about the same in dark and bright speckles.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX, Flags, shrunk, whole_blocks
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.motion import Doubles, carried, motion_in
from speckleqc.displacement.subpixel.resample import TAPS, Floats, copy_patch, resampled

MAX_MISMATCH = 2.0  # of one block, so that no single glint makes a spot
SHADING = 0.05  # of the root of the light: a local change up to this is put down to the lighting
OWN_ENERGY = 0.4  # the weight of a block's own pattern, against that of the blocks around it

# Planes of the sums over each block. A is the reference, and B the image.
A, B, SQUARES, PRODUCT, CHECKED = range(5)
_PIXELS = BLOCK_PX**2


class Residual:
    """For one reference. `part` and `covers` are for each pixel; a cover hides what moves under it."""

    def __init__(self, contrast: Floats, part: Flags, covers: Flags, grid: Grid, speckle_px: float) -> None:
        self._contrast, self._part, self._grid = contrast, part, grid
        self.part_blocks = whole_blocks(part)
        self.part_blocks[part.shape[0] // BLOCK_PX :] = False
        self.part_blocks[:, part.shape[1] // BLOCK_PX :] = False
        self._open = shrunk(whole_blocks(~covers), 1)
        self._span = max(3, round(0.75 * speckle_px) | 1)  # blocks over which the lighting is even

    def speckle_areas(self) -> Doubles:
        """Pixels for each independent sample in each cell, from the likeness of neighbouring pixels."""
        root = cv2.sqrt(np.maximum(self._contrast + 1.05, 0))
        fine = (root - cv2.blur(root, (BLOCK_PX * self._span + 1,) * 2)) * self._part
        energy = self._grid.means(fine * fine) + 1e-12
        down, across = (
            np.log(np.clip(self._grid.means(fine * np.roll(fine, 1, axis)) / energy, 0.05, 0.99))
            for axis in range(2)
        )
        return np.asarray(np.maximum(np.pi / (2 * np.sqrt(down * across)), 1))

    def mismatch(self, image: Floats, motions: Doubles) -> tuple[Floats, Flags]:
        """For each block: 0 where the image repeats it and 1 where they are unrelated; and if it was checked.

        `motions` has a Motion for each cell, or NaN for a cell to leave out.
        """
        sums = self._sums(image, motions)
        weight, near, wide = sums[CHECKED], (self._span,) * 2, (self._span + 8,) * 2
        a, b, squares, product = sums[:CHECKED] * weight
        count = cv2.blur(weight, near) * _PIXELS + 1e-9
        mean_a, mean_b = cv2.blur(a, near) / count, cv2.blur(b, near) / count
        energy = (squares - 2 * (mean_a * a + mean_b * b) + _PIXELS * (mean_a**2 + mean_b**2)) * weight
        gap = np.clip(mean_a - mean_b, -SHADING, SHADING)
        difference = squares - 2 * product - 2 * gap * (a - b) + _PIXELS * gap**2
        around = cv2.blur(energy, wide) / (cv2.blur(weight, wide) + 1e-9)
        expected = OWN_ENERGY * energy + (1 - OWN_ENERGY) * around + 1e-9
        return np.minimum(difference / expected, MAX_MISMATCH) * weight, weight > 0

    def _sums(self, image: Floats, motions: Doubles) -> Floats:
        grid, sums = self._grid, np.zeros((CHECKED + 1, *self._open.shape), np.float32)
        side = grid.cell_px + BLOCK_PX
        stride = -(-(side + TAPS) // 16) * 16

        def sum_row(row: int) -> None:
            planes = np.zeros((4, (2 * side + 2 * TAPS) * stride), np.float32)
            cells = motions[row], grid.x[row], grid.y[row, 0], grid.block_rows[row:], grid.block_columns
            _sum_row(self._contrast, image, self._open, *cells, planes, stride, sums)

        parallel_map(sum_row, range(grid.shape[0]))
        sums[CHECKED] *= self.part_blocks
        return sums


@inner
def _root(contrast: np.float32) -> np.float32:
    return np.float32(np.sqrt(max(contrast + np.float32(1.05), np.float32(0))) - np.float32(1))


@inner
def _sum_band(planes: Floats, first: int, stride: int, count: int, sums: Floats, row: int, left: int) -> None:
    """One row of `count` blocks. The pixels are summed down their columns first, which vectorises."""
    cell, match = planes[0, first:], planes[1, first:]
    sum_a, sum_b = planes[3], planes[3, stride:]
    squares, product = planes[3, 2 * stride :], planes[3, 3 * stride :]
    for i in range(stride):
        total_a = total_b = total_squares = total_product = np.float32(0)
        for line in range(BLOCK_PX):
            at = unsigned(line * stride + i)
            a, b = _root(cell[at]), _root(match[at])
            total_a += a
            total_b += b
            total_squares += a * a + b * b
            total_product += a * b
        sum_a[i], sum_b[i], squares[i], product[i] = total_a, total_b, total_squares, total_product
    for plane in range(CHECKED):
        columns, out = planes[3, plane * stride :], sums[plane, row, left:]
        for block in range(count):
            total = np.float32(0)
            for i in range(BLOCK_PX):
                total += columns[unsigned(BLOCK_PX * block + i)]
            out[block] = total


@inner
def _in_view(x: float, y: float, image: Floats, open_blocks: Flags) -> bool:
    """Whether a block that is centred there lies in the image, and under no cover."""
    inside = 1 <= x <= image.shape[1] - 2 and 1 <= y <= image.shape[0] - 2
    return inside and bool(open_blocks[int(y) // BLOCK_PX, int(x) // BLOCK_PX])


@kernel
def _sum_row(
    reference: Floats,
    image: Floats,
    open_blocks: Flags,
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
        if np.isnan(motions[cell, 0]):
            continue
        count = columns[cell + 1] - columns[cell]
        left, top = BLOCK_PX * columns[cell], BLOCK_PX * rows[0]
        side = BLOCK_PX * max(count, rows[1] - rows[0])
        motion = carried(motion_in(motions[cell]), left - xs[cell], top - y)
        copy_patch(reference, left, top, side, stride, planes[0])
        resampled(image, left, top, motion, side, stride, planes[2], planes[1])
        for band in range(rows[1] - rows[0]):
            _sum_band(planes, BLOCK_PX * band * stride, stride, count, sums, rows[0] + band, columns[cell])
            for block in range(count):
                across, down = BLOCK_PX * block + 1.5, BLOCK_PX * band + 1.5
                moved = carried(motion, across, down)
                seen = _in_view(left + across + moved.dx, top + down + moved.dy, image, open_blocks)
                sums[CHECKED, rows[0] + band, columns[cell] + block] = seen
