"""The grid of cells, and the tiles of cells that share a search window and a thread."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from speckleqc.measure.windows import Box

TILE_PX = 300
MIN_BOX_PX = 48  # a smaller box cannot be found at half resolution


class Grid:
    def __init__(self, image_shape: tuple[int, ...], cell_px: int) -> None:
        self.cell_px = cell_px
        self.image_shape = image_shape
        self.shape = image_shape[0] // cell_px, image_shape[1] // cell_px
        self.corners = np.stack([*np.indices(self.shape, np.int64)], axis=-1) * cell_px  # (top, left)
        self.y, self.x = np.indices(self.shape) * cell_px + (cell_px - 1) / 2
        self.tiles = self.tiled(TILE_PX)
        self._tops = sorted({tile.top for tile in self.tiles})
        self._lefts = sorted({tile.left for tile in self.tiles})

    def tiled(self, tile_px: int) -> list[Box]:
        """Boxes of cells, row by row, of even sizes up to about `tile_px`."""
        step = max(tile_px // self.cell_px, 1)
        rows, columns = (
            np.linspace(0, n, -(-n // step) + 1).round().astype(int).tolist() for n in self.shape
        )
        return [Box(*down, *across) for down in pairwise(rows) for across in pairwise(columns)]

    def count_by_tile(self, cells: NDArray[np.bool_]) -> NDArray[np.int64]:
        bands = np.add.reduceat(cells, self._tops, axis=0, dtype=np.int64)
        return np.add.reduceat(bands, self._lefts, axis=1).ravel()

    def tiles_with(self, cells: NDArray[np.bool_]) -> list[Box]:
        return [self.tiles[index] for index in np.flatnonzero(self.count_by_tile(cells))]

    def own_pixels(self, cells: Box) -> Box:
        return Box(*(edge * self.cell_px for edge in cells))

    def pixels(self, cells: Box) -> Box:
        """The pixels of a box of cells, widened if they are too few to search for."""
        top, bottom, left, right = self.own_pixels(cells)
        rows, columns = (max(MIN_BOX_PX - side, 0) // 2 for side in (bottom - top, right - left))
        height, width = self.image_shape
        return Box(
            max(top - rows, 0),
            min(bottom + rows, height),
            max(left - columns, 0),
            min(right + columns, width),
        )


def cells_of(box: Box) -> tuple[slice, slice]:
    return slice(box.top, box.bottom), slice(box.left, box.right)


def one_cell(row: int, column: int) -> Box:
    return Box(row, row + 1, column, column + 1)
