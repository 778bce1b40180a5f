"""The grid of cells, and the tiles of cells that share a search window and a thread."""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.jit import kernel
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.criteria import MIN_BOX_PX
from speckleqc.displacement.search.windows import Rectangle

TILE_PX = 300


class Grid:
    """The published cells start at the top left. Where they leave a strip at the right or at the bottom,
    one more column or row lies flush with that edge, so that the whole frame is measured.
    """

    def __init__(self, image_shape: tuple[int, ...], cell_px: int) -> None:
        self.cell_px = cell_px
        self.image_shape = image_shape
        self.published = np.s_[: image_shape[0] // cell_px, : image_shape[1] // cell_px]
        self.tops, self.lefts = (np.arange(0, n, cell_px).clip(max=n - cell_px) for n in image_shape)
        self.shape = self.tops.size, self.lefts.size
        self.corners = np.stack(np.meshgrid(self.tops, self.lefts, indexing="ij"), axis=-1)  # (top, left)
        self.y, self.x = (self.corners[..., axis] + (cell_px - 1) / 2 for axis in range(2))
        # Each block belongs to one cell: these are the first blocks of each, and the end of the last.
        self.block_rows, self.block_columns = (
            np.append(np.arange(0, n, cell_px) // BLOCK_PX, -(-n // BLOCK_PX)) for n in image_shape
        )
        self.tiles = self.tiled(TILE_PX)
        self._tops = sorted({tile.top for tile in self.tiles})
        self._lefts = sorted({tile.left for tile in self.tiles})

    def tiled(self, tile_px: int) -> list[Rectangle]:
        """Boxes of cells, row by row, of even sizes up to about `tile_px`."""
        step = max(tile_px // self.cell_px, 1)
        rows, columns = (
            np.linspace(0, n, -(-n // step) + 1).round().astype(int).tolist() for n in self.shape
        )
        return [Rectangle(*down, *across) for down in pairwise(rows) for across in pairwise(columns)]

    def count_by_tile(self, cells: NDArray[np.bool_]) -> NDArray[np.int64]:
        bands = np.add.reduceat(cells, self._tops, axis=0, dtype=np.int64)
        return np.add.reduceat(bands, self._lefts, axis=1).ravel()

    def tiles_with(self, cells: NDArray[np.bool_]) -> list[Rectangle]:
        return [self.tiles[index] for index in np.flatnonzero(self.count_by_tile(cells))]

    def means(self, pixels: NDArray[Any]) -> NDArray[np.float64]:
        """The mean of each cell's pixels."""
        means = np.empty(self.shape)
        _cell_means(pixels, self.tops, self.lefts, self.cell_px, np.empty(pixels.shape[1], np.float32), means)
        return means

    def block_sums(self, blocks: NDArray[Any]) -> NDArray[Any]:
        """The sum over each cell's blocks."""
        sums = cv2.integral(blocks)[self.block_rows][:, self.block_columns]
        return np.asarray(np.diff(np.diff(sums, axis=0), axis=1))

    def by_block(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Each cell's value in all of its blocks."""
        return cells.repeat(np.diff(self.block_columns), axis=1).repeat(np.diff(self.block_rows), axis=0)

    def own_pixels(self, cells: Rectangle) -> Rectangle:
        last_top, last_left = (length - self.cell_px for length in self.image_shape)
        top, bottom = (
            min(cells.top * self.cell_px, last_top),
            min((cells.bottom - 1) * self.cell_px, last_top),
        )
        left, right = (
            min(cells.left * self.cell_px, last_left),
            min((cells.right - 1) * self.cell_px, last_left),
        )
        return Rectangle(top, bottom + self.cell_px, left, right + self.cell_px)

    def pixels(self, cells: Rectangle) -> Rectangle:
        """The pixels of a box of cells, widened if they are too few to search for."""
        top, bottom, left, right = self.own_pixels(cells)
        rows, columns = (max(MIN_BOX_PX - side, 0) // 2 for side in (bottom - top, right - left))
        height, width = self.image_shape
        return Rectangle(
            max(top - rows, 0),
            min(bottom + rows, height),
            max(left - columns, 0),
            min(right + columns, width),
        )


def cells_of(box: Rectangle) -> tuple[slice, slice]:
    return slice(box.top, box.bottom), slice(box.left, box.right)


def one_cell(row: int, column: int) -> Rectangle:
    return Rectangle(row, row + 1, column, column + 1)


@kernel
def _cell_means(
    pixels: NDArray[Any],
    tops: NDArray[np.int64],
    lefts: NDArray[np.int64],
    side: int,
    down: NDArray[np.float32],
    means: NDArray[np.float64],
) -> None:
    for row in range(tops.size):
        for i in range(down.size):
            down[i] = 0
        for y in range(tops[row], tops[row] + side):
            line = pixels[y]
            for i in range(down.size):
                down[i] += np.float32(line[i])
        for column in range(lefts.size):
            means[row, column] = down[lefts[column] : lefts[column] + side].sum() / side**2
