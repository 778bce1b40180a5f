"""Every pixel of the image, warped back by the measured motion, against the reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Doubles, Flags, Floats
from speckleqc.compute.jit import inner, kernel, unsigned
from speckleqc.compute.lanes import LANES, broadcast, load, prefetch, store
from speckleqc.compute.pool import parallel_map, per_thread
from speckleqc.displacement.blocks import BLOCK_PX, shrunk, whole_blocks
from speckleqc.displacement.checks.mismatch import (
    CHECKED,
    PRODUCT,
    SHIFT_BLOCKS,
    SLOPES,
    TileMaps,
    find_mismatch,
    find_shift,
    tile_maps,
)
from speckleqc.displacement.grid import Grid
from speckleqc.displacement.motion import Motion, carried, motion_in
from speckleqc.displacement.patches import RUN, block_totals, find_patch, root_of_light
from speckleqc.displacement.search.windows import Rectangle
from speckleqc.displacement.subpixel.resample import patch_planes, patch_stride, resampled


class Leftover(NamedTuple):
    mismatch: Floats  # for each block: 0 where the image repeats the reference, and 1 where it is unrelated
    checked: Flags  # for each block
    mean_mismatch: Doubles  # for each cell, as the next two
    mean_shift_px: Doubles  # how far the surface around a block moved otherwise than its cell; 0 if not known
    largest_shift_px: Doubles


class Residual:
    """For one reference. `part` and `uncovered` are for each pixel; a cover hides what moves under it."""

    def __init__(self, contrast: Floats, part: Flags, uncovered: Flags, grid: Grid, span: int) -> None:
        """The lighting is even over `span` blocks."""
        self._contrast, self._grid, self._span = contrast, grid, span
        tiles, rows, columns = grid.tiles, grid.block_rows, grid.block_columns
        self._tile_blocks = (
            int(max(rows[tile.bottom] - rows[tile.top] for tile in tiles)),
            int(max(columns[tile.right] - columns[tile.left] for tile in tiles)),
        )
        self.part_blocks = whole_blocks(part)
        self.part_blocks[part.shape[0] // BLOCK_PX :] = False
        self.part_blocks[:, part.shape[1] // BLOCK_PX :] = False
        self._open = shrunk(whole_blocks(uncovered), 1)
        # Near an outline the two images' local means differ, which reads as a shift.
        self._inner = shrunk(np.pad(self.part_blocks, 1), SHIFT_BLOCKS)[1:-1, 1:-1].copy()

    def leftover(self, image: Floats, motions: Doubles) -> Leftover:
        """`motions` has a Motion for each cell, or NaN for a cell to leave out."""
        grid, side = self._grid, self._grid.cell_px + BLOCK_PX
        found = Leftover(
            np.zeros(self._open.shape, np.float32), np.zeros_like(self._open), *np.zeros((3, *grid.shape))
        )
        frames = _Frames(self._contrast, image, self.part_blocks, self._open, self._inner)
        cells = _Cells(motions, grid.x, grid.y, grid.block_rows, grid.block_columns)

        def compare(tile: Rectangle) -> None:
            planes, maps = _scratch((side, self._tile_blocks, self._span))
            _compare_tile(frames, cells, tile, planes, patch_stride(side), maps, found)

        parallel_map(compare, grid.tiles_with(np.isfinite(motions[..., 0])))
        return found


@per_thread
def _scratch(sizes: tuple[int, tuple[int, int], int]) -> tuple[Floats, TileMaps]:
    side, blocks, span = sizes
    return patch_planes(3, side), tile_maps(*blocks, span)


class _Frames(NamedTuple):
    reference: Floats
    image: Floats
    part: Flags  # for each block
    uncovered: Flags  # likewise
    inner: Flags  # likewise: away from the outline


class _Cells(NamedTuple):
    motions: Doubles
    x: Doubles
    y: Doubles
    block_rows: NDArray[np.int64]
    block_columns: NDArray[np.int64]


@inner
def _sum_columns(patch: tuple[Floats, int, int], planes: Floats, top: int, stride: int, side: int) -> None:
    """Down the pixels of one row of blocks, the sums from A to SLOPES, into the last plane."""
    (cell, first, step), match = patch, planes[1]
    for column in range(0, side, LANES):
        sum_a = sum_b = squares = product = along_x = along_y = slopes = broadcast(0)
        for row in range(top, top + BLOCK_PX):
            at, here = row * stride + column, first + (row + 1) * step + column + 1
            before, after = load(cell, here), load(match, at)
            a, b = root_of_light(before), root_of_light(after)
            sum_a, sum_b, squares, product = sum_a + a, sum_b + b, squares + a * a + b * b, product + a * b
            slope_x = load(cell, here + 1) - load(cell, here - 1)
            slope_y = load(cell, here + step) - load(cell, here - step)
            along_x, along_y = along_x + slope_x * (after - before), along_y + slope_y * (after - before)
            slopes += slope_x * slope_x + slope_y * slope_y
        for plane, sums in enumerate((sum_a, sum_b, squares, product, along_x, along_y, 0.5 * slopes)):
            store(planes[2], plane * stride + column, sums)


@inner
def _prefetch_band(image: Floats, left: int, top: int, side: int) -> None:
    for row in range(top, top + BLOCK_PX):
        for column in range(left + LANES, left + side + 2 * LANES, 2 * LANES):
            prefetch(image, row * image.shape[1] + column)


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


@inner
def _sum_cell(
    frames: _Frames, motion: Motion, blocks: Rectangle, planes: Floats, stride: int, sums: Floats, at: int
) -> None:
    """`motion` is that of the first pixel of the blocks, and `at` their first place in a plane of `sums`."""
    bands, count = blocks.bottom - blocks.top, blocks.right - blocks.left
    left, top, side = BLOCK_PX * blocks.left, BLOCK_PX * blocks.top, BLOCK_PX * max(count, bands)
    patch = find_patch(frames.reference, left - 1, top - 1, side + 2, stride, planes)
    resampled(frames.image, left, top, motion, side, stride, planes[2], planes[1])
    for band in range(bands):
        down, first = BLOCK_PX * band, at + band * sums.shape[2]
        # The cell to the right is next.
        _prefetch_band(frames.reference, left + side, top + down, side)
        _prefetch_band(frames.image, left + side + int(motion.dx), top + down + int(motion.dy), side)
        checked = sums[CHECKED, first // sums.shape[2], first % sums.shape[2] :]
        _mark_checked(
            frames, blocks.top + band, blocks.left, carried(motion, 1.5, down + 1.5), count, checked
        )
        _sum_columns(patch, planes, down, stride, BLOCK_PX * count)
        for block in range(0, count, RUN // BLOCK_PX):
            weights = load(sums[CHECKED], first + block)  # zero beyond this cell
            for plane in range(CHECKED):
                totals = block_totals(planes[2], plane * stride + BLOCK_PX * block)
                store(sums[plane], first + block, weights * totals)


@inner
def _hand_over(
    sums: Floats, down: int, across: int, blocks: Rectangle, inside: Flags, found: Leftover
) -> tuple[float, float, float]:
    """Copy a cell's blocks out of its tile's maps. Returns the cell's three figures of a Leftover."""
    mismatches = shifts_px = largest_px = np.float32(0)
    checked = shifted = 0
    for row in range(blocks.top, blocks.bottom):
        for column in range(blocks.left, blocks.right):
            y, x, block = unsigned(row + down), unsigned(column + across), (unsigned(row), unsigned(column))
            mismatch, seen = sums[PRODUCT, y, x], sums[CHECKED, y, x] > 0
            shift_px = sums[SLOPES, y, x] * inside[block]
            found.mismatch[block], found.checked[block] = mismatch, seen
            mismatches, checked = mismatches + mismatch, checked + seen
            shifts_px, shifted = shifts_px + shift_px, shifted + (shift_px > 0)
            largest_px = max(largest_px, shift_px)
    return float(mismatches / max(checked, 1)), float(shifts_px / max(shifted, 1)), float(largest_px)


