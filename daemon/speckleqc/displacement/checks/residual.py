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
# ALONG_X and ALONG_Y are the images' difference times the reference's slope, and SLOPES its squared slope.
A, B, SQUARES, PRODUCT, ALONG_X, ALONG_Y, SLOPES, CHECKED = range(8)
_MAPS = CHECKED + 5  # with those that the results are worked out in
SHIFT_BLOCKS = 7  # the side of the square in which a shift that is left over is measured
_PIXELS = BLOCK_PX**2


class Leftover(NamedTuple):
    """Maps with a value for each block."""

    mismatch: Floats  # 0 where the image repeats the reference, and 1 where they are unrelated
    checked: Flags
    shift_px: Floats  # how far the surface around it moved otherwise than its cell


class Residual:
    """For one reference. `part` and `covers` are for each pixel; a cover hides what moves under it."""

    def __init__(self, contrast: Floats, part: Flags, covers: Flags, grid: Grid, speckle_px: float) -> None:
        self._contrast, self._part, self._grid = contrast, part, grid
        self.part_blocks = whole_blocks(part)
        self.part_blocks[part.shape[0] // BLOCK_PX :] = False
        self.part_blocks[:, part.shape[1] // BLOCK_PX :] = False
        self._open = shrunk(whole_blocks(~covers), 1)
        # Near an outline the two images' local means differ, which reads as a shift.
        self._inner = shrunk(np.pad(self.part_blocks, 1), SHIFT_BLOCKS)[1:-1, 1:-1]
        self._span = max(3, round(0.75 * speckle_px) | 1)  # blocks over which the lighting is even

    def speckle_areas(self) -> Doubles:
        """Pixels for each independent sample in each cell, from the likeness of neighbouring pixels."""
        grid, side, around = self._grid, self._grid.cell_px, BLOCK_PX * self._span + 1

        def likeness(top: int) -> Doubles:
            first = max(top - around // 2, 0)
            root = cv2.sqrt(np.maximum(self._contrast[first : top + side + around // 2] + 1.05, 0))
            fine = (root - cv2.blur(root, (around, around)))[top - first :][:side] * self._part[
                top : top + side
            ]
            pairs = (fine, fine), (fine[1:], fine[:-1]), (fine, np.roll(fine, 1, 1))
            sums = np.cumsum([np.append(0, np.einsum("ij,ij->j", *pair)) for pair in pairs], axis=1)
            sums = sums[:, grid.lefts + side] - sums[:, grid.lefts]
            return np.asarray(sums[1:] / (sums[0] + 1e-12) * [[side / (side - 1)], [1]])

        down, across = np.log(
            np.clip(np.stack(parallel_map(likeness, grid.tops.tolist()), axis=1), 0.05, 0.99)
        )
        return np.asarray(np.maximum(np.pi / (2 * np.sqrt(down * across)), 1))

    def leftover(self, image: Floats, motions: Doubles) -> Leftover:
        """`motions` has a Motion for each cell, or NaN for a cell to leave out."""
        grid = self._grid
        mismatch, checked = np.zeros(self._open.shape, np.float32), np.zeros(self._open.shape, bool)
        shift_px = np.zeros_like(mismatch)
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
            _shift(sums)
            blocks = np.s_[rows[0] : rows[-1], columns[0] : columns[-1]]
            mismatch[blocks], checked[blocks] = sums[PRODUCT], sums[CHECKED]
            shift_px[blocks] = sums[SLOPES] * self._inner[blocks]

        parallel_map(compare, grid.tiles_with(np.isfinite(motions[..., 0])))
        return Leftover(mismatch, checked, shift_px)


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
    weight, spare, count, near_a, near_b = sums[CHECKED], sums[-4], sums[-3], sums[-2], sums[-1]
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


@kernel
def _shift(sums: Floats) -> None:
    """Replace the slopes by the length of one Lucas-Kanade step, weighted by how much pattern it rests on."""
    spare, along_x, along_y, near, wide, count = sums[-4], sums[-3], sums[-2], sums[-1], sums[A], sums[B]
    _box_sum(sums[ALONG_X], SHIFT_BLOCKS, spare, along_x)
    _box_sum(sums[ALONG_Y], SHIFT_BLOCKS, spare, along_y)
    _box_sum(sums[SLOPES], SHIFT_BLOCKS, spare, near)
    _box_sum(sums[SLOPES], 2 * SHIFT_BLOCKS + 1, spare, wide)
    _box_sum(sums[CHECKED], 2 * SHIFT_BLOCKS + 1, spare, count)
    scale, tiny = np.float32(4 / SHIFT_BLOCKS**2), np.float32(1e-12)
    for row in range(near.shape[0]):
        for i in range(near.shape[1]):
            squared = (along_x[row, i] ** 2 + along_y[row, i] ** 2) * count[row, i] * sums[CHECKED, row, i]
            sums[SLOPES, row, i] = np.sqrt(scale * squared / (near[row, i] * wide[row, i] + tiny))


@inner
def _root(contrast: np.float32) -> np.float32:
    return np.float32(np.sqrt(max(contrast + np.float32(1.05), np.float32(0))) - np.float32(1))


@inner
def _sum_band(planes: Floats, first: int, stride: int, count: int, sums: Floats, row: int, left: int) -> None:
    """One row of `count` blocks. The pixels are summed down their columns first, which vectorises."""
    above, left_of, cell = (
        planes[0, first + 1 :],
        planes[0, first + stride :],
        planes[0, first + stride + 1 :],
    )
    right_of, below, match = cell[1:], cell[stride:], planes[1, first:]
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
    along_x, along_y, slopes = planes[3, 4 * stride :], planes[3, 5 * stride :], planes[3, 6 * stride :]
    for i in range(stride):
        total_x = total_y = total_slopes = np.float32(0)
        for line in range(BLOCK_PX):
            at = unsigned(line * stride + i)
            slope_x, slope_y = right_of[at] - left_of[at], below[at] - above[at]
            total_x += slope_x * (match[at] - cell[at])
            total_y += slope_y * (match[at] - cell[at])
            total_slopes += slope_x * slope_x + slope_y * slope_y
        along_x[i], along_y[i], slopes[i] = total_x, total_y, np.float32(0.5) * total_slopes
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
        copy_patch(frames.reference, left - 1, top - 1, side + 2, stride, planes[0])
        resampled(frames.image, left, top, motion, side, stride, planes[2], planes[1])
        for band in range(bands):
            down, across = rows[row] + band - rows[0], columns[column] - columns[0]
            first = carried(motion, 1.5, BLOCK_PX * band + 1.5)
            _mark_checked(
                frames, rows[row] + band, columns[column], first, count, sums[CHECKED, down, across:]
            )
            _sum_band(planes, BLOCK_PX * band * stride, stride, count, sums, down, across)
