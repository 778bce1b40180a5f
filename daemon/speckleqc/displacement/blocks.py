"""Maps with one value for each small square of pixels. The last row and column may overhang the image."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.compute.arrays import Flags

BLOCK_PX = 4
# The flags along one block, as a single number.
_ALL_SET: np.uint32 = np.ones(BLOCK_PX, bool).view(np.uint32)[0]


def block_shape(image_shape: tuple[int, ...]) -> tuple[int, int]:
    return -(-image_shape[0] // BLOCK_PX), -(-image_shape[1] // BLOCK_PX)


def pixels_of(blocks: Flags, image_shape: tuple[int, ...]) -> Flags:
    wide = (blocks * _ALL_SET).astype(np.uint32, "C", copy=False).view(np.bool_)
    return np.ascontiguousarray(wide[:, : image_shape[1]].repeat(BLOCK_PX, axis=0)[: image_shape[0]])


def whole_blocks(pixels: Flags) -> Flags:
    """The blocks in which every pixel is set."""
    rows, columns = block_shape(pixels.shape)
    every = np.ones((rows, columns * BLOCK_PX), bool)
    for line in range(BLOCK_PX):
        lines = pixels[line::BLOCK_PX]
        every[: len(lines), : pixels.shape[1]] &= lines
    return np.equal(every.view(np.uint32), _ALL_SET)


def majority(flags: Flags, side: int) -> Flags:
    """Where most of the square around is set. Unlike a mean, this keeps an edge in its place."""
    return cv2.boxFilter(flags.view(np.uint8), cv2.CV_16U, (side, side), normalize=False) > side * side // 2


def grown(flags: Flags, radius: int) -> Flags:
    return cv2.dilate(flags.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(np.bool_)


def shrunk(flags: Flags, radius: int) -> Flags:
    """The map's own border does not wear it away."""
    return ~grown(~flags, radius)


def sums_in_squares(values: NDArray[Any], starts: NDArray[np.int64], ends: NDArray[np.int64]) -> NDArray[Any]:
    """The sum from each (top, left) up to its (bottom, right)."""
    sums = cv2.integral(values.view(np.uint8) if values.dtype == bool else values)
    (top, left), (bottom, right) = np.moveaxis(starts, -1, 0), np.moveaxis(ends, -1, 0)
    return np.asarray(sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left])


def cell_corners(image_shape: tuple[int, ...], cell_px: int, step_px: int) -> NDArray[np.int64]:
    """The (top, left) of each cell of a field."""
    tops, lefts = (np.arange(0, length - cell_px + 1, step_px) for length in image_shape)
    return np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1)