@kernel
def _compare_tile(
    frames: _Frames,
    cells: _Cells,
    tile: Rectangle,
    planes: Floats,
    stride: int,
    maps: TileMaps,
    found: Leftover,
) -> None:
    rows, columns, sums = cells.block_rows, cells.block_columns, maps.sums
    top, left = rows[tile.top], columns[tile.left]
    for at in range(0, (CHECKED + 1) * sums[0].size, LANES):
        store(sums, at, broadcast(0))
    for row in range(tile.top, tile.bottom):
        for column in range(tile.left, tile.right):
            if not np.isnan(cells.motions[row, column, 0]):
                blocks = Rectangle(rows[row], rows[row + 1], columns[column], columns[column + 1])
                across = BLOCK_PX * blocks.left - cells.x[row, column]
                down = BLOCK_PX * blocks.top - cells.y[row, column]
                motion = carried(motion_in(cells.motions[row, column]), across, down)
                at = (maps.margin + blocks.top - top) * sums.shape[2] + blocks.left - left
                _sum_cell(frames, motion, blocks, planes, stride, sums, at)
    find_mismatch(maps)
    find_shift(maps)
    for row in range(tile.top, tile.bottom):
        for column in range(tile.left, tile.right):
            blocks = Rectangle(rows[row], rows[row + 1], columns[column], columns[column + 1])
            figures = _hand_over(sums, maps.margin - top, -left, blocks, frames.inner, found)
            found.mean_mismatch[row, column], found.mean_shift_px[row, column] = figures[:2]
            found.largest_shift_px[row, column] = figures[2]
