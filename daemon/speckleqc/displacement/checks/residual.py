"""Every pixel of the image, warped back by the measured motion, against the reference.

Both are compared as square roots of the light, whose noise is about the same in dark and bright speckles.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.pool import parallel_map
from speckleqc.displacement.blocks import BLOCK_PX, shrunk, whole_blocks
from speckleqc.displacement.criteria import MAX_MISMATCH, OWN_ENERGY, SHADING
from speckleqc.displacement.grid import Grid, cells_of
from speckleqc.displacement.motion import Motion, carried, motion_in
from speckleqc.displacement.search.windows import Rectangle
from speckleqc.displacement.subpixel.resample import TAPS, copy_patch, resampled

# Planes of the sums over each block. A is the reference, and B the image.
A, B, SQUARES, PRODUCT, CHECKED = range(5)
_MAPS = 9  # with those that the mismatch is worked out in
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
        grid = self._grid
        mismatch, checked = np.zeros(self._open.shape, np.float32), np.zeros(self._open.shape, bool)
        side = grid.cell_px + BLOCK_PX
        stride = -(-(side + TAPS) // 16) * 16
        frames = _Frames(self._contrast, image, self.part_blocks, self._open)

        def compare(tile: Rectangle) -> None:
            rows, columns = (
                grid.block_rows[tile.top : tile.bottom + 1],
                grid.block_columns[tile.left : tile.right + 1],
            )
            planes = np.zeros((4, (2 * side + 2 * TAPS) * stride), np.float32)
            sums = np.zeros((_MAPS, rows[-1] - rows[0], columns[-1] - columns[0]), np.float32)
            own, xs, ys = (np.ascontiguousarray(each[cells_of(tile)]) for each in (motions, grid.x, grid.y))
            _sum_tile(frames, own, xs, ys, rows, columns, planes, stride, sums)
            _mismatch(sums, self._span)
            blocks = np.s_[rows[0] : rows[-1], columns[0] : columns[-1]]
            mismatch[blocks], checked[blocks] = sums[PRODUCT], sums[CHECKED]

        parallel_map(compare, grid.tiles_with(np.isfinite(motions[..., 0])))
        return mismatch, checked


class _Frames(NamedTuple):
    reference: Floats
    image: Floats
    part: Flags  # for each block
    uncovered: Flags  # likewise


@inner
def _box_sum(values: Floats, side: int, spare: Floats, out: Floats) -> None:
    """The sum of the square around each value, as far as the map goes."""
    height, width = values.shape
    reach = side // 2
    for row in range(height):
        line = spare[row]
        for i in range(width):
            line[i] = 0
        for other in range(max(row - reach, 0), min(row + reach + 1, height)):
            source = values[other]
            for i in range(width):
                line[i] += source[i]
        target = out[row]
        for i in range(width):
            target[i] = line[i]
        for shift in range(1, min(reach + 1, width)):
            after, later = line[shift:], target[shift:]
            for i in range(width - shift):
                target[i] += after[i]
            for i in range(width - shift):
                later[i] += line[i]


@kernel
def _mismatch(sums: Floats, span: int) -> None:
    """Replace the products by the squared difference over the local energy, both about the local mean."""
    weight, spare, count, near_a, near_b = sums[CHECKED], sums[5], sums[6], sums[7], sums[8]
    _box_sum(weight, span, spare, count)
    _box_sum(sums[A], span, spare, near_a)
    _box_sum(sums[B], span, spare, near_b)
    pixels, tiny, two = np.float32(_PIXELS), np.float32(1e-9), np.float32(2)
    for row in range(weight.shape[0]):
        for i in range(weight.shape[1]):
            a, b, squares = sums[A, row, i], sums[B, row, i], sums[SQUARES, row, i]
            scale = weight[row, i] / (pixels * count[row, i] + tiny)
            mean_a, mean_b = near_a[row, i] * scale, near_b[row, i] * scale
            gap = min(max(mean_a - mean_b, np.float32(-SHADING)), np.float32(SHADING))
            sums[SQUARES, row, i] = (
                squares - two * (mean_a * a + mean_b * b) + pixels * (mean_a**2 + mean_b**2)
            )
            sums[PRODUCT, row, i] = (
                squares - two * (sums[PRODUCT, row, i] + gap * (a - b)) + pixels * gap * gap
            )
    _box_sum(weight, span + 8, spare, count)
    _box_sum(sums[SQUARES], span + 8, spare, near_a)
    for row in range(weight.shape[0]):
        for i in range(weight.shape[1]):
            around = near_a[row, i] / (count[row, i] + tiny)
            expected = np.float32(OWN_ENERGY) * (sums[SQUARES, row, i] - around) + around + tiny
            sums[PRODUCT, row, i] = min(sums[PRODUCT, row, i] / expected, np.float32(MAX_MISMATCH))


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
            out[block] = total * sums[CHECKED, row, left + block]


@inner
def _mark_checked(frames: _Frames, row: int, column: int, motion: Motion, count: int, out: Floats) -> None:
    """For a row of blocks of the part: whether each went into the image, and under no cover.

    `motion` is that of the first block's centre.
    """
    x, y = np.float32(BLOCK_PX * column + 1.5 + motion.dx), np.float32(BLOCK_PX * row + 1.5 + motion.dy)
    step_x, step_y = np.float32(BLOCK_PX * (1 + motion.xx)), np.float32(BLOCK_PX * motion.yx)
    last_y, last_x = np.float32(frames.image.shape[0] - 2), np.float32(frames.image.shape[1] - 2)
    for block in range(count):
        if frames.part[row, column + block] and 1 <= x <= last_x and 1 <= y <= last_y:
            out[block] = frames.uncovered[unsigned(int(y) >> 2), unsigned(int(x) >> 2)]
        x, y = x + step_x, y + step_y


@kernel
def _sum_tile(
    frames: _Frames,
    motions: Doubles,
    xs: Doubles,
    ys: Doubles,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    planes: Floats,
    stride: int,
    sums: Floats,
) -> None:
    for index in range(xs.size):
        row, column = index // xs.shape[1], index % xs.shape[1]
        if np.isnan(motions[row, column, 0]):
            continue
        bands, count = rows[row + 1] - rows[row], columns[column + 1] - columns[column]
        left, top, side = BLOCK_PX * columns[column], BLOCK_PX * rows[row], BLOCK_PX * max(count, bands)
        motion = carried(motion_in(motions[row, column]), left - xs[row, column], top - ys[row, column])
        copy_patch(frames.reference, left, top, side, stride, planes[0])
        resampled(frames.image, left, top, motion, side, stride, planes[2], planes[1])
        for band in range(bands):
            down, across = rows[row] + band - rows[0], columns[column] - columns[0]
            first = carried(motion, 1.5, BLOCK_PX * band + 1.5)
            _mark_checked(
                frames, rows[row] + band, columns[column], first, count, sums[CHECKED, down, across:]
            )
            _sum_band(planes, BLOCK_PX * band * stride, stride, count, sums, down, across)
